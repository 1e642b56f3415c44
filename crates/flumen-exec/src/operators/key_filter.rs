//! Has a scan leave out the rows whose keys are not being redone, before it parses their other
//! fields.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::and;
use flumen_base::Result;
use flumen_schemes::{FieldBounds, RowFilter};
use flumen_tables::chunks::{KeySet, SharedKeys, key_codes};
use serde::{Deserialize, Serialize};

/// The keys that a [`ScanExec`](crate::ScanExec) is to read the rows of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanKeys {
    /// The fields that are the keys, by their index in the table.
    pub fields: Vec<usize>,
    /// Their codes.
    pub keys: SharedKeys,
}

/// Keeps the rows that have one of some keys, and that pass the scan's own filter.
pub(super) struct KeyFilter {
    /// The fields of both, in ascending order.
    fields: Vec<usize>,
    key_fields: Vec<usize>,
    keys: Arc<KeySet>,
    own: Option<Arc<dyn RowFilter>>,
}

impl KeyFilter {
    pub(super) fn new(
        key_fields: &[usize],
        keys: Arc<KeySet>,
        own: Option<Arc<dyn RowFilter>>,
    ) -> Self {
        let own_fields = own.iter().flat_map(|own| own.fields());
        let fields: BTreeSet<usize> = own_fields.chain(key_fields).copied().collect();
        Self {
            fields: Vec::from_iter(fields),
            key_fields: key_fields.to_vec(),
            keys,
            own,
        }
    }

    /// Of one item for each of the filter's fields, those for the `wanted` fields.
    fn pick<T: Clone>(&self, items: &[T], wanted: &[usize]) -> Vec<T> {
        let item = |field: &usize| items[self.fields.partition_point(|it| it < field)].clone();
        wanted.iter().map(item).collect()
    }
}

impl RowFilter for KeyFilter {
    fn fields(&self) -> &[usize] {
        &self.fields
    }

    fn keep(&self, columns: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        let codes = key_codes(&self.pick(columns, &self.key_fields), rows)?;
        let has_key = BooleanBuffer::collect_bool(rows, |row| self.keys.contains(codes[row]));
        let has_key = BooleanArray::from(has_key);
        match &self.own {
            Some(own) => {
                let passes = own.keep(&self.pick(columns, own.fields()), rows)?;
                Ok(and(&has_key, &passes)?)
            }
            None => Ok(has_key),
        }
    }

    fn may_match(&self, bounds: &[FieldBounds]) -> Vec<bool> {
        match &self.own {
            Some(own) if !own.fields().is_empty() => {
                own.may_match(&self.pick(bounds, own.fields()))
            }
            _ => vec![true; bounds.first().map_or(0, |bounds| bounds.rows.len())],
        }
    }
}

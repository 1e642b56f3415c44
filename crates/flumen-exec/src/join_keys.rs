//! The keys that a join holds, by which a scan below it leaves out rows that cannot match.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{and, cast};
use arrow::datatypes::{DataType, Int64Type};
use flumen_base::Result;
use flumen_kernels::IntegerFilter;
use flumen_schemes::{FieldBounds, FieldComparison, RowFilter};
use flumen_tables::OperatorId;

/// If most of this many first rows of a batch match, the whole batch is kept, since choosing rows
/// would cost more than it saves.
const SAMPLE_ROWS: usize = 256;

/// The values of one key on the held side of a join, and the field that they are matched with.
#[derive(Debug)]
pub(crate) struct JoinKeys {
    pub(crate) scan: OperatorId,
    /// The field's index in the scan's table.
    pub(crate) field: usize,
    keys: IntegerFilter,
}

impl JoinKeys {
    /// Whether keys of this type can be handed to a scan.
    pub(crate) fn supports(data_type: &DataType) -> bool {
        matches!(
            data_type,
            DataType::Int64 | DataType::Date32 | DataType::Timestamp(..)
        )
    }

    /// Returns `None` if the columns have no value.
    pub(crate) fn new(
        scan: OperatorId,
        field: usize,
        columns: &[ArrayRef],
    ) -> Result<Option<Self>> {
        let columns = columns.iter().map(integers).collect::<Result<Vec<_>>>()?;
        let keys = IntegerFilter::new(columns.iter().flatten().flatten());
        Ok(keys.map(|keys| Self { scan, field, keys }))
    }
}

fn integers(values: &ArrayRef) -> Result<Int64Array> {
    let integers = cast(values, &DataType::Int64)?;
    Ok(integers.as_primitive::<Int64Type>().clone())
}

/// Keeps the rows that pass another filter, and may have one of a join's keys.
pub(crate) struct JoinKeyFilter {
    join: Arc<JoinKeys>,
    other: Option<Arc<dyn RowFilter>>,
    /// The fields of `other`, and then the key.
    fields: Vec<usize>,
}

impl JoinKeyFilter {
    pub(crate) fn new(join: Arc<JoinKeys>, other: Option<Arc<dyn RowFilter>>) -> Self {
        let other_fields = other.iter().flat_map(|other| other.fields()).copied();
        Self {
            fields: other_fields.chain([join.field]).collect(),
            join,
            other,
        }
    }
}

impl RowFilter for JoinKeyFilter {
    fn fields(&self) -> &[usize] {
        &self.fields
    }

    fn keep(&self, columns: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        let (other_columns, keys) = columns.split_at(columns.len() - 1);
        let keys = integers(&keys[0])?;
        let sample = &keys.values()[..rows.min(SAMPLE_ROWS)];
        let matches = if 2 * self.join.keys.may_contain(sample).count_set_bits() > SAMPLE_ROWS {
            BooleanArray::from(BooleanBuffer::new_set(rows))
        } else {
            let matches = self.join.keys.may_contain(keys.values());
            BooleanArray::new(matches, keys.nulls().cloned())
        };
        match &self.other {
            Some(other) => Ok(and(&matches, &other.keep(other_columns, rows)?)?),
            None => Ok(matches),
        }
    }

    fn may_match(&self, bounds: &[FieldBounds]) -> Vec<bool> {
        let (other_bounds, key) = bounds.split_at(bounds.len() - 1);
        let mut keep = match &self.other {
            Some(other) if !other_bounds.is_empty() => other.may_match(other_bounds),
            _ => vec![true; key[0].rows.len()],
        };
        if let (Ok(mins), Ok(maxes)) = (integers(&key[0].min), integers(&key[0].max)) {
            let keys = self.join.keys.range();
            for ((keep, min), max) in keep.iter_mut().zip(&mins).zip(&maxes) {
                *keep &= min.is_none_or(|min| min <= *keys.end())
                    && max.is_none_or(|max| max >= *keys.start());
            }
        }
        keep
    }

    fn comparisons(&self) -> Vec<FieldComparison> {
        let other = self.other.as_ref();
        other.map_or_else(Vec::new, |other| other.comparisons())
    }
}

//! `count(DISTINCT value)`, as a group by the group's number and the value. It therefore stays in
//! the cache and within its memory just as a group does, however many values one group has.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::compute::{filter_record_batch, is_not_null};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, UInt32Type};
use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use flumen_kernels::KeyTable;

use super::gathered::{GatheredRows, lists, tagged, tagged_elements};
use super::merge::{MergedGroups, StateMerge};
use super::table::Grouping;
use crate::cardinality::has_too_few_repeats;
use crate::fast_path::batches::batch_of;
use crate::fast_path::metrics::FastPathMetrics;

/// The state is DataFusion's: a list of the values. A value may be in it more than once.
///
/// An accumulator is given either rows or states, and not both.
pub(super) struct DistinctCount {
    state: FieldRef,
    /// Has a group's number and a value as its keys, and no aggregates.
    pairs: Arc<Grouping>,
    groups: usize,
    /// The pairs of the rows so far, until it turns out that few of them repeat.
    seen: Option<KeyTable>,
    seen_rows: usize,
    /// The pairs that are not in `seen`.
    gathered: GatheredRows,
    /// The pairs of the states so far. It reserves its own memory.
    merge: StateMerge,
}

impl DistinctCount {
    /// The type of the values in a state, if they can be counted in this way.
    pub(super) fn value_type(state: &Field) -> Option<DataType> {
        let DataType::List(value) = state.data_type() else {
            return None;
        };
        let value = value.data_type();
        KeyTable::new([value.clone()]).map(|_| value.clone())
    }

    pub(super) fn new(
        state: FieldRef,
        value_type: DataType,
        runtime: Arc<RuntimeEnv>,
        metrics: FastPathMetrics,
    ) -> Result<Self> {
        let pair = vec![
            Field::new("group", DataType::UInt32, false),
            Field::new("value", value_type, true),
        ];
        let pairs = Arc::new(Grouping {
            keys: pair.len(),
            states: Arc::new(Schema::new(pair)),
            state_widths: Vec::new(),
            new_accumulators: Box::new(|| Ok(Vec::new())),
            runtime,
            metrics,
        });
        Ok(Self {
            state,
            groups: 0,
            seen: Some(pairs.new_key_table()?),
            seen_rows: 0,
            gathered: GatheredRows::default(),
            merge: StateMerge::new(Arc::clone(&pairs))?,
            pairs,
        })
    }

    fn take_merged(&mut self) -> Result<MergedGroups> {
        let empty = StateMerge::new(Arc::clone(&self.pairs))?;
        Ok(std::mem::replace(&mut self.merge, empty).finish())
    }

    fn state_of(&self, mut pairs: GatheredRows, groups: usize) -> Result<Vec<ArrayRef>> {
        let (offsets, mut values) = pairs.take(groups, &[])?;
        Ok(vec![lists(&self.state, offsets, values.remove(0), None)?])
    }
}

impl GroupsAccumulator for DistinctCount {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.groups = count;
        let pairs = tagged(groups, values, filter, values[0].nulls())?;
        let Some(seen) = &mut self.seen else {
            return self.gathered.push(pairs);
        };
        seen.number(&pairs, pairs[0].len(), &mut Vec::new());
        self.seen_rows += pairs[0].len();
        if has_too_few_repeats(self.seen_rows, seen.count(), false) {
            self.gathered.push(seen.take()?)?;
            self.seen = None;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.groups = count;
        let pairs = tagged_elements(groups, states)?;
        let rows = pairs[0].len();
        let pairs = batch_of(Arc::clone(&self.pairs.states), pairs, rows)?;
        // DataFusion's own state of text, which grouping sets make, may hold a null.
        let pairs = filter_record_batch(&pairs, &is_not_null(pairs.column(1))?)?;
        let rows = pairs.num_rows();
        // One list may hold more values than a table should.
        const SLICE_ROWS: usize = 1 << 15;
        for start in (0..rows).step_by(SLICE_ROWS) {
            self.merge
                .push(&pairs.slice(start, SLICE_ROWS.min(rows - start)))?;
        }
        Ok(())
    }

    /// Only ever asked for all groups.
    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        let mut pairs = std::mem::take(&mut self.gathered);
        if let Some(seen) = &mut self.seen {
            pairs.push(seen.take()?)?;
        }
        for table in self.take_merged()? {
            pairs.push(table?.into_results()?)?;
        }
        self.state_of(pairs, self.groups)
    }

    /// Only ever asked for all groups.
    fn evaluate(&mut self, _: EmitTo) -> Result<ArrayRef> {
        let mut counts = vec![0; self.groups];
        for table in self.take_merged()? {
            let pairs = table?.into_results()?;
            for &group in pairs[0].as_primitive::<UInt32Type>().values() {
                counts[group as usize] += 1;
            }
        }
        Ok(Arc::new(Int64Array::from(counts)))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows = values[0].len();
        let group_per_row = Vec::from_iter(0..rows);
        let mut pairs = GatheredRows::default();
        pairs.push(tagged(&group_per_row, values, filter, values[0].nulls())?)?;
        self.state_of(pairs, rows)
    }

    fn size(&self) -> usize {
        self.gathered.bytes + self.seen.as_ref().map_or(0, KeyTable::bytes)
    }
}

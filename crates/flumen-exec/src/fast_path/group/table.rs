//! Groups in memory: their keys, and the state of each aggregate.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use flumen_kernels::KeyTable;

use crate::fast_path::batches::batch_of;
use crate::fast_path::metrics::FastPathMetrics;
use crate::memory::reserve;

pub(super) type Accumulators = Vec<Box<dyn GroupsAccumulator>>;

/// All that it takes to make tables for one partition of an aggregate.
pub(super) struct Grouping {
    /// The keys, and then the columns of each accumulator's state in turn.
    pub(super) states: SchemaRef,
    pub(super) keys: usize,
    /// The number of columns in each accumulator's state.
    pub(super) state_widths: Vec<usize>,
    pub(super) new_accumulators: Box<dyn Fn() -> Result<Accumulators> + Send + Sync>,
    pub(super) runtime: Arc<RuntimeEnv>,
    pub(super) metrics: FastPathMetrics,
}

impl Grouping {
    pub(super) fn new_key_table(&self) -> Result<KeyTable> {
        let keys = &self.states.fields()[..self.keys];
        KeyTable::new(keys.iter().map(|key| key.data_type().clone()))
            .ok_or_else(|| internal_datafusion_err!("a group has keys of an unknown type"))
    }
}

pub(super) struct GroupTable {
    grouping: Arc<Grouping>,
    /// Gives each key a number, which is its group's index in the accumulators.
    pub(super) keys: KeyTable,
    /// The group of each row of the present batch.
    pub(super) row_groups: Vec<usize>,
    pub(super) accumulators: Accumulators,
    memory: MemoryReservation,
}

impl GroupTable {
    pub(super) fn new(grouping: Arc<Grouping>) -> Result<Self> {
        Ok(Self {
            keys: grouping.new_key_table()?,
            row_groups: Vec::new(),
            accumulators: (grouping.new_accumulators)()?,
            memory: reserve("a group", &grouping.runtime.memory_pool),
            grouping,
        })
    }

    /// Merges rows that have the schema of [`Grouping::states`].
    pub(super) fn add_states(&mut self, states: &RecordBatch) -> Result<()> {
        let (keys, mut columns) = states.columns().split_at(self.grouping.keys);
        self.keys
            .number(keys, states.num_rows(), &mut self.row_groups);
        let groups = self.keys.count();
        for (accumulator, &width) in self
            .accumulators
            .iter_mut()
            .zip(&self.grouping.state_widths)
        {
            let (own, rest) = columns.split_at(width);
            accumulator.merge_batch(own, &self.row_groups, groups)?;
            columns = rest;
        }
        Ok(())
    }

    /// Reserves the memory that the table now holds, and says whether that is more than it may
    /// have, or more than `max_bytes`.
    pub(super) fn is_full(&self, max_bytes: usize) -> bool {
        let states = self.accumulators.iter().map(|states| states.size());
        let bytes = self.keys.bytes() + states.sum::<usize>();
        self.memory.try_resize(bytes).is_err() || bytes > max_bytes
    }

    /// Empties the table, and returns a row for each group: its keys and its states.
    pub(super) fn take_states(&mut self) -> Result<RecordBatch> {
        let groups = self.keys.count();
        let mut columns = self.keys.take()?;
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        // An accumulator that has been emptied may keep its buffers.
        self.accumulators = (self.grouping.new_accumulators)()?;
        self.memory.free();
        batch_of(Arc::clone(&self.grouping.states), columns, groups)
    }

    /// The keys of the groups, and then the result of each aggregate.
    pub(super) fn into_results(mut self) -> Result<Vec<ArrayRef>> {
        let mut columns = self.keys.take()?;
        for accumulator in &mut self.accumulators {
            columns.push(accumulator.evaluate(EmitTo::All)?);
        }
        Ok(columns)
    }
}

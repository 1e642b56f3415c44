//! Aggregate functions that work on Arrow columns.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};

use crate::Result;

/// An aggregate function that works on Arrow columns. [`Fold`](crate::Fold) is simpler, and works
/// on one struct at a time.
///
/// Aggregation has two phases. First each partition adds its rows to a partial state for each
/// group. Only these states are repartitioned. They are then merged, in no fixed order, and each
/// group's state is finished into a value. [`Partials`] does the work of both phases.
pub trait Aggregator: Send + Sync + 'static {
    /// The fields to read, which become the batch's columns in this order. The default, `None`,
    /// reads all fields.
    fn arguments(&self) -> Option<Vec<String>> {
        None
    }

    /// Returns the type of the value for arguments of these types, or an error if they do not suit.
    fn result(&self, arguments: &Schema) -> Result<DataType>;

    /// Returns the types of the columns that [`Partials::save`] produces.
    fn state(&self, arguments: &Schema) -> Result<Vec<DataType>>;

    /// Creates an empty set of states.
    fn start(self: std::sync::Arc<Self>, arguments: &Schema) -> Result<Box<dyn Partials>>;
}

/// The states of an [`Aggregator`] for many groups, which are numbered from 0. This is the
/// counterpart of DataFusion's `GroupsAccumulator`.
pub trait Partials: Send {
    /// Adds empty states until there are `count`.
    fn grow(&mut self, count: usize);

    /// Adds each row to the state of its group. `groups` holds the group number of each row.
    fn partial(&mut self, rows: &RecordBatch, groups: &[usize]) -> Result<()>;

    /// Merges states from [`save`](Self::save). `groups` holds the group number of each saved
    /// state.
    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()>;

    /// Removes the first `count` states and returns them as columns. The other groups are
    /// renumbered from 0.
    fn save(&mut self, count: usize) -> Result<Vec<ArrayRef>>;

    /// Removes the first `count` states and returns their final values. The other groups are
    /// renumbered from 0.
    fn finish(&mut self, count: usize) -> Result<ArrayRef>;

    /// An estimate of the memory that the states take, which decides when they spill to disk.
    fn bytes(&self) -> usize;
}

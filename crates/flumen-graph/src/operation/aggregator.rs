//! Operations that make one value of a group.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};

use crate::Result;

/// Makes one value of each group, a column at a time. [`Fold`](crate::Fold) is the easier way, a struct at a time.
///
/// Each partition builds partial states, which are all that crosses a repartition; they are merged in no fixed order
/// and then finished.
pub trait Aggregator: Send + Sync + 'static {
    /// The fields that it reads, in the order in which it gets them; all by default.
    fn arguments(&self) -> Option<Vec<String>> {
        None
    }

    /// The type of its value for such arguments, or why it cannot take them.
    fn result(&self, arguments: &Schema) -> Result<DataType>;

    /// The types of the columns of a partial state.
    fn state(&self, arguments: &Schema) -> Result<Vec<DataType>>;

    /// States for no groups yet.
    fn start(self: std::sync::Arc<Self>, arguments: &Schema) -> Result<Box<dyn Partials>>;
}

/// An [`Aggregator`]'s states for many groups, which are numbered from 0.
pub trait Partials: Send {
    /// Adds empty states until there are `count`.
    fn grow(&mut self, count: usize);

    /// Adds each row to the state of its group.
    fn partial(&mut self, rows: &RecordBatch, groups: &[usize]) -> Result<()>;

    /// Adds each saved state to the state of its group.
    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()>;

    /// Removes the first `count` states, and returns them as columns.
    fn save(&mut self, count: usize) -> Result<Vec<ArrayRef>>;

    /// Removes the first `count` states, and returns their values.
    fn finish(&mut self, count: usize) -> Result<ArrayRef>;

    /// About how much memory the states take, which decides when they spill to disk.
    fn bytes(&self) -> usize;
}

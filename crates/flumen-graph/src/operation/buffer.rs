//! Operations that read a whole group in order, and emit any number of rows.

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, SchemaRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::structs::{from_batch, to_batch};
use crate::{Context, Result};

/// Reads each group in order and emits any number of rows, like `flatMapGroups` in Spark.
///
/// The groups come from one pipe ([`GroupBy::buffer`](crate::GroupBy::buffer)) or from several
/// ([`CoGroup::buffer`](crate::CoGroup::buffer)), each of which is a *side*. Each new row has the
/// group's keys, and then the results.
///
/// ```
/// use arrow::datatypes::{Fields, SchemaRef};
/// use flumen_graph::{Buffer, Group, Pipe, Result, fields_of};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Money {
///     amount: i64,
/// }
///
/// struct RunningTotal;
///
/// impl Buffer for RunningTotal {
///     fn results(&self, _: &[SchemaRef]) -> Result<Fields> {
///         fields_of::<Money>()
///     }
///
///     fn operate(&self, group: &Group<'_>) -> Result<()> {
///         let mut amount = 0;
///         for row in group.rows::<Money>(0) {
///             amount += row?.amount;
///             group.emit(&[Money { amount }])?;
///         }
///         Ok(())
///     }
/// }
///
/// let payments = Pipe::read("payments.csv");
/// let balances = payments.group_by(["account"]).buffer(["day"], RunningTotal);
/// ```
pub trait Buffer: Send + Sync + 'static {
    /// Returns the new fields for sides with these schemas, or an error if they do not suit.
    fn results(&self, sides: &[SchemaRef]) -> Result<Fields>;

    /// Handles one group. Rows that are not needed may be left unread.
    fn operate(&self, group: &Group<'_>) -> Result<()>;
}

/// The input and output behind a [`Group`]. Only engines implement this.
pub trait GroupRows {
    /// The group's keys, as a batch of one row.
    fn key(&self) -> &RecordBatch;

    /// Returns the next batch of one side, or `None` at the end of the group.
    fn next(&self, side: usize) -> Result<Option<RecordBatch>>;

    /// Receives the rows that the buffer emits.
    fn emit(&self, rows: RecordBatch) -> Result<()>;

    /// Borrows the context that holds the task's counters.
    fn context(&self) -> std::cell::RefMut<'_, Context>;
}

/// The rows of one key, as a [`Buffer`] sees them. The rows are streamed, so a group may be larger
/// than memory, and each row can be read only once.
pub struct Group<'a>(&'a dyn GroupRows);

impl<'a> Group<'a> {
    /// Wraps an engine's rows. Only engines call this.
    pub fn new(rows: &'a dyn GroupRows) -> Self {
        Self(rows)
    }

    /// The group's keys, as a batch of one row.
    pub fn key(&self) -> &RecordBatch {
        self.0.key()
    }

    /// Streams the rows of one side, with all their fields. The only side of a `group_by` is 0.
    pub fn batches(&self, side: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        std::iter::from_fn(move || self.0.next(side).transpose())
    }

    /// Streams the rows of one side as structs.
    pub fn rows<T: DeserializeOwned + 'static>(
        &self,
        side: usize,
    ) -> impl Iterator<Item = Result<T>> {
        self.batches(side).flat_map(|batch| {
            let structs = batch.and_then(|batch| from_batch(&batch));
            match structs {
                Ok(structs) => structs.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// Emits rows whose columns are the results.
    pub fn emit_batch(&self, rows: RecordBatch) -> Result<()> {
        self.0.emit(rows)
    }

    /// Emits structs whose fields are the results.
    pub fn emit<T: Serialize + DeserializeOwned + 'static>(&self, rows: &[T]) -> Result<()> {
        self.emit_batch(to_batch(rows)?)
    }

    /// Adds to a named counter of the flow.
    pub fn count(&self, counter: &str, amount: u64) {
        self.0.context().count(counter, amount);
    }
}

//! Operations that make any rows of an ordered group.

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, SchemaRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::structs::{from_batch, to_batch};
use crate::{Context, Result};

/// Makes any rows of each group, of one pipe or of several. Each new row has the keys, then the results.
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
/// let balances = Pipe::read("payments.csv").group_by(["account"]).buffer(["day"], RunningTotal);
/// ```
pub trait Buffer: Send + Sync + 'static {
    /// The fields that it makes of sides with these schemas, or why it cannot take them.
    fn results(&self, sides: &[SchemaRef]) -> Result<Fields>;

    /// Reads as much of a group as it needs, and emits rows.
    fn operate(&self, group: &Group<'_>) -> Result<()>;
}

/// The engine's side of a [`Group`].
pub trait Rows {
    /// The keys, as one row.
    fn key(&self) -> &RecordBatch;

    /// The next rows of one side.
    fn next(&self, side: usize) -> Result<Option<RecordBatch>>;

    /// Takes new rows.
    fn emit(&self, rows: RecordBatch) -> Result<()>;

    /// Lends the task's counters.
    fn context(&self) -> std::cell::RefMut<'_, Context>;
}

/// The rows of one key. They stream, so a group may be larger than memory, and each can be read once.
pub struct Group<'a>(&'a dyn Rows);

impl<'a> Group<'a> {
    /// For the engine: a group over these rows.
    pub fn new(rows: &'a dyn Rows) -> Self {
        Self(rows)
    }

    /// The keys, as one row.
    pub fn key(&self) -> &RecordBatch {
        self.0.key()
    }

    /// The rows of one side, with all its fields. The only side of a `group_by` is 0.
    pub fn batches(&self, side: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        std::iter::from_fn(move || self.0.next(side).transpose())
    }

    /// The rows of one side, as structs.
    pub fn rows<T: DeserializeOwned + 'static>(
        &self,
        side: usize,
    ) -> impl Iterator<Item = Result<T>> {
        self.batches(side)
            .flat_map(|batch| match batch.and_then(|batch| from_batch(&batch)) {
                Ok(rows) => rows.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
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

//! Operations on single rows. For speed they are called with a batch of rows at a time.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{Fields, Schema};

use crate::{Context, Result};

/// Computes new fields for each row. Apply one with [`Pipe::each`](crate::Pipe::each).
///
/// The new fields are appended, or replace fields of the same name. To report a bad row, which a
/// trap can catch, call [`Context::reject`]. Returning an error fails the flow.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
/// use arrow::datatypes::{DataType, Field, Fields, Schema};
/// use flumen_graph::{Context, Function, Pipe, Result};
///
/// struct Vowels;
///
/// impl Function for Vowels {
///     fn arguments(&self) -> Option<Vec<String>> {
///         Some(vec!["word".into()])
///     }
///
///     fn results(&self, _: &Schema) -> Result<Fields> {
///         Ok(vec![Field::new("vowels", DataType::Int64, true)].into())
///     }
///
///     fn call(&self, rows: &RecordBatch, _: &mut Context) -> Result<Vec<ArrayRef>> {
///         let words = rows.column(0).as_string::<i32>().iter();
///         let is_vowel = |c: char| "aeiou".contains(c);
///         let counts = words.map(|word| Some(word?.matches(is_vowel).count() as i64));
///         Ok(vec![Arc::new(counts.collect::<Int64Array>())])
///     }
/// }
///
/// let counted = Pipe::read("words.csv").each(Vowels);
/// ```
pub trait Function: Send + Sync + 'static {
    /// The fields to read, which become the batch's columns in this order. The default, `None`,
    /// reads all fields.
    fn arguments(&self) -> Option<Vec<String>> {
        None
    }

    /// Returns the new fields for arguments of these types, or an error if the types do not suit.
    fn results(&self, arguments: &Schema) -> Result<Fields>;

    /// Returns one column for each result, each as long as `rows`.
    fn call(&self, rows: &RecordBatch, context: &mut Context) -> Result<Vec<ArrayRef>>;
}

/// Decides which rows to keep. Apply one with [`Pipe::each`](crate::Pipe::each).
///
/// To report a bad row, which a trap can catch, call [`Context::reject`]. Returning an error fails
/// the flow.
pub trait Filter: Send + Sync + 'static {
    /// The fields to read, which become the batch's columns in this order. The default, `None`,
    /// reads all fields.
    fn arguments(&self) -> Option<Vec<String>> {
        None
    }

    /// Returns, for each row, whether to keep it. Null counts as false.
    fn keep(&self, rows: &RecordBatch, context: &mut Context) -> Result<BooleanArray>;
}

/// Makes any number of rows from each row, like a table function in SQL. Apply one with
/// [`Pipe::each`](crate::Pipe::each).
///
/// To report a bad row, which a trap can catch, call [`Context::reject`]. Returning an error fails
/// the flow.
pub trait Generator: Send + Sync + 'static {
    /// The fields to read, which become the batch's columns in this order. The default, `None`,
    /// reads all fields.
    fn arguments(&self) -> Option<Vec<String>> {
        None
    }

    /// Returns the new fields for arguments of these types, or an error if the types do not suit.
    fn results(&self, arguments: &Schema) -> Result<Fields>;

    /// Whether each new row has its parent row's fields before the results. The default is true.
    fn keeps_fields(&self) -> bool {
        true
    }

    /// Returns the new rows for a batch.
    fn generate(&self, rows: &RecordBatch, context: &mut Context) -> Result<Generated>;
}

/// The rows that a [`Generator`] made from a batch.
#[derive(Debug)]
pub struct Generated {
    /// For each new row, the position of its parent row in the batch, in ascending order.
    pub parents: Vec<u32>,
    /// One column for each result, each as long as `parents`.
    pub columns: Vec<ArrayRef>,
}

//! Operations on each row. They see a batch at a time, with their arguments as its columns.
//!
//! An `Err` fails the flow. To make a bad row, which a trap can catch, call [`Context::reject`].

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{Fields, Schema};

use crate::{Context, Result};

/// Makes new fields for each row. They are appended, or replace those of the same name.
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
///         let counts = words.map(|word| Some(word?.matches(['a', 'e', 'i', 'o', 'u']).count() as i64));
///         Ok(vec![Arc::new(counts.collect::<Int64Array>())])
///     }
/// }
///
/// let counted = Pipe::read("words.csv").each(Vowels);
/// ```
pub trait Function: Send + Sync + 'static {
    /// The fields that it reads, in the order in which it gets them; all by default.
    fn arguments(&self) -> Option<Vec<String>> {
        None
    }

    /// The fields that it makes of such arguments, or why it cannot take them.
    fn results(&self, arguments: &Schema) -> Result<Fields>;

    /// A column for each result, as long as `rows`.
    fn call(&self, rows: &RecordBatch, context: &mut Context) -> Result<Vec<ArrayRef>>;
}

/// Keeps some rows.
pub trait Filter: Send + Sync + 'static {
    /// The fields that it reads, in the order in which it gets them; all by default.
    fn arguments(&self) -> Option<Vec<String>> {
        None
    }

    /// For each row, whether it stays. Null is false.
    fn keep(&self, rows: &RecordBatch, context: &mut Context) -> Result<BooleanArray>;
}

/// Makes any number of rows of each row.
pub trait Generator: Send + Sync + 'static {
    /// The fields that it reads, in the order in which it gets them; all by default.
    fn arguments(&self) -> Option<Vec<String>> {
        None
    }

    /// The fields that it makes of such arguments, or why it cannot take them.
    fn results(&self, arguments: &Schema) -> Result<Fields>;

    /// Whether a new row has the fields of the one that it came from, before the results. By default it has.
    fn keeps_fields(&self) -> bool {
        true
    }

    /// The new rows.
    fn generate(&self, rows: &RecordBatch, context: &mut Context) -> Result<Generated>;
}

/// The rows that a [`Generator`] made of a batch.
#[derive(Debug)]
pub struct Generated {
    /// For each new row, the position of the one that it came from, ascending.
    pub parents: Vec<u32>,
    /// A column for each result, as long as `parents`.
    pub columns: Vec<ArrayRef>,
}

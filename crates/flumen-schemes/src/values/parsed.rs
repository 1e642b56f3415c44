//! The result of parsing a column.

use arrow::array::ArrayRef;

/// An array, and the rows that are null in it because they failed to parse.
pub(crate) struct ParsedColumn {
    pub array: ArrayRef,
    pub failed: Vec<usize>,
}

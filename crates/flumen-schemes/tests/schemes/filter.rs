//! A row filter for the tests of pushdown.

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::Int64Type;
use flumen_graph::Result;
use flumen_schemes::{FieldBounds, RowFilter};

/// A filter that keeps the rows whose first field is at least this value.
pub struct MinimumFilter(pub i64);

impl RowFilter for MinimumFilter {
    fn fields(&self) -> &[usize] {
        &[0]
    }

    fn keep(&self, columns: &[ArrayRef], _rows: usize) -> Result<BooleanArray> {
        Ok(BooleanArray::from_unary(
            columns[0].as_primitive::<Int64Type>(),
            |value| value >= self.0,
        ))
    }

    fn may_match(&self, bounds: &[FieldBounds]) -> Vec<bool> {
        bounds[0]
            .max
            .as_primitive::<Int64Type>()
            .iter()
            .map(|max| max.is_none_or(|max| max >= self.0))
            .collect()
    }
}

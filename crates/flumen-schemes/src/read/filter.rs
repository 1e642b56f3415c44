//! A filter that is pushed down into the reader.

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::buffer::BooleanBuffer;
use flumen_base::Result;

/// A condition on rows, applied while they are read.
pub trait RowFilter: Send + Sync {
    /// The fields of the table that the condition uses.
    fn fields(&self) -> &[usize];

    /// Which rows to keep, given a column for each of [`Self::fields`]. A null drops the row. Bad
    /// rows are never passed in.
    fn keep(&self, columns: &[ArrayRef], rows: usize) -> Result<BooleanArray>;

    /// Which row groups may have a row to keep, given the bounds of each of [`Self::fields`].
    fn may_match(&self, bounds: &[FieldBounds]) -> Vec<bool>;

    /// Whether the condition gets stricter as rows pass it, so that [`Self::may_match`] is worth
    /// asking again before each row group.
    fn tightens(&self) -> bool {
        false
    }

    /// Comparisons that every row to keep passes, for a database to apply first.
    fn comparisons(&self) -> Vec<FieldComparison> {
        Vec::new()
    }
}

/// Applies a filter, and takes a null for false.
pub(super) fn passing_rows(
    filter: &dyn RowFilter,
    columns: &[ArrayRef],
    rows: usize,
) -> Result<BooleanBuffer> {
    Ok(match filter.keep(columns, rows)?.into_parts() {
        (keep, Some(nulls)) => &keep & nulls.inner(),
        (keep, None) => keep,
    })
}

/// A comparison of a field with constants. A row passes if it holds for any of them.
#[derive(Clone, Debug)]
pub struct FieldComparison {
    /// The field of the table.
    pub field: usize,
    /// `=`, `<>`, `<`, `<=`, `>` or `>=`.
    pub operator: &'static str,
    /// The constants, in the field's type. None is null.
    pub values: ArrayRef,
}

/// The statistics of one field, with an entry for each row group. A null entry is unknown.
#[derive(Clone, Debug)]
pub struct FieldBounds {
    /// A lower bound on the values, in the field's type.
    pub min: ArrayRef,
    /// An upper bound on the values.
    pub max: ArrayRef,
    /// The number of nulls.
    pub nulls: UInt64Array,
    /// The number of rows.
    pub rows: UInt64Array,
}

//! Concatenates arrays and takes rows from them, for the sort.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{concat, take};
use arrow::error::Result;

use crate::text::arrays::take_texts;

/// Concatenates arrays of one type.
pub(super) fn concat_arrays<'a>(
    columns: impl IntoIterator<Item = &'a ArrayRef>,
) -> Result<ArrayRef> {
    let columns: Vec<&dyn Array> = columns.into_iter().map(AsRef::as_ref).collect();
    concat(&columns)
}

/// Arrow's `take`, with a fast path for strings.
pub(super) fn take_rows(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    if let Some(texts) = column.as_string_opt()
        && let Some(taken) = take_texts(texts, rows.values())
    {
        return Ok(Arc::new(taken));
    }
    take(column, rows, None)
}

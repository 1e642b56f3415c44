//! Concatenates arrays and takes rows from them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{concat, take};
use arrow::error::Result;

use crate::text::arrays::take_texts;

/// Concatenates arrays of one type.
pub fn concat_arrays<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    let columns: Vec<&dyn Array> = columns.into_iter().map(AsRef::as_ref).collect();
    concat(&columns)
}

/// Arrow's `take`, with a fast path for strings.
pub fn take_rows(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    if rows.null_count() == 0
        && let Some(texts) = column.as_string_opt()
        && let Some(taken) = take_texts(texts, rows.values())
    {
        return Ok(Arc::new(taken));
    }
    take(column, rows, None)
}

/// [`take_rows`] for each column of a batch.
pub fn take_batch(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| take_rows(column, rows));
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    RecordBatch::try_new_with_options(batch.schema(), columns.collect::<Result<_>>()?, &options)
}

/// The rows to take in order to undo the taking of `order`, which has each row once.
pub fn inverse(order: &UInt32Array) -> UInt32Array {
    let mut ranks = vec![0; order.len()];
    for (&row, rank) in order.values().iter().zip(0..) {
        ranks[row as usize] = rank;
    }
    ranks.into()
}

//! The first step of the sort: a run of rows that is sorted, compressed and divided into spans.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use arrow::error::Result;

use super::indices::sorted_rows;
use super::packed::PackedColumn;
use crate::select::{concat_arrays, take_rows};

/// A run is divided into about this many spans of equal size in bytes.
pub(super) const SPANS_PER_RUN: usize = 1024;

/// The index of a column to sort by, and its direction.
pub type RunSortKey = (usize, SortOptions);

/// Rows that have been sorted and compressed, ready for a [`RunMerge`](crate::RunMerge).
pub struct SortedRun {
    pub(super) schema: SchemaRef,
    pub(super) columns: Vec<PackedColumn>,
    pub(super) spans: Vec<RunSpan>,
    /// For each sort key, its value in the first row of each span.
    pub(super) fences: Vec<ArrayRef>,
}

/// Consecutive rows of a run.
pub(super) struct RunSpan {
    rows: Range<usize>,
    /// The estimated size of the rows once they are unpacked.
    pub bytes: usize,
}

impl SortedRun {
    /// Sorts the rows of `batches`, which must not be empty. Rows with equal keys keep their order.
    pub fn new(batches: &[RecordBatch], keys: &[RunSortKey]) -> Result<Self> {
        let schema = batches[0].schema();
        let whole_column = |column| concat_arrays(batches.iter().map(|rows| rows.column(column)));
        let keys = key_columns(keys, |_, column| whole_column(column))?;
        let order = sorted_rows(&keys)?;
        let columns = (0..schema.fields().len())
            .map(|column| PackedColumn::new(&whole_column(column)?, &order))
            .collect::<Result<Vec<_>>>()?;
        let spans = divide(&PackedColumn::row_bytes(&columns, order.len()));
        let fence_rows =
            UInt32Array::from_iter_values(spans.iter().map(|span| order.value(span.rows.start)));
        let fences = keys
            .iter()
            .map(|(key, _)| take_rows(key, &fence_rows))
            .collect::<Result<_>>()?;
        Ok(Self {
            schema,
            columns,
            spans,
            fences,
        })
    }

    /// The memory that the run takes.
    pub fn bytes(&self) -> usize {
        let columns: usize = self.columns.iter().map(PackedColumn::bytes).sum();
        columns + self.fence_bytes() + size_of_val(&self.spans[..])
    }

    /// The first row of a span. For the index after the last span, it is the end of the run.
    pub(super) fn span_start(&self, span: usize) -> usize {
        self.spans[..span]
            .last()
            .map_or(0, |before| before.rows.end)
    }

    pub(super) fn fence_bytes(&self) -> usize {
        self.fences
            .iter()
            .map(|key| key.get_array_memory_size())
            .sum()
    }
}

/// Divides rows of these sizes into spans. A row that is larger than a span's share is a span by
/// itself.
fn divide(row_bytes: &[usize]) -> Vec<RunSpan> {
    let max_bytes = row_bytes.iter().sum::<usize>() / SPANS_PER_RUN;
    let mut spans: Vec<RunSpan> = Vec::new();
    for (row, &bytes) in row_bytes.iter().enumerate() {
        match spans.last_mut() {
            Some(span) if span.bytes + bytes <= max_bytes => {
                span.rows.end = row + 1;
                span.bytes += bytes;
            }
            _ => spans.push(RunSpan {
                rows: row..row + 1,
                bytes,
            }),
        }
    }
    spans
}

/// Pairs each key's values with its direction. `values` is given the index of the key, and that of
/// its column.
pub(super) fn key_columns(
    keys: &[RunSortKey],
    values: impl Fn(usize, usize) -> Result<ArrayRef>,
) -> Result<Vec<(ArrayRef, SortOptions)>> {
    keys.iter()
        .enumerate()
        .map(|(key, &(column, options))| Ok((values(key, column)?, options)))
        .collect()
}

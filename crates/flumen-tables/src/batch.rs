//! Making Arrow batches, and hashing their rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Float64Type, SchemaRef};
use arrow::row::{RowConverter, SortField};
use flumen_base::{ContentHash, Result};
use twox_hash::XxHash3_128;

/// The last bits of a float depend on the order in which it was added up. Ignoring so many leaves
/// some seven digits.
const IGNORED_FLOAT_BITS: u32 = 28;

/// A batch that keeps its row count even if it has no columns, as under `count(*)`.
pub fn record_batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns,
        &options,
    )?)
}

/// A hash of rows that does not depend on how they are cut into batches or files.
///
/// The hashes of the rows are added up. Where order counts, a row's number is part of its seed.
pub struct RowHash {
    is_ordered: bool,
    sum: u128,
    rows: u64,
}

impl RowHash {
    /// The hash of no rows. `is_ordered` says whether the order of the rows to come counts.
    pub fn new(is_ordered: bool) -> Self {
        Self {
            is_ordered,
            sum: 0,
            rows: 0,
        }
    }

    /// Adds some rows. Equal rows with different seeds count as different rows.
    pub fn add(&mut self, rows: &RecordBatch, seed: u64) -> Result<()> {
        let fields = rows
            .columns()
            .iter()
            .map(|column| SortField::new(column.data_type().clone()));
        let encoded = RowConverter::new(fields.collect())?.convert_columns(rows.columns())?;
        for (number, row) in (self.rows..).zip(&encoded) {
            let seed = if self.is_ordered {
                seed.wrapping_add(number)
            } else {
                seed
            };
            self.sum = self
                .sum
                .wrapping_add(XxHash3_128::oneshot_with_seed(seed, row.data()));
        }
        self.rows += rows.num_rows() as u64;
        Ok(())
    }

    /// The hash of both sets of rows, where order does not count.
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        Self {
            sum: self.sum.wrapping_add(other.sum),
            rows: self.rows + other.rows,
            ..self
        }
    }

    /// How many rows have been added.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The hash of the rows so far.
    pub fn finish(&self) -> ContentHash {
        let words = [self.sum, self.rows.into()].map(u128::to_le_bytes);
        ContentHash::of_bytes(words.as_flattened())
    }
}

/// The same rows, without the bits of floats that may differ between two runs.
pub(crate) fn round_floats(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns =
        rows.columns()
            .iter()
            .map(|column| match column.as_primitive_opt::<Float64Type>() {
                Some(floats) => Arc::<Float64Array>::new(floats.unary(round_float)) as ArrayRef,
                None => Arc::clone(column),
            });
    record_batch(rows.schema_ref(), columns.collect(), rows.num_rows())
}

/// A float without the bits that may differ between two runs.
pub(crate) fn round_float(value: f64) -> f64 {
    let half = 1 << (IGNORED_FLOAT_BITS - 1);
    f64::from_bits(value.to_bits().wrapping_add(half) >> IGNORED_FLOAT_BITS << IGNORED_FLOAT_BITS)
}

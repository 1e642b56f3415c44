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
#[derive(Debug)]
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
        let step = u64::from(self.is_ordered);
        let first_seed = seed.wrapping_add(self.rows * step);
        for hash in hash_rows(rows, |row| first_seed.wrapping_add(row * step))? {
            self.add_hash(hash);
        }
        Ok(())
    }

    /// Adds a row by its hash from [`hash_each_row`], where order does not count.
    pub fn add_hash(&mut self, hash: u128) {
        self.sum = self.sum.wrapping_add(hash);
        self.rows += 1;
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

/// A hash of each row.
pub fn hash_each_row(rows: &RecordBatch) -> Result<Vec<u128>> {
    hash_rows(rows, |_| 0)
}

fn hash_rows(rows: &RecordBatch, seed_of_row: impl Fn(u64) -> u64) -> Result<Vec<u128>> {
    let hash = |row, bytes: &[u8]| XxHash3_128::oneshot_with_seed(seed_of_row(row), bytes);
    if rows.num_columns() == 0 {
        return Ok((0..rows.num_rows() as u64)
            .map(|row| hash(row, &[]))
            .collect());
    }
    let columns = rows.columns().iter();
    let fields = columns.map(|column| SortField::new(column.data_type().clone()));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(rows.columns())?;
    let numbered = (0..).zip(&encoded);
    Ok(numbered
        .map(|(row, bytes)| hash(row, bytes.data()))
        .collect())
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

//! A hash of rows that does not depend on how they are cut into batches or files.

use arrow::array::RecordBatch;
use arrow::row::{RowConverter, SortField};
use flumen_graph::Result;
use flumen_taps::ContentHash;
use twox_hash::XxHash3_128;

pub(crate) struct RowHash {
    is_ordered: bool,
    sum: u128,
    rows: u64,
}

impl RowHash {
    pub(crate) fn new(is_ordered: bool) -> Self {
        Self {
            is_ordered,
            sum: 0,
            rows: 0,
        }
    }

    /// Rows with different seeds are different rows.
    pub(crate) fn add(&mut self, rows: &RecordBatch, seed: u64) -> Result<()> {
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

    /// Takes in other rows, where the order does not count.
    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            sum: self.sum.wrapping_add(other.sum),
            rows: self.rows + other.rows,
            ..self
        }
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows
    }

    pub(crate) fn finish(&self) -> ContentHash {
        ContentHash::of_bytes(
            [self.sum, self.rows.into()]
                .map(u128::to_le_bytes)
                .as_flattened(),
        )
    }
}

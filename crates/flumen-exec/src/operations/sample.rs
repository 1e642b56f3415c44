//! The `sample` step. A hash of a row's position decides whether it is kept, so the same rows are
//! drawn however the work is cut.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::row::{RowConverter, SortField};
use flumen_base::{Error, Result};
use flumen_graph::{Context, Filter};
use twox_hash::XxHash3_64;

pub(super) struct SampleFilter {
    fraction: f64,
    seed: u64,
}

impl SampleFilter {
    pub(super) fn new(fraction: f64, seed: u64) -> Result<Self> {
        if !(0.0..=1.0).contains(&fraction) {
            return Err(Error::mistake(format!(
                "the fraction {fraction} is not between 0 and 1"
            )));
        }
        Ok(Self { fraction, seed })
    }
}

impl Filter for SampleFilter {
    fn keep(&self, positions: &RecordBatch, _: &mut Context) -> Result<BooleanArray> {
        let fields = positions
            .columns()
            .iter()
            .map(|column| SortField::new(column.data_type().clone()));
        let positions =
            RowConverter::new(fields.collect())?.convert_columns(positions.columns())?;
        // The top 53 bits of the hash make a float from 0 up to 1.
        let draw = |position: &[u8]| {
            let hash = XxHash3_64::oneshot_with_seed(self.seed, position);
            (hash >> 11) as f64 / (1u64 << 53) as f64
        };
        Ok(positions
            .iter()
            .map(|position| Some(draw(position.data()) < self.fraction))
            .collect())
    }
}

//! Cuts rows into batches where their values say so.
//!
//! A Python function's results are saved by batch. These batches are the same in the next run even
//! if a file is read in other splits, or has had rows put in, except for the one or two at that
//! place.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::hash_utils::create_hashes;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use flumen_base::Result;
use flumen_kernels::size_of_columns;
use futures::{StreamExt, TryStreamExt, stream};

use crate::error::IntoFlumenResult;
use crate::plan::{BatchStream, evaluate};

/// A batch may end where the rolling hash starts with so many zeros: after one row in 4,096.
const BOUNDARY_BITS: u32 = 12;
const MIN_ROWS: usize = 1024;
const MAX_ROWS: usize = 32_768;
const MAX_BYTES: usize = 32 << 20;

/// The same rows, in batches that end as the `values` of their last rows decide.
pub(super) fn cut_by_content(input: BatchStream, values: Vec<PhysicalExprRef>) -> BatchStream {
    let mut cutter = ContentCutter {
        values,
        rolling_hash: 0,
        open: Vec::new(),
        open_rows: 0,
        open_bytes: 0,
    };
    let with_end = input.map_ok(Some).chain(stream::iter([Ok(None)]));
    let batches = with_end.map(move |next| match next? {
        Some(rows) => cutter.push(&rows),
        None => cutter.close().map(Vec::from_iter),
    });
    let batches = batches.map_ok(|batches| stream::iter(batches).map(Ok));
    batches.try_flatten().boxed()
}

struct ContentCutter {
    values: Vec<PhysicalExprRef>,
    /// Of the last 64 rows, so that even rows with few different values have boundaries.
    rolling_hash: u64,
    /// The rows since the last boundary.
    open: Vec<RecordBatch>,
    open_rows: usize,
    open_bytes: usize,
}

impl ContentCutter {
    /// Returns the batches that end among these rows.
    fn push(&mut self, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let values = evaluate(&self.values, rows)?;
        let mut hashes = vec![0; rows.num_rows()];
        let seed = REPARTITION_RANDOM_STATE.random_state();
        create_hashes(&values, seed, &mut hashes).into_flumen()?;
        let row_bytes = size_of_columns(&values)? / rows.num_rows().max(1);

        let mut batches = Vec::new();
        let mut start = 0;
        for (row, hash) in hashes.into_iter().enumerate() {
            self.rolling_hash = (self.rolling_hash << 1).wrapping_add(hash);
            self.open_rows += 1;
            self.open_bytes += row_bytes;
            let is_boundary = self.rolling_hash.leading_zeros() >= BOUNDARY_BITS;
            let is_full = self.open_rows == MAX_ROWS || self.open_bytes >= MAX_BYTES;
            if is_boundary && self.open_rows >= MIN_ROWS || is_full {
                self.open.push(rows.slice(start, row + 1 - start));
                batches.extend(self.close()?);
                start = row + 1;
            }
        }
        if start < rows.num_rows() {
            self.open.push(rows.slice(start, rows.num_rows() - start));
        }
        Ok(batches)
    }

    fn close(&mut self) -> Result<Option<RecordBatch>> {
        self.open_rows = 0;
        self.open_bytes = 0;
        let open = std::mem::take(&mut self.open);
        let Some(first) = open.first() else {
            return Ok(None);
        };
        Ok(Some(concat_batches(first.schema_ref(), &open)?))
    }
}

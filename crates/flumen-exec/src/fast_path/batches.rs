//! The streams that fast paths yield.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use datafusion::common::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};

/// Batches with DataFusion's errors, since a fast path stands between DataFusion's operators.
pub(super) type DataFusionBatches = BoxStream<'static, Result<RecordBatch>>;

/// Cuts `rows` into batches. The batches are copies and not slices, because an operator that holds
/// a slice is charged for the memory of all the rows.
pub(super) fn in_batches(rows: RecordBatch, batch_size: usize) -> DataFusionBatches {
    let count = rows.num_rows();
    let batches = (0..count).step_by(batch_size).map(move |start| {
        if count <= batch_size {
            return Ok(rows.clone());
        }
        let end = count.min(start + batch_size);
        let indices = UInt32Array::from_iter_values(start as u32..end as u32);
        Ok(take_record_batch(&rows, &indices)?)
    });
    stream::iter(batches).boxed()
}

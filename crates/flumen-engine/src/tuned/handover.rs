//! How a tuned operator passes rows on: to its reader, or to its twin when memory runs out.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, stream};

use super::Batches;
use crate::exec::Plan;

/// Copies, since an operator that holds a slice is charged for all the rows.
pub(super) fn in_batches(rows: RecordBatch, batch_size: usize) -> Batches {
    let count = rows.num_rows();
    let batches = (0..count).step_by(batch_size).map(move |start| {
        if count <= batch_size {
            return Ok(rows.clone());
        }
        Ok(take_record_batch(
            &rows,
            &UInt32Array::from_iter_values(start as u32..count.min(start + batch_size) as u32),
        )?)
    });
    stream::iter(batches).boxed()
}

/// A plan of one partition, which can be executed once.
pub(super) fn as_plan(schema: SchemaRef, rows: Batches) -> Result<Plan> {
    let once = Once {
        schema: Arc::clone(&schema),
        rows: Mutex::new(Some(rows)),
    };
    Ok(Arc::new(StreamingTableExec::try_new(
        schema,
        vec![Arc::new(once)],
        None,
        [],
        false,
        None,
    )?))
}

struct Once {
    schema: SchemaRef,
    rows: Mutex<Option<Batches>>,
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = self
            .rows
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            stream::iter(rows).flatten(),
        ))
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Once")
    }
}

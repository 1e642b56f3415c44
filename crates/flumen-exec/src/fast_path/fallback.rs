//! Lets a fast path that has run out of memory hand its rows to its reference, which can spill.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, stream};

use super::batches::DataFusionBatches;
use crate::plan::ExecutionPlanRef;

/// A running stream as a plan, to be the reference's input. The plan has one partition, which
/// yields the rows the first time that it is executed.
pub(super) fn fallback_input(
    schema: SchemaRef,
    batches: DataFusionBatches,
) -> Result<ExecutionPlanRef> {
    let partition = OneShotPartition {
        schema: Arc::clone(&schema),
        batches: Mutex::new(Some(batches)),
    };
    let table =
        StreamingTableExec::try_new(schema, vec![Arc::new(partition)], None, [], false, None)?;
    Ok(Arc::new(table))
}

struct OneShotPartition {
    schema: SchemaRef,
    batches: Mutex<Option<DataFusionBatches>>,
}

impl PartitionStream for OneShotPartition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = self
            .batches
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            stream::iter(batches).flatten(),
        ))
    }
}

impl fmt::Debug for OneShotPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OneShotPartition")
    }
}

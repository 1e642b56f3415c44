//! Reads the saved input of an operator that is redone by key.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::Result;
use flumen_tables::chunks::{ChunkRead, KeySet, SharedKeys};
use flumen_tables::record_batch;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::plan::{
    BatchStream, ExecutionPlanRef, LocalPaths, OperatorTask, PhysicalOperator, Properties,
    all_assignments, read_assignment,
};

/// Reads the [`ChunkRead`]s that each task is [assigned](crate::assign). The node's one input is
/// the assignment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChunkScanExec {
    /// The name that the [`ChunkWriteExec`](crate::ChunkWriteExec) has for the rows.
    pub name: String,
    /// The properties of the output, with one partition for each list of the assignment.
    pub properties: Properties,
    /// If set, rows with other keys are left out.
    pub only_keys: Option<SharedKeys>,
}

impl PhysicalOperator for ChunkScanExec {
    fn name(&self) -> &'static str {
        "ChunkScanExec"
    }

    fn describe(&self, _: &[String]) -> String {
        match &self.only_keys {
            Some(_) => format!("read the changed keys of {}", self.name),
            None => format!("read {}", self.name),
        }
    }

    fn properties(&self, _: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        self.properties.clone()
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let batches = read_assignment(&task).and_then(async move |chunks: Vec<ChunkRead>| {
            let taps = &task.services().taps;
            let only_keys = self.only_keys.as_ref().map(|keys| keys.load(taps));
            let only_keys = only_keys.transpose()?;
            let read = move |chunk| read_chunk(&task, &chunk, only_keys.as_deref());
            let batches = stream::iter(chunks).map(read);
            Ok(batches
                .map_ok(|batches| stream::iter(batches).map(Ok))
                .try_flatten())
        });
        Ok(batches.try_flatten_stream().boxed())
    }

    fn is_source(&self) -> bool {
        true
    }

    fn add_local_paths(&self, inputs: &[ExecutionPlanRef], paths: &mut LocalPaths) -> Result<()> {
        for read in all_assignments::<ChunkRead>(&inputs[0])? {
            paths.add_address(&read.chunk.keys.stored.address);
        }
        Ok(())
    }
}

fn read_chunk(
    task: &OperatorTask,
    read: &ChunkRead,
    only_keys: Option<&KeySet>,
) -> Result<Vec<RecordBatch>> {
    let taps = &task.services().taps;
    let rows = match only_keys {
        None => record_batch(&task.schema, read.columns(taps)?, read.chunk.row_count())?,
        Some(keys) => match read.select(taps, |code| keys.contains(code))? {
            Some(rows) => record_batch(&task.schema, rows.columns, rows.codes.len())?,
            None => return Ok(Vec::new()),
        },
    };
    let starts = (0..rows.num_rows()).step_by(task.batch_size());
    let batch = |start: usize| rows.slice(start, task.batch_size().min(rows.num_rows() - start));
    Ok(starts.map(batch).collect())
}

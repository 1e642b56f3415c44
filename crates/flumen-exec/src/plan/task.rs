//! What one partition of an operator has to work with.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::Result;
use flumen_tables::{ReportDir, Services, TaskId, TaskReport};
use flumen_taps::Address;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::aliases::{BatchStream, ExecutionPlanRef};
use crate::context::JobContext;
use crate::error::{IntoFlumenResult, from_datafusion};

/// One partition of an operator, as [`execute`](crate::PhysicalOperator::execute) gets it.
pub struct OperatorTask {
    /// The partition of the inputs that the task reads.
    pub(super) partition: usize,
    /// Names the task's files and its report. The id equals the partition, except in a branch.
    pub(crate) id: TaskId,
    pub(super) context: Arc<TaskContext>,
    /// The extension of `context`.
    pub(super) job: Arc<JobContext>,
    /// The schema of what the operator yields.
    pub(crate) schema: SchemaRef,
    pub(crate) inputs: Vec<ExecutionPlanRef>,
    pub(crate) exprs: Vec<PhysicalExprRef>,
    pub(crate) branches: Vec<ExecutionPlanRef>,
}

impl OperatorTask {
    pub(crate) fn job(&self) -> &JobContext {
        &self.job
    }

    pub(crate) fn services(&self) -> &Arc<Services> {
        &self.job.services
    }

    pub(crate) fn context(&self) -> &Arc<TaskContext> {
        &self.context
    }

    pub(crate) fn batch_size(&self) -> usize {
        self.context.session_config().batch_size()
    }

    /// The folder in which the results of the present segment are cached, if they are.
    pub(crate) fn cache_folder(&self) -> Option<&Address> {
        Some(&self.job.segment.as_ref()?.cache.as_ref()?.folder)
    }

    /// Replaces the job context, for this task and for the inputs that it starts from now on.
    pub(crate) fn set_job(&mut self, job: JobContext) {
        self.job = Arc::new(job.clone());
        self.context = job.replace_in(&self.context);
    }

    /// Starts the task's partition of an input.
    pub(crate) fn input(&self, index: usize) -> Result<BatchStream> {
        let batches = self.inputs[index]
            .execute(self.partition, Arc::clone(&self.context))
            .into_flumen()?;
        Ok(batches.map_err(from_datafusion).boxed())
    }

    /// Starts a branch under a job context of its own. The branch runs once, as partition 0.
    pub(crate) fn start_branch(
        &self,
        branch: &ExecutionPlanRef,
        job: JobContext,
    ) -> Result<SendableRecordBatchStream> {
        branch
            .execute(0, job.replace_in(&self.context))
            .into_flumen()
    }

    /// Writes the task's report, in place of any from an earlier run of the same task.
    pub(crate) fn write_report(&self, reports: &ReportDir, report: &TaskReport) -> Result<()> {
        reports.write(&self.services().taps, self.id, report)
    }
}

/// The output of a sink: a stream that does `work` and then ends, with no rows.
pub(crate) fn sink_stream(work: impl Future<Output = Result<()>> + Send + 'static) -> BatchStream {
    stream::once(work)
        .try_filter_map(|()| future::ready(Ok(None)))
        .boxed()
}

/// Runs a stream to its end, and drops its rows.
pub(crate) async fn drain(batches: SendableRecordBatchStream) -> Result<()> {
    batches
        .try_for_each(|_| future::ready(Ok(())))
        .await
        .into_flumen()
}

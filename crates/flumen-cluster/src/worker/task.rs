//! Runs one task: one partition of a phase, whose rows go to Ballista's shuffle writer.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use ballista_core::execution_plans::sort_shuffle::SortShuffleConfig;
use ballista_core::execution_plans::{ShuffleWriterExec, SortShuffleWriterExec};
use ballista_executor::execution_engine::{
    DefaultQueryStageExec, QueryStageExecutor, ShuffleWriterVariant,
};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::repartition::RepartitionExec;
use flumen_base::{Error, ErrorKind};
use flumen_exec::{TaskCounters, from_datafusion};
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use tokio::sync::watch;

use super::env::WorkerEnv;
use super::failure::{FirstFailure, TaskFailure};
use super::fetch::ShuffleFetcher;
use crate::errors::error_to_json;
use crate::messages::{ShuffleOutput, TaskAssignment, TaskOutcome, TaskSpec};
use crate::plan_codec::TaskPlanCodec;
use crate::shuffle_input::{ShuffleInputExec, ShuffleStream};

const SHARED_PATHS_HINT: &str = "every node must reach the sources, the sinks and the scratch \
                                 folder under the same paths, as on a shared disk or an object \
                                 store";

/// One attempt at a task on this worker.
pub(super) struct WorkerTask {
    pub(super) env: Arc<WorkerEnv>,
    /// The id under which this worker has registered.
    pub(super) worker_id: String,
    /// The address by which errors name this worker, or `None` if they should not name it.
    pub(super) worker_address: Option<String>,
    pub(super) has_job_ended: watch::Receiver<bool>,
    pub(super) counters: Arc<TaskCounters>,
}

impl WorkerTask {
    /// Returns `None` if the job has ended meanwhile. The task may then have been cut short, so its
    /// output must not be taken for a success.
    pub(super) async fn run(self, assignment: TaskAssignment) -> Option<TaskOutcome> {
        if let Err(error) = self.check_required_paths(&assignment.task) {
            return Some(TaskOutcome::Failed(error_to_json(&error)));
        }
        let first_failure = FirstFailure::default();
        let execution = AssertUnwindSafe(self.execute(assignment, &first_failure));
        let result = match execution.catch_unwind().await {
            Ok(result) => result.map_err(|error| self.explain_disk_error(from_datafusion(error))),
            Err(_) => Err(panic_error()),
        };
        let outcome = match result {
            Ok(output) => TaskOutcome::Succeeded(output),
            Err(error) => match first_failure.get() {
                Some(TaskFailure::Fetch(failure)) => TaskOutcome::FetchFailed(failure.clone()),
                Some(TaskFailure::Execution(original)) => self.failed(original.clone()),
                None => self.failed(error),
            },
        };
        if *self.has_job_ended.borrow() {
            return None;
        }
        Some(outcome)
    }

    /// Fails if this worker does not share the driver's files. Otherwise the task would create the
    /// driver's folders on the worker's own disk, and its rows would never arrive.
    fn check_required_paths(&self, task: &TaskSpec) -> flumen_base::Result<()> {
        for path in &task.required_paths {
            if !Path::new(path).exists() {
                let worker = self.worker_address.as_deref().unwrap_or_default();
                let error = Error::io(format!("the worker at {worker} cannot reach `{path}`"));
                return Err(error.with_hint(SHARED_PATHS_HINT));
            }
        }
        Ok(())
    }

    /// Rewords an I/O error of the shuffle writer. Ballista reports a full disk as an error of its
    /// own, which can only be recognised by its text.
    fn explain_disk_error(&self, error: Error) -> Error {
        let is_io = error.kind() == ErrorKind::Io || error.message().contains("os error");
        if !is_io {
            return error;
        }
        let folder = &self.env.work_dir;
        let message = format!("cannot stage rows in `{folder}`: {}", error.message());
        Error::io(message).with_hint("give the worker a `--scratch` folder with more room")
    }

    /// The outcome for an error. An error that may be particular to this machine names the worker.
    fn failed(&self, mut error: Error) -> TaskOutcome {
        if let Some(worker) = &self.worker_address
            && matches!(error.kind(), ErrorKind::Io | ErrorKind::Memory)
        {
            error = error.context(format_args!("on the worker at {worker}"));
            if error.hint().is_none() {
                error = error.with_hint(SHARED_PATHS_HINT);
            }
        }
        TaskOutcome::Failed(error_to_json(&error))
    }

    async fn execute(
        &self,
        assignment: TaskAssignment,
        first_failure: &FirstFailure,
    ) -> Result<ShuffleOutput> {
        let counters = Arc::clone(&self.counters);
        let context = Arc::new(self.env.task_context(&assignment.options, counters));
        let plan = self.decode_plan(&assignment, &context, first_failure)?;
        let writer = self.shuffle_writer(&plan, &assignment, &context, first_failure)?;
        let partitions = DefaultQueryStageExec::new(writer)
            .execute_query_stage(assignment.attempt as usize, context)
            .await?;
        Ok(ShuffleOutput { partitions })
    }

    /// Decodes the task's plan, and connects its shuffle inputs to the blocks that they read.
    fn decode_plan(
        &self,
        assignment: &TaskAssignment,
        context: &TaskContext,
        first_failure: &FirstFailure,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let fetcher = Arc::new(ShuffleFetcher::new(
            Arc::clone(&self.env),
            self.worker_id.clone(),
            first_failure.clone(),
        ));
        let plan = TaskPlanCodec::new(&self.env.services).decode(&assignment.task.plan, context)?;
        let connected = plan.transform_up(|node| {
            if let Some(leaf) = node.downcast_ref::<ShuffleInputExec>()
                && let Some(index) = leaf.input
                && let Some(blocks) = assignment.inputs.get(index as usize)
            {
                fetcher.connect_input(leaf, blocks).map(Transformed::yes)
            } else {
                Ok(Transformed::no(node))
            }
        })?;
        Ok(connected.data)
    }

    /// The writer for the task's rows. A repartition at the top of the plan is not executed. It
    /// only says how the writer is to hash the rows.
    fn shuffle_writer(
        &self,
        plan: &Arc<dyn ExecutionPlan>,
        assignment: &TaskAssignment,
        context: &TaskContext,
        first_failure: &FirstFailure,
    ) -> Result<ShuffleWriterVariant> {
        let job = assignment.job.clone().into();
        let stage = assignment.stage as usize;
        let partition = assignment.partition as usize;
        // Ballista names the shuffle file after the task id, so no two attempts share a file.
        let task_id = assignment.attempt as usize;
        let work_dir = self.env.work_dir.clone();

        if let Some(repartition) = plan.downcast_ref::<RepartitionExec>() {
            let input = self.single_partition(repartition.input(), partition, first_failure);
            let hash = repartition.partitioning().clone();
            let config = SortShuffleConfig::new(true, context.session_config().batch_size())
                .with_memory_limit_per_task_bytes(self.env.shuffle_buffer);
            let writer = SortShuffleWriterExec::try_new(job, stage, input, work_dir, hash, config)?;
            Ok(ShuffleWriterVariant::Sort(writer.with_task_id(task_id)))
        } else {
            let input = self.single_partition(plan, partition, first_failure);
            let writer = ShuffleWriterExec::try_new(job, stage, input, work_dir)?
                .with_task_id(task_id)
                .with_global_output_partition_ids(vec![partition]);
            Ok(ShuffleWriterVariant::Passthrough(writer))
        }
    }

    /// A plan whose only partition is `partition` of `plan`. Ballista's writers execute all the
    /// partitions of their input, and this task must execute just its own.
    fn single_partition(
        &self,
        plan: &Arc<dyn ExecutionPlan>,
        partition: usize,
        first_failure: &FirstFailure,
    ) -> Arc<dyn ExecutionPlan> {
        let leaf = ShuffleInputExec::new(None, EquivalenceProperties::new(plan.schema()), 1);
        let plan = Arc::clone(plan);
        let has_job_ended = self.has_job_ended.clone();
        let first_failure = first_failure.clone();
        leaf.with_rows(move |_, context| {
            let opened = future::ready(plan.execute(partition, context));
            let rows = stream::once(opened).try_flatten().boxed();
            let rows = record_failure(rows, first_failure.clone());
            stop_when_job_ends(rows, has_job_ended.clone())
        })
    }
}

/// Turns a panic in `rows` into an error, and records the first error.
fn record_failure(rows: ShuffleStream, first_failure: FirstFailure) -> ShuffleStream {
    let recorded = AssertUnwindSafe(rows).catch_unwind().map(move |item| {
        let error = match item {
            Ok(Ok(batch)) => return Ok(batch),
            Ok(Err(error)) => from_datafusion(error),
            Err(_) => panic_error(),
        };
        first_failure.record(TaskFailure::Execution(error.clone()));
        Err(DataFusionError::External(Box::new(error)))
    });
    recorded.boxed()
}

/// Ends `rows` early when the job ends. Ballista's writer runs detached, so dropping its future
/// would not stop it.
fn stop_when_job_ends(
    rows: ShuffleStream,
    mut has_job_ended: watch::Receiver<bool>,
) -> ShuffleStream {
    let job_end = async move {
        let _ = has_job_ended.wait_for(|&has_ended| has_ended).await;
    };
    rows.take_until(job_end).boxed()
}

fn panic_error() -> Error {
    Error::internal("a task panicked")
}

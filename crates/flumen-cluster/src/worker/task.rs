//! Runs one task: some partitions of a stage, whose rows go to Ballista's shuffle writer.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::error::BallistaError;
use ballista_core::execution_plans::sort_shuffle::SortShuffleConfig;
use ballista_core::execution_plans::{ShuffleWriterExec, SortShuffleWriterExec};
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{
    DefaultQueryStageExec, QueryStageExecutor, ShuffleWriterVariant,
};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::EquivalenceProperties;
use flumen_base::{Error, ErrorKind};
use flumen_exec::{ExecutionPlanRef, fast_path, from_datafusion, local_paths};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, watch};

use super::env::WorkerEnv;
use super::failure::{FirstFailure, TaskFailure};
use super::fetch::{PeerConnections, ShuffleFetcher};
use crate::errors::task_error;
use crate::plan::{OperatorCodec, PlaceholderExec, PlaceholderRows, Unsealer};
use crate::task_settings::TaskSettings;

const SHARED_PATHS_HINT: &str = "every node must reach the sources, the sinks and the scratch \
                                 folder under the same paths, as on a shared disk or an object \
                                 store";

/// One attempt at a task on this worker.
pub(super) struct WorkerTask {
    pub(super) env: Arc<WorkerEnv>,
    /// The address by which errors name this worker, or `None` if they should not name it.
    pub(super) worker_address: Option<String>,
    pub(super) job: JobId,
    pub(super) stage: usize,
    /// Ballista's shuffle writer, over the sealed operators of the stage.
    pub(super) plan: ExecutionPlanRef,
    pub(super) settings: TaskSettings,
    pub(super) has_job_ended: watch::Receiver<bool>,
    pub(super) peers: Arc<PeerConnections>,
    pub(super) first_failure: FirstFailure,
}

impl WorkerTask {
    /// Returns the blocks that the task has written, or an error as Ballista is to report it.
    pub(super) async fn run(self, context: Arc<TaskContext>) -> Result<Vec<ShuffleWritePartition>> {
        let result = match AssertUnwindSafe(self.execute(context)).catch_unwind().await {
            Ok(result) => result,
            Err(_) => Err(panic_error()),
        };
        // The task may have been cut short, so its output must not be taken for a success.
        if *self.has_job_ended.borrow() {
            return Err(BallistaError::Cancelled.into_datafusion());
        }
        result.map_err(|error| match self.first_failure.take() {
            Some(TaskFailure::Fetch(failure)) => failure.into_datafusion(),
            Some(TaskFailure::Execution(original)) => task_error(&self.name_worker(original)),
            None => task_error(&error),
        })
    }

    async fn execute(
        &self,
        context: Arc<TaskContext>,
    ) -> flumen_base::Result<Vec<ShuffleWritePartition>> {
        let body = self.unseal(&context).map_err(from_datafusion)?;
        self.check_paths(&body)?;
        let written = async {
            DefaultQueryStageExec::new(self.shuffle_writer(body, &context)?)
                .execute_query_stage(self.settings.attempt as usize, Arc::clone(&context))
                .await
        };
        let explain = |error| self.name_worker(self.explain_disk_error(from_datafusion(error)));
        written.await.map_err(explain)
    }

    /// The engine's plan for the stage, whose leaves have rows only in this task's partitions.
    fn unseal(&self, context: &TaskContext) -> Result<ExecutionPlanRef> {
        for query in &self.settings.queries {
            flumen_taps::remember_query(query);
        }
        let fetcher = Arc::new(ShuffleFetcher {
            env: Arc::clone(&self.env),
            peers: Arc::clone(&self.peers),
            first_failure: self.first_failure.clone(),
        });
        let unsealer = Unsealer {
            codec: OperatorCodec::new(Arc::clone(&self.env.services)),
            context,
            read_shuffle: &|leaf, blocks| fetcher.connect_input(leaf, blocks),
        };
        let body = unsealer.unseal(self.plan.children()[0], &self.settings.partitions)?;
        if self.settings.has_fast_paths {
            fast_path::apply(body)
        } else {
            Ok(body)
        }
    }

    /// Fails if this worker does not share the driver's files. Otherwise the task would create the
    /// driver's folders on the worker's own disk, and its rows would never arrive.
    fn check_paths(&self, body: &ExecutionPlanRef) -> flumen_base::Result<()> {
        let Some(folders) = &self.settings.output_folders else {
            return Ok(());
        };
        for path in local_paths(body)? {
            let folder = path.ancestors().find(|folder| folders.contains(*folder));
            let required = folder.unwrap_or(&path);
            if !required.exists() {
                let worker = self.worker_address.as_deref().unwrap_or_default();
                let required = required.display();
                let error = Error::io(format!("the worker at {worker} cannot reach `{required}`"));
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

    /// Names the worker in an error that may be particular to this machine.
    fn name_worker(&self, mut error: Error) -> Error {
        if let Some(worker) = &self.worker_address
            && matches!(error.kind(), ErrorKind::Io | ErrorKind::Memory)
        {
            error = error.context(format_args!("on the worker at {worker}"));
            if error.hint().is_none() {
                error = error.with_hint(SHARED_PATHS_HINT);
            }
        }
        error
    }

    /// A writer like the one that the scheduler has planned, over the task's partitions of `body`.
    fn shuffle_writer(
        &self,
        body: ExecutionPlanRef,
        context: &TaskContext,
    ) -> Result<ShuffleWriterVariant> {
        let job = self.job.clone();
        let work_dir = self.env.work_dir.clone();
        let partitions = self.settings.partitions.clone();
        // Ballista names the shuffle file after the task id.
        let task_id = self.settings.attempt as usize;

        if let Some(planned) = self.plan.downcast_ref::<SortShuffleWriterExec>() {
            let input = self.one_at_a_time(body, vec![partitions]);
            let hash = planned.shuffle_output_partitioning().clone();
            let config = SortShuffleConfig::new(true, context.session_config().batch_size())
                .with_memory_limit_per_task_bytes(self.env.shuffle_buffer);
            let writer =
                SortShuffleWriterExec::try_new(job, self.stage, input, work_dir, hash, config)?;
            Ok(ShuffleWriterVariant::Sort(writer.with_task_id(task_id)))
        } else {
            let apart = partitions
                .iter()
                .map(|&partition| vec![partition])
                .collect();
            let input = self.one_at_a_time(body, apart);
            let writer = ShuffleWriterExec::try_new(job, self.stage, input, work_dir)?
                .with_task_id(task_id)
                .with_global_output_partition_ids(partitions);
            Ok(ShuffleWriterVariant::Passthrough(writer))
        }
    }

    /// A plan with a partition for each of `groups`, which has the rows of those partitions of
    /// `body`. Ballista's writers start all their partitions at once, but a task has one core's
    /// share of the worker, so the groups take turns.
    fn one_at_a_time(&self, body: ExecutionPlanRef, groups: Vec<Vec<usize>>) -> ExecutionPlanRef {
        let leaf = PlaceholderExec::new(EquivalenceProperties::new(body.schema()), groups.len());
        let has_job_ended = self.has_job_ended.clone();
        let first_failure = self.first_failure.clone();
        let turns = Arc::new(Mutex::new(()));
        leaf.with_rows(move |group, context| {
            let body = Arc::clone(&body);
            let partitions = groups[group].clone();
            let rows = Arc::clone(&turns).lock_owned().map(move |turn| {
                let execute = move |partition| {
                    let _held_until_the_end = &turn;
                    body.execute(partition, Arc::clone(&context))
                };
                // Chaining drops the first stream, and so the turn, as soon as that has ended.
                let rows = stream::iter(partitions).map(execute).try_flatten();
                rows.chain(stream::empty())
            });
            let rows = record_failure(rows.flatten_stream().boxed(), first_failure.clone());
            stop_when_job_ends(rows, has_job_ended.clone())
        })
    }
}

/// Turns a panic in `rows` into an error, and records the first error.
fn record_failure(rows: PlaceholderRows, first_failure: FirstFailure) -> PlaceholderRows {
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
    rows: PlaceholderRows,
    mut has_job_ended: watch::Receiver<bool>,
) -> PlaceholderRows {
    let job_end = async move {
        let _ = has_job_ended.wait_for(|&has_ended| has_ended).await;
    };
    rows.take_until(job_end).boxed()
}

fn panic_error() -> Error {
    Error::internal("a task panicked")
}

//! The execution engine to which Ballista's executor hands each task.
//!
//! An executor that polls for its tasks cannot be told to stop one. So the engine keeps a flag for
//! each job, which the job's tasks watch.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{ExecutionEngine, QueryStageExecutor};
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use flumen_exec::{ExecutionPlanRef, TaskCounters};
use futures::channel::mpsc::UnboundedSender;
use futures::future::join_all;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::env::WorkerEnv;
use super::failure::FirstFailure;
use super::fetch::PeerConnections;
use super::task::WorkerTask;
use crate::messages::{TaskProgress, WorkerEvent, WorkerMessage};
use crate::process::lock;
use crate::task_settings::TaskSettings;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// How long a job is known to have ended, in case one of its tasks is still on its way here.
const ENDED_JOB_MEMORY: Duration = Duration::from_secs(60);

/// Runs the tasks of one connection to the scheduler.
pub(super) struct TaskEngine {
    env: Arc<WorkerEnv>,
    /// As [`WorkerTask::worker_address`].
    address: Option<String>,
    scheduler: UnboundedSender<WorkerMessage>,
    /// Makes the executor poll at once, to report a task or to ask for one.
    pub(super) poll_now: Arc<Notify>,
    /// By Ballista's job id.
    jobs: Mutex<HashMap<String, HeldJob>>,
}

#[derive(Clone, Default)]
struct HeldJob {
    /// A task subscribes to this flag for as long as it runs, so the channel closes when the job's
    /// last task has stopped.
    has_ended: watch::Sender<bool>,
    peers: Arc<PeerConnections>,
}

impl TaskEngine {
    pub(super) fn new(
        env: Arc<WorkerEnv>,
        address: Option<String>,
        scheduler: UnboundedSender<WorkerMessage>,
    ) -> Self {
        Self {
            env,
            address,
            scheduler,
            poll_now: Arc::default(),
            jobs: Mutex::default(),
        }
    }

    /// Stops a job's tasks, tells the scheduler when they have, and deletes the job's files.
    pub(super) async fn release_job(self: Arc<Self>, job: String) {
        self.stop_tasks(&job).await;
        send(&self.scheduler, WorkerEvent::JobReleased(job.clone()));
        self.delete_files(&job).await;
        sleep(ENDED_JOB_MEMORY).await;
        lock(&self.jobs).remove(&job);
    }

    /// Does the same for every job, once the scheduler is out of reach.
    pub(super) async fn release_all_jobs(&self) {
        self.scheduler.close_channel();
        let jobs: Vec<String> = lock(&self.jobs).keys().cloned().collect();
        let releases = jobs.iter().map(|job| async move {
            self.stop_tasks(job).await;
            self.delete_files(job).await;
        });
        join_all(releases).await;
    }

    fn job(&self, id: &str) -> HeldJob {
        lock(&self.jobs).entry(id.into()).or_default().clone()
    }

    async fn stop_tasks(&self, job: &str) {
        let job = self.job(job);
        job.has_ended.send_replace(true);
        job.has_ended.closed().await;
        job.peers.lock().await.clear();
    }

    async fn delete_files(&self, job: &str) {
        // Whatever cannot be deleted now is deleted with the work folder.
        let _ = tokio::fs::remove_dir_all(Path::new(&self.env.work_dir).join(job)).await;
    }
}

impl ExecutionEngine for TaskEngine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        _task_id: usize,
        _output_partitions: Vec<usize>,
        plan: ExecutionPlanRef,
        _work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let held = self.job(job.as_str());
        let task = WorkerTask {
            env: Arc::clone(&self.env),
            worker_address: self.address.clone(),
            job,
            stage,
            plan,
            settings: TaskSettings::of(config)?.clone(),
            has_job_ended: held.has_ended.subscribe(),
            peers: held.peers,
            first_failure: FirstFailure::default(),
        };
        Ok(Arc::new(AcceptedTask {
            task: Mutex::new(Some(task)),
            scheduler: self.scheduler.clone(),
            poll_now: Arc::clone(&self.poll_now),
        }))
    }
}

/// A task as the executor holds it, from its arrival until its result is ready to be reported.
struct AcceptedTask {
    /// Taken when the task starts.
    task: Mutex<Option<WorkerTask>>,
    scheduler: UnboundedSender<WorkerMessage>,
    poll_now: Arc<Notify>,
}

#[async_trait]
impl QueryStageExecutor for AcceptedTask {
    /// Runs the task, and sends its counters at intervals and once more at its end.
    async fn execute_query_stage(
        &self,
        _: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let Some(task) = lock(&self.task).take() else {
            return internal_err!("a task was started twice");
        };
        // The job is not released before the task's last counters have been sent.
        let _subscription = task.has_job_ended.clone();
        let job = task.job.to_string();
        let attempt = task.settings.attempt;
        let counters = Arc::new(TaskCounters::default());
        // The executor's own threads have a low priority, and stacks too small for a deep plan.
        let runtime = task.env.task_runtime.clone();
        let task_counters = Arc::clone(&counters);
        let mut running = runtime.spawn(async move {
            let config = context.session_config().clone();
            let context = task.env.task_context(config, task_counters);
            task.run(Arc::new(context)).await
        });
        loop {
            let ended = timeout(PROGRESS_INTERVAL, &mut running).await;
            if let Ok(exported) = counters.export() {
                let progress = TaskProgress {
                    job: job.clone(),
                    attempt,
                    counters: exported.into(),
                };
                send(&self.scheduler, WorkerEvent::Progress(progress));
            }
            if let Ok(joined) = ended {
                return joined.map_err(|error| DataFusionError::External(error.into()))?;
            }
        }
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}

/// The executor drops a task once it has queued the result, which would otherwise wait for the next
/// poll of an idle executor.
impl Drop for AcceptedTask {
    fn drop(&mut self) {
        self.poll_now.notify_one();
    }
}

impl fmt::Debug for AcceptedTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AcceptedTask")
    }
}

impl fmt::Display for AcceptedTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

fn send(scheduler: &UnboundedSender<WorkerMessage>, event: WorkerEvent) {
    // If the scheduler has gone, the session finds out from the incoming stream.
    let _ = scheduler.unbounded_send(WorkerMessage { event: Some(event) });
}

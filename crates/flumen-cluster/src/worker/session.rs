//! One connection of a worker to its scheduler: registers, and carries out the commands that come.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::ids::new_instance_id;
use flumen_base::Result;
use futures::channel::mpsc::UnboundedSender;
use futures::future::join_all;
use tokio::sync::watch;
use tokio::time::timeout;

use super::env::WorkerEnv;
use super::task::WorkerTask;
use crate::connection::WORK_METHOD;
use crate::errors::stream_error;
use crate::messages::{
    SchedulerMessage, TaskAssignment, TaskCompletion, TaskProgress, WorkerCommand, WorkerEvent,
    WorkerMessage, WorkerRegistration,
};
use crate::process::SHUTDOWN_GRACE;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// What stays the same from one session of a worker to the next.
pub(super) struct WorkerSessionConfig {
    /// The scheduler's `HOST:PORT`.
    pub(super) scheduler: String,
    /// As [`WorkerRegistration::host`].
    pub(super) host: Option<String>,
    /// The port of the shuffle server.
    pub(super) port: u16,
    pub(super) slots: u32,
    /// Whether the cluster is local. Its errors name no worker, and read as they do when embedded.
    pub(super) is_local: bool,
}

/// The state of one connection. No task or file outlasts it, because the scheduler has other
/// workers redo the work of one that it has lost.
pub(super) struct WorkerSession<'a> {
    env: &'a Arc<WorkerEnv>,
    config: &'a WorkerSessionConfig,
    /// The id under which the worker registers.
    id: String,
    /// The worker's address, once the scheduler has accepted it.
    address: Option<String>,
    /// For each job, a flag that is set when the job has ended. A task subscribes to the flag for
    /// as long as it runs, so the channel closes when the job's last task has stopped.
    jobs: HashMap<String, watch::Sender<bool>>,
}

impl<'a> WorkerSession<'a> {
    pub(super) fn new(env: &'a Arc<WorkerEnv>, config: &'a WorkerSessionConfig) -> Self {
        Self {
            env,
            config,
            id: new_instance_id(),
            address: None,
            jobs: HashMap::new(),
        }
    }

    pub(super) fn has_joined(&self) -> bool {
        self.address.is_some()
    }

    /// Connects and carries out commands. Returns only with the error that ends the connection.
    pub(super) async fn run(&mut self, log: &dyn Fn(&str)) -> Result<Infallible> {
        let scheduler = &self.config.scheduler;
        let identity = &self.env.identity;
        let (sender, mut messages) = identity.open_stream(scheduler, WORK_METHOD).await?;
        let registration = WorkerRegistration {
            id: self.id.clone(),
            host: self.config.host.clone(),
            port: self.config.port.into(),
            slots: self.config.slots,
        };
        send(&sender, WorkerEvent::Register(registration));
        loop {
            let command = match messages.message().await {
                Ok(Some(SchedulerMessage {
                    command: Some(command),
                })) => command,
                Ok(_) => return Err(stream_error(scheduler, None)),
                Err(status) => return Err(stream_error(scheduler, Some(&status))),
            };
            match command {
                WorkerCommand::Registered(address) => {
                    log(&format!("joined {scheduler}, listening on {address}"));
                    self.address = Some(address);
                }
                WorkerCommand::RunTask(assignment) => self.start_task(assignment, sender.clone()),
                WorkerCommand::ReleaseJob(job) => self.start_release(job, sender.clone()),
            }
        }
    }

    /// Stops all the tasks and deletes their files, unless that takes too long.
    pub(super) async fn close(self) {
        let release = |(job, has_ended)| release_job(self.env, job, has_ended);
        let releases = join_all(self.jobs.into_iter().map(release));
        let _ = timeout(SHUTDOWN_GRACE, releases).await;
    }

    fn start_task(&mut self, assignment: TaskAssignment, sender: UnboundedSender<WorkerMessage>) {
        let has_job_ended = self.jobs.entry(assignment.job.clone()).or_default();
        let worker_address = if self.config.is_local {
            None
        } else {
            self.address.clone()
        };
        let task = WorkerTask {
            env: Arc::clone(self.env),
            worker_id: self.id.clone(),
            worker_address,
            has_job_ended: has_job_ended.subscribe(),
            counters: Arc::default(),
        };
        let runtime = &self.env.task_runtime;
        runtime.spawn(run_and_report(task, assignment, sender));
    }

    fn start_release(&mut self, job: String, sender: UnboundedSender<WorkerMessage>) {
        let env = Arc::clone(self.env);
        let has_ended = self.jobs.remove(&job).unwrap_or_default();
        tokio::spawn(async move {
            release_job(&env, job.clone(), has_ended).await;
            send(&sender, WorkerEvent::JobReleased(job));
        });
    }
}

/// Runs a task. Sends its counters at intervals and once more at its end, and then its outcome.
async fn run_and_report(
    task: WorkerTask,
    assignment: TaskAssignment,
    sender: UnboundedSender<WorkerMessage>,
) {
    let attempt = assignment.attempt;
    let counters = Arc::clone(&task.counters);
    let mut running = pin!(task.run(assignment));
    loop {
        let ended = timeout(PROGRESS_INTERVAL, &mut running).await;
        if let Ok(exported) = counters.export() {
            let progress = TaskProgress {
                attempt,
                counters: exported.into(),
            };
            send(&sender, WorkerEvent::Progress(progress));
        }
        if let Ok(outcome) = ended {
            let completion = TaskCompletion { attempt, outcome };
            send(&sender, WorkerEvent::TaskEnded(completion));
            return;
        }
    }
}

/// Stops a job's tasks, waits for them, and then deletes the job's shuffle files.
async fn release_job(env: &WorkerEnv, job: String, has_ended: watch::Sender<bool>) {
    has_ended.send_replace(true);
    has_ended.closed().await;
    // Whatever cannot be deleted now is deleted with the work folder, when the worker exits.
    let _ = tokio::fs::remove_dir_all(Path::new(&env.work_dir).join(job)).await;
}

fn send(sender: &UnboundedSender<WorkerMessage>, event: WorkerEvent) {
    // If the scheduler has gone, the session finds out from the incoming stream.
    let _ = sender.unbounded_send(WorkerMessage { event: Some(event) });
}

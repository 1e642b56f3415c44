//! Serves a worker's stream, by acting as that worker towards Ballista.
//!
//! The handler polls Ballista as an executor would. For each task of an outline that Ballista hands
//! out, it sends the worker the real task, and later reports the worker's result to Ballista.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorStoppedParams, PollWorkParams, ShuffleWritePartition,
    SuccessfulTask, TaskDefinition, TaskStatus, task_status,
};
use ballista_core::serde::scheduler::{
    ExecutorOperatingSystemSpecification, ExecutorSpecification,
};
use flumen_base::Error;
use futures::channel::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio::time::sleep;
use tonic::{Request, Status, Streaming};

use super::active_job::ActiveJob;
use super::outline::{self, PhaseTaskId};
use super::state::{POLL_INTERVAL, SchedulerState};
use crate::connection::format_host;
use crate::errors::{rejection, root_cause};
use crate::messages::{
    JobOutcome, SchedulerMessage, TaskAssignment, TaskAttemptId, TaskCompletion, TaskOutcome,
    WorkerCommand, WorkerEvent, WorkerMessage, WorkerRegistration,
};

pub(super) async fn serve_worker(
    state: Arc<SchedulerState>,
    request: Request<Streaming<WorkerMessage>>,
    sender: UnboundedSender<Result<SchedulerMessage, Status>>,
) {
    let scheduler_ip = request.local_addr().map(|address| address.ip());
    let worker_ip = request.remote_addr().map(|address| address.ip());
    let mut incoming = request.into_inner();
    let Ok(Some(WorkerMessage {
        event: Some(WorkerEvent::Register(registration)),
    })) = incoming.message().await
    else {
        return;
    };
    let host = match shuffle_host(&registration, scheduler_ip, worker_ip) {
        Ok(host) => host,
        Err(error) => {
            let _ = sender.unbounded_send(Err(rejection(&error)));
            return;
        }
    };
    let address = format!("{host}:{}", registration.port);
    let mut worker = ConnectedWorker::new(Arc::clone(&state), registration, host, sender);

    worker.send(WorkerCommand::Registered(address.clone()));
    state.activity.fetch_add(1, Relaxed);
    state.worker_count.fetch_add(1, Relaxed);
    (state.log)(&format!("the worker at {address} has joined"));

    let reason = match worker.serve(&mut incoming).await {
        Ok(()) => "it left".into(),
        Err(status) => root_cause(&status),
    };

    state.worker_count.fetch_sub(1, Relaxed);
    (state.log)(&format!("the worker at {address} has gone"));
    worker.deregister(reason).await;
}

/// The host at which other workers are to fetch this worker's shuffle files. The two IP addresses
/// are the ends of the worker's connection.
fn shuffle_host(
    registration: &WorkerRegistration,
    scheduler_ip: Option<IpAddr>,
    worker_ip: Option<IpAddr>,
) -> Result<String, Error> {
    let Some(host) = &registration.host else {
        let ip = worker_ip.ok_or_else(|| Error::internal("a worker has no address"))?;
        return Ok(format_host(ip));
    };
    let is_loopback = |ip: IpAddr| ip.to_canonical().is_loopback();
    let is_on_other_machine = scheduler_ip != worker_ip && !worker_ip.is_some_and(is_loopback);
    let listens_on_loopback = host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback);
    if is_on_other_machine && listens_on_loopback {
        return Err(Error::mistake(
            "this worker listens on loopback, where workers on other machines cannot reach it",
        )
        .with_hint("give `--listen` an address of this machine"));
    }
    Ok(host.clone())
}

/// What the scheduler knows of a worker, for as long as the worker's stream is open.
struct ConnectedWorker {
    state: Arc<SchedulerState>,
    /// The worker as Ballista knows it.
    executor: ExecutorRegistration,
    /// How many tasks the worker runs at once.
    slots: u32,
    sender: UnboundedSender<Result<SchedulerMessage, Status>>,
    running: HashMap<TaskAttemptId, AssignedTask>,
    /// The results of tasks, which go to Ballista with the next poll.
    unreported: Vec<TaskStatus>,
    /// The jobs of which the worker has tasks or files, by Ballista's job id.
    jobs: HashMap<String, HeldJob>,
}

struct AssignedTask {
    job: Arc<ActiveJob>,
    id: PhaseTaskId,
    /// Ballista's ids for the task, with which to report its result.
    status: TaskStatus,
}

struct HeldJob {
    /// While this subscription lasts, the job's driver waits: see [`ActiveJob::outcome`].
    outcome: watch::Receiver<Option<JobOutcome>>,
    /// Whether the worker has been told to release the job.
    is_releasing: bool,
}

impl ConnectedWorker {
    fn new(
        state: Arc<SchedulerState>,
        registration: WorkerRegistration,
        host: String,
        sender: UnboundedSender<Result<SchedulerMessage, Status>>,
    ) -> Self {
        let specification = ExecutorSpecification::default().with_vcores(registration.slots);
        let executor = ExecutorRegistration {
            id: registration.id,
            host: Some(host),
            port: registration.port,
            grpc_port: registration.port,
            specification: Some(specification.into()),
            os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
            ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
        };
        Self {
            state,
            executor,
            slots: registration.slots,
            sender,
            running: HashMap::new(),
            unreported: Vec::new(),
            jobs: HashMap::new(),
        }
    }

    /// Exchanges messages with the worker until its stream ends.
    async fn serve(&mut self, incoming: &mut Streaming<WorkerMessage>) -> Result<(), Status> {
        let mut wake = self.state.wake_workers.subscribe();
        loop {
            self.poll_ballista().await?;
            self.release_ended_jobs();
            let message = tokio::select! {
                message = incoming.message() => message?,
                _ = wake.changed() => continue,
                () = sleep(POLL_INTERVAL) => continue,
            };
            match message.and_then(|message| message.event) {
                Some(WorkerEvent::TaskEnded(completion)) => self.complete_task(completion),
                Some(WorkerEvent::Progress(progress)) => {
                    if let Some(task) = self.running.get(&TaskAttemptId(progress.attempt)) {
                        task.job.forward_counters(progress.counters);
                    }
                }
                Some(WorkerEvent::JobReleased(job)) => {
                    self.jobs.remove(&job);
                }
                Some(WorkerEvent::Register(_)) | None => return Ok(()),
            }
        }
    }

    /// Tells Ballista that the worker has gone, so that its tasks and blocks are made elsewhere.
    async fn deregister(self, reason: String) {
        for task in self.running.values() {
            task.job.record_lost_worker(task.id);
        }
        let stopped = Request::new(ExecutorStoppedParams {
            executor_id: self.executor.id.clone(),
            reason,
        });
        // If this fails, the worker's jobs stall, and their drivers submit them again.
        let _ = self.state.ballista.executor_stopped(stopped).await;
    }

    /// Reports the tasks that have ended, and assigns new ones to the free slots.
    async fn poll_ballista(&mut self) -> Result<(), Status> {
        let poll = PollWorkParams {
            metadata: Some(self.executor.clone()),
            num_free_vcores: self.slots.saturating_sub(self.running.len() as u32),
            task_status: std::mem::take(&mut self.unreported),
        };
        let response = self.state.ballista.poll_work(Request::new(poll)).await?;
        for task in response.into_inner().tasks {
            let job = self.state.jobs.lock().await.get(&task.job_id).cloned();
            let Some(job) = job else {
                // The job was cancelled while Ballista was still planning it, which has no effect.
                let _ = self.state.ballista.cancel_job(task.job_id.into()).await;
                continue;
            };
            if !job.has_ended()
                && let Err(why) = self.assign_task(&job, task)
            {
                job.end(JobOutcome::Retryable(why.to_string()));
            }
        }
        if !self.running.is_empty() {
            self.state.activity.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    fn release_ended_jobs(&mut self) {
        let mut ended = Vec::new();
        for (id, job) in &mut self.jobs {
            if !job.is_releasing && job.outcome.borrow().is_some() {
                job.is_releasing = true;
                ended.push(id.clone());
            }
        }
        for id in ended {
            self.send(WorkerCommand::ReleaseJob(id));
        }
    }

    /// Sends the worker the real task for which Ballista's `definition` stands.
    fn assign_task(
        &mut self,
        job: &Arc<ActiveJob>,
        definition: TaskDefinition,
    ) -> ballista_core::error::Result<()> {
        let outline_task = outline::read_task(&definition.plan, &job.context)?;
        let id = outline_task.id;
        let serial = self.state.next_attempt.fetch_add(1, Relaxed);
        let attempt = TaskAttemptId::new(serial, id.partition);
        self.send(WorkerCommand::RunTask(TaskAssignment {
            attempt: attempt.0,
            job: definition.job_id.clone(),
            stage: definition.stage_id,
            partition: id.partition,
            task: job.request.phase(id.phase).tasks[id.partition as usize].clone(),
            options: job.request.options.clone(),
            inputs: job.input_blocks(outline_task)?,
        }));

        let held = self.jobs.entry(definition.job_id.clone());
        held.or_insert_with(|| HeldJob {
            outcome: job.outcome.subscribe(),
            is_releasing: false,
        });
        let status = TaskStatus {
            job_id: definition.job_id,
            stage_id: definition.stage_id,
            stage_attempt_num: definition.stage_attempt_num,
            task_id: definition.task_id,
            ..TaskStatus::default()
        };
        let job = Arc::clone(job);
        let task = AssignedTask { job, id, status };
        self.running.insert(attempt, task);
        Ok(())
    }

    fn complete_task(&mut self, completion: TaskCompletion) {
        let attempt = TaskAttemptId(completion.attempt);
        let Some(task) = self.running.remove(&attempt) else {
            return;
        };
        let status = match completion.outcome {
            // The job had ended already.
            None => return,
            // The error goes straight to the driver, since Ballista would keep only its text.
            Some(TaskOutcome::Failed(error)) => {
                task.job.end(JobOutcome::Failed(error));
                return;
            }
            Some(TaskOutcome::FetchFailed(failure)) => task_status::Status::Failed(failure),
            Some(TaskOutcome::Succeeded(output)) => {
                let mut partitions = output.partitions;
                if let Some(count) = task.job.request.phase(task.id.phase).hash_partitions {
                    add_empty_partitions(&mut partitions, count, attempt);
                }
                task_status::Status::Successful(SuccessfulTask {
                    executor_id: self.executor.id.clone(),
                    partitions,
                    ..SuccessfulTask::default()
                })
            }
        };
        self.unreported.push(TaskStatus {
            status: Some(status),
            ..task.status
        });
    }

    fn send(&self, command: WorkerCommand) {
        // If the worker has gone, the handler finds out from the incoming stream.
        let _ = self.sender.unbounded_send(Ok(SchedulerMessage {
            command: Some(command),
        }));
    }
}

/// Adds entries for those of the `count` hash partitions that got no rows, which Ballista's writer
/// leaves out. A reader can then tell an empty block from a missing one.
fn add_empty_partitions(
    partitions: &mut Vec<ShuffleWritePartition>,
    count: u32,
    attempt: TaskAttemptId,
) {
    let written: HashSet<u64> = partitions
        .iter()
        .map(|partition| partition.partition_id)
        .collect();
    for partition_id in 0..u64::from(count) {
        if !written.contains(&partition_id) {
            partitions.push(ShuffleWritePartition {
                partition_id,
                file_id: Some(attempt.0),
                ..ShuffleWritePartition::default()
            });
        }
    }
}

//! A worker, for as long as its stream is open. Its session asks Ballista for tasks on its behalf.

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
use flumen_graph::Error;
use tokio::sync::watch;
use tokio::time::sleep;
use tonic::{Request, Status, Streaming};

use super::job::{Live, ticket};
use super::{Replies, State, TICK, outline};
use crate::link;
use crate::messages::{
    Assignment, Bulletin, Counted, Directive, Ended, Greeting, News, Order, Outcome, Verdict,
};

struct Session {
    state: Arc<State>,
    worker: ExecutorRegistration,
    slots: u32,
    replies: Replies<Directive>,
    running: HashMap<u64, Running>,
    /// What Ballista has yet to hear.
    statuses: Vec<TaskStatus>,
    /// The jobs of which the worker has tasks or files.
    held: HashMap<String, watch::Receiver<Option<Verdict>>>,
    /// Those of them that it has been told to forget.
    forgetting: HashSet<String>,
}

struct Running {
    job: Arc<Live>,
    phase: usize,
    partition: u32,
    status: TaskStatus,
}

/// Serves a worker.
pub(super) async fn employ(
    state: Arc<State>,
    call: Request<Streaming<Bulletin>>,
    replies: Replies<Directive>,
) {
    let [here, there] =
        [call.local_addr(), call.remote_addr()].map(|address| address.map(|address| address.ip()));
    let mut bulletins = call.into_inner();
    let Ok(Some(Bulletin {
        news: Some(News::Joined(greeting)),
    })) = bulletins.message().await
    else {
        return;
    };
    let host = match host_of(&greeting, here, there) {
        Ok(host) => host,
        Err(error) => return drop(replies.unbounded_send(Err(link::refusal(&error)))),
    };
    let Greeting {
        id, port, slots, ..
    } = greeting;
    let address = format!("{host}:{port}");
    let worker = ExecutorRegistration {
        id: id.clone(),
        host: Some(host),
        port,
        grpc_port: port,
        specification: Some(ExecutorSpecification::default().with_vcores(slots).into()),
        os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
        ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
    };
    let (running, statuses, held, forgetting) = Default::default();
    let mut session = Session {
        state: Arc::clone(&state),
        worker,
        slots,
        replies,
        running,
        statuses,
        held,
        forgetting,
    };
    session.order(Order::Welcome(address.clone()));
    state.pulse.fetch_add(1, Relaxed);
    state.workers.fetch_add(1, Relaxed);
    (state.say)(&format!("the worker at {address} has joined"));

    let reason = session
        .converse(&mut bulletins)
        .await
        .err()
        .map_or("it left".into(), |why| link::root_cause(&why));
    state.workers.fetch_sub(1, Relaxed);
    (state.say)(&format!("the worker at {address} has gone"));
    session
        .running
        .values()
        .for_each(|task| task.job.lost_worker_at(task.phase, task.partition));
    // Should Ballista not take this in, its jobs stall, and are submitted again.
    let _ = state
        .ballista
        .executor_stopped(Request::new(ExecutorStoppedParams {
            executor_id: id,
            reason,
        }))
        .await;
}

/// Where other workers will call this one, which has called from `there` to `here`.
fn host_of(
    greeting: &Greeting,
    here: Option<IpAddr>,
    there: Option<IpAddr>,
) -> Result<String, Error> {
    let is_loopback = |ip: IpAddr| ip.to_canonical().is_loopback();
    let is_remote = here != there && !there.is_some_and(is_loopback);
    match &greeting.host {
        Some(host) if is_remote && host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback) => {
            Err(Error::mistake(
                "this worker listens on loopback, where workers on other machines cannot reach it",
            )
            .with_hint("give `--listen` an address of this machine"))
        }
        Some(host) => Ok(host.clone()),
        None => there
            .map(link::host)
            .ok_or_else(|| Error::internal("a worker has no address")),
    }
}

impl Session {
    async fn converse(&mut self, bulletins: &mut Streaming<Bulletin>) -> Result<(), Status> {
        let mut bell = self.state.bell.subscribe();
        loop {
            self.give_orders().await?;
            tokio::select! {
                bulletin = bulletins.message() => match bulletin?.and_then(|bulletin| bulletin.news) {
                    Some(News::Ended(ended)) => self.take_note(ended),
                    Some(News::Counted(Counted { ticket, laps })) => {
                        self.running.get(&ticket).into_iter().for_each(|task| task.job.relay(laps.clone()));
                    }
                    Some(News::Forgot(job)) => {
                        self.forgetting.remove(&job);
                        self.held.remove(&job);
                    }
                    Some(News::Joined(_)) | None => return Ok(()),
                },
                _ = bell.changed() => {}
                () = sleep(TICK) => {}
            }
        }
    }

    async fn give_orders(&mut self) -> Result<(), Status> {
        let poll = PollWorkParams {
            metadata: Some(self.worker.clone()),
            num_free_vcores: self.slots.saturating_sub(self.running.len() as u32),
            task_status: std::mem::take(&mut self.statuses),
        };
        for task in self
            .state
            .ballista
            .poll_work(Request::new(poll))
            .await?
            .into_inner()
            .tasks
        {
            let job = self.state.jobs.lock().await.get(&task.job_id).cloned();
            match job {
                Some(job) if job.verdict.borrow().is_some() => {}
                Some(job) => self
                    .assign(&job, task)
                    .unwrap_or_else(|why| job.decide(Verdict::Derailed(why.to_string()))),
                // It was cancelled while Ballista was still planning it, when cancelling has no effect.
                None => drop(self.state.ballista.cancel_job(task.job_id.into()).await),
            }
        }
        if !self.running.is_empty() {
            self.state.pulse.fetch_add(1, Relaxed);
        }
        for (job, verdict) in &self.held {
            if verdict.borrow().is_some() && self.forgetting.insert(job.clone()) {
                self.order(Order::Forget(job.clone()));
            }
        }
        Ok(())
    }

    fn assign(
        &mut self,
        job: &Arc<Live>,
        task: TaskDefinition,
    ) -> ballista_core::error::Result<()> {
        let slice = outline::slice(&task.plan, &job.context)?;
        let (phase, partition) = (slice.phase, slice.partition);
        let ticket = ticket(self.state.tasks_started.fetch_add(1, Relaxed), partition);
        self.order(Order::Run(Assignment {
            ticket,
            job: task.job_id.clone(),
            stage: task.stage_id,
            partition,
            task: job.job.phases[phase].tasks[partition as usize].clone(),
            options: job.job.options.clone(),
            inputs: job.pieces(slice)?,
        }));
        self.held
            .insert(task.job_id.clone(), job.verdict.subscribe());
        let TaskDefinition {
            job_id,
            stage_id,
            stage_attempt_num,
            task_id,
            ..
        } = task;
        let status = TaskStatus {
            job_id,
            stage_id,
            stage_attempt_num,
            task_id,
            ..TaskStatus::default()
        };
        self.running.insert(
            ticket,
            Running {
                job: Arc::clone(job),
                phase,
                partition,
                status,
            },
        );
        Ok(())
    }

    fn take_note(&mut self, Ended { ticket, outcome }: Ended) {
        let (
            Some(Running {
                job, phase, status, ..
            }),
            Some(outcome),
        ) = (self.running.remove(&ticket), outcome)
        else {
            return;
        };
        let ended = match outcome {
            // Ballista would keep only the text of the error.
            Outcome::Failed(error) => return job.decide(Verdict::Failed(error)),
            Outcome::Starved(failure) => task_status::Status::Failed(failure),
            Outcome::Staged(staged) => task_status::Status::Successful(SuccessfulTask {
                executor_id: self.worker.id.clone(),
                partitions: with_empty(staged.partitions, job.job.phases[phase].fan_out, ticket),
                ..SuccessfulTask::default()
            }),
        };
        self.statuses.push(TaskStatus {
            status: Some(ended),
            ..status
        });
    }

    fn order(&self, order: Order) {
        // If the worker has gone, its own stream says so.
        let _ = self
            .replies
            .unbounded_send(Ok(Directive { order: Some(order) }));
    }
}

/// Lists the partitions that got no rows too, so that an empty piece can be told from a missing one.
fn with_empty(
    mut partitions: Vec<ShuffleWritePartition>,
    fan_out: Option<u32>,
    ticket: u64,
) -> Vec<ShuffleWritePartition> {
    let filled: HashSet<u64> = partitions
        .iter()
        .map(|partition| partition.partition_id)
        .collect();
    let empty = (0..fan_out.map_or(0, u64::from)).filter(|partition| !filled.contains(partition));
    let piece = ShuffleWritePartition {
        file_id: Some(ticket),
        ..ShuffleWritePartition::default()
    };
    partitions.extend(empty.map(|partition_id| ShuffleWritePartition {
        partition_id,
        ..piece
    }));
    partitions
}

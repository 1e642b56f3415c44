//! A job, for as long as its driver waits for it.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use ballista_core::JobId;
use ballista_core::serde::protobuf::{JobStatus, job_status};
use ballista_core::serde::scheduler::PartitionLocation;
use bytes::Bytes;
use datafusion::execution::TaskContext;
use flumen_graph::Error;
use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, timeout};
use tonic::{Request, Streaming};

use super::outline::{self, Slice};
use super::{Replies, State, TICK};
use crate::link::WINDING_DOWN;
use crate::messages::{Answer, Job, Pieces, Verdict, rows_in};

/// How long a job waits for a worker to join. Ticks, unlike a clock, stand still while the process is suspended.
const TICKS_WITHOUT_WORKERS: u32 = 150;
/// How long workers may all be idle before an unfinished job is taken to be stuck.
const TICKS_WITHOUT_TASKS: u32 = 50;
/// How many workers one task may take down.
const MAX_CASUALTIES: u32 = 4;

pub(super) struct Live {
    pub(super) job: Job,
    pub(super) context: Arc<TaskContext>,
    /// A worker's session subscribes for as long as the worker has tasks or files of the job.
    pub(super) verdict: watch::Sender<Option<Verdict>>,
    driver: Replies<Answer>,
    /// By phase and partition, the workers that were lost while they ran it.
    casualties: Mutex<HashMap<(usize, u32), u32>>,
}

/// Serves a driver.
pub(super) async fn attend(
    state: Arc<State>,
    call: Request<Streaming<Job>>,
    replies: Replies<Answer>,
) {
    let mut driver = call.into_inner();
    let Ok(Some(job)) = driver.message().await else {
        return;
    };
    let verdict = run(&state, job, &mut driver, replies.clone())
        .await
        .unwrap_or_else(|error| Verdict::failed(&Error::internal(error)));
    // A driver that has gone needs no answer.
    let _ = replies.unbounded_send(Ok(Answer {
        verdict: Some(verdict),
        laps: None,
    }));
}

async fn run(
    state: &State,
    job: Job,
    driver: &mut Streaming<Job>,
    replies: Replies<Answer>,
) -> ballista_core::error::Result<Verdict> {
    let (outline, session) = (outline::draw(&job)?, Arc::new(outline::session()));
    let (verdict, mut decided) = watch::channel(None);
    let live = Arc::new(Live {
        job,
        context: session.task_ctx(),
        verdict,
        driver: replies,
        casualties: Mutex::default(),
    });
    let (subscriber, changes) = mpsc::channel(16);
    // Locked, so that no task of the job is handed out before the job is known.
    let mut jobs = state.jobs.lock().await;
    let id = state
        .ballista
        .submit_physical_plan("flumen", session, outline, Some(subscriber))
        .await?;
    jobs.insert(id.to_string(), Arc::clone(&live));
    drop(jobs);

    tokio::select! {
        verdict = follow(state, &id, changes) => live.decide(verdict),
        _ = driver.message() => live.decide(Verdict::Cancelled(())),
        _ = decided.changed() => {}
    }
    let verdict = decided.borrow().clone().unwrap_or(Verdict::Cancelled(()));
    drop(decided);
    state.jobs.lock().await.remove(id.as_str());
    if !matches!(verdict, Verdict::Done(())) {
        state.ballista.cancel_job(id).await?;
    }
    state.bell.send_replace(());
    let _ = timeout(WINDING_DOWN, live.verdict.closed()).await;
    Ok(verdict)
}

/// Waits until Ballista has ended the job, or never will.
async fn follow(state: &State, id: &JobId, mut changes: mpsc::Receiver<JobStatus>) -> Verdict {
    let (mut ticks, mut pulse, mut idle) = (interval(TICK), 0, 0);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let status = tokio::select! {
            Some(status) = changes.recv() => Some(status),
            _ = ticks.tick() => {
                let last = std::mem::replace(&mut pulse, state.pulse.load(Relaxed));
                idle = if last == pulse { idle + 1 } else { 0 };
                state.ballista.state.task_manager.get_job_status(id).await.ok().flatten()
            }
        };
        match (
            status.and_then(|status| status.status),
            state.workers.load(Relaxed),
        ) {
            (Some(job_status::Status::Successful(_)), _) => return Verdict::Done(()),
            (Some(job_status::Status::Failed(failed)), _) => {
                return Verdict::Derailed(failed.error.trim().into());
            }
            (_, 0) if idle > TICKS_WITHOUT_WORKERS => return Verdict::NoWorkers(()),
            (Some(job_status::Status::Running(_)), 1..) if idle > TICKS_WITHOUT_TASKS => {
                return Verdict::Derailed("no task is left to run".into());
            }
            _ => {}
        }
    }
}

impl Live {
    /// The first verdict stands.
    pub(super) fn decide(&self, verdict: Verdict) {
        self.verdict
            .send_if_modified(|decided| decided.is_none() && decided.replace(verdict).is_none());
    }

    /// Passes on what a task has counted.
    pub(super) fn relay(&self, laps: Bytes) {
        let _ = self.driver.unbounded_send(Ok(Answer {
            laps: Some(laps),
            verdict: None,
        }));
    }

    pub(super) fn lost_worker_at(&self, phase: usize, partition: u32) {
        let mut casualties = self
            .casualties
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let count = casualties.entry((phase, partition)).or_default();
        *count += 1;
        if *count == MAX_CASUALTIES {
            let error = Error::io(format!(
                "{count} workers in a row died while they ran the same task"
            ))
            .with_hint("an operation may be crashing, or the workers may need a lower `--memory`");
            self.decide(Verdict::failed(&error));
        }
    }

    /// The pieces that a task reads: exactly one from each task of each phase that feeds it.
    ///
    /// When a loss makes Ballista run a whole stage again, it still lists the pieces from before the loss as well.
    pub(super) fn pieces(&self, slice: Slice) -> ballista_core::error::Result<Vec<Pieces>> {
        let inputs = self.job.phases[slice.phase].inputs.iter().zip(slice.inputs);
        let pieces = inputs.map(|(input, listed)| {
            let by_producer = |piece: PartitionLocation| (piece.file_id.map(partition_of), piece);
            let latest: BTreeMap<_, _> = listed.into_iter().map(by_producer).collect();
            let source = &self.job.phases[input.phase as usize];
            let feeds = source.fan_out.is_none_or(|count| {
                (input.first_task..input.first_task + count).contains(&slice.partition)
            });
            if latest.len() != if feeds { source.tasks.len() } else { 0 } {
                return Err(format!(
                    "{} of {} tasks have staged their rows",
                    latest.len(),
                    source.tasks.len()
                )
                .into());
            }
            let mut locations = latest
                .into_values()
                .map(TryInto::try_into)
                .collect::<Result<Vec<_>, _>>()?;
            locations.retain(|piece| rows_in(piece) > 0);
            Ok(Pieces { locations })
        });
        pieces.collect()
    }
}

/// Names one run of a task. Ballista's own numbers start anew when a stage does, and do not tell the partition.
pub(super) fn ticket(serial: u32, partition: u32) -> u64 {
    u64::from(serial) << 32 | u64::from(partition)
}

fn partition_of(ticket: u64) -> u32 {
    ticket as u32
}

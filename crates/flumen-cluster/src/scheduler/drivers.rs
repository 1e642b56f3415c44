//! Serves a driver's stream: submits its job to Ballista, and follows the job to its end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ballista_core::JobId;
use ballista_core::serde::protobuf::{JobStatus, job_status};
use flumen_base::Error;
use futures::channel::mpsc::UnboundedSender;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tonic::{Request, Status, Streaming};

use super::active_job::ActiveJob;
use super::outline;
use super::state::{POLL_INTERVAL, SchedulerState};
use crate::messages::{JobOutcome, JobRequest, JobUpdate};
use crate::process::SHUTDOWN_GRACE;

// These waits are counted in polls, not measured by a clock, so that they stand still while the
// process is suspended.

/// How long a job waits for a worker to join.
const MAX_POLLS_WITHOUT_WORKERS: u32 = 150;
/// How long all the workers may be idle before an unfinished job is taken to be stuck.
const MAX_POLLS_WITHOUT_TASKS: u32 = 50;

pub(super) async fn serve_driver(
    state: Arc<SchedulerState>,
    request: Request<Streaming<JobRequest>>,
    sender: UnboundedSender<Result<JobUpdate, Status>>,
) {
    let mut incoming = request.into_inner();
    let Ok(Some(job)) = incoming.message().await else {
        return;
    };
    let outcome = run_job(&state, job, &mut incoming, sender.clone())
        .await
        .unwrap_or_else(|error| JobOutcome::failed(&Error::internal(error)));
    // A driver that has gone needs no answer.
    let _ = sender.unbounded_send(Ok(JobUpdate {
        outcome: Some(outcome),
        counters: None,
    }));
}

/// Runs a job, and returns once it has ended and the workers have released it.
async fn run_job(
    state: &SchedulerState,
    request: JobRequest,
    incoming: &mut Streaming<JobRequest>,
    sender: UnboundedSender<Result<JobUpdate, Status>>,
) -> ballista_core::error::Result<JobOutcome> {
    let outline = outline::build(&request)?;
    let session = Arc::new(outline::session());
    let job = Arc::new(ActiveJob::new(request, session.task_ctx(), sender));
    let mut job_outcome = job.outcome.subscribe();
    let (status_sender, statuses) = mpsc::channel(16);

    // The lock is held across the submission, so that no task is assigned before its job is known.
    let mut jobs = state.jobs.lock().await;
    let id = state
        .ballista
        .submit_physical_plan("flumen", session, outline, Some(status_sender))
        .await?;
    jobs.insert(id.to_string(), Arc::clone(&job));
    drop(jobs);

    tokio::select! {
        outcome = wait_for_ballista(state, &id, statuses) => job.end(outcome),
        // The driver sends nothing more, so this means that it has closed its stream.
        _ = incoming.message() => job.end(JobOutcome::Cancelled(())),
        // A worker's handler has ended the job, as when a task has failed.
        _ = job_outcome.changed() => {}
    }
    let outcome = job_outcome.borrow().clone();
    let outcome = outcome.unwrap_or(JobOutcome::Cancelled(()));
    // From here on, the only subscribers are the workers that have yet to release the job.
    drop(job_outcome);

    state.jobs.lock().await.remove(id.as_str());
    if !matches!(outcome, JobOutcome::Succeeded(())) {
        state.ballista.cancel_job(id).await?;
    }
    state.wake_workers.send_replace(());
    let _ = timeout(SHUTDOWN_GRACE, job.outcome.closed()).await;
    Ok(outcome)
}

/// Waits until Ballista has ended the job, or until it is clear that Ballista never will.
async fn wait_for_ballista(
    state: &SchedulerState,
    id: &JobId,
    mut statuses: mpsc::Receiver<JobStatus>,
) -> JobOutcome {
    let mut polls = interval(POLL_INTERVAL);
    polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last_activity = 0;
    let mut idle_polls = 0;
    loop {
        let status = tokio::select! {
            Some(status) = statuses.recv() => Some(status),
            _ = polls.tick() => {
                let activity = state.activity.load(Relaxed);
                idle_polls = if activity == last_activity { idle_polls + 1 } else { 0 };
                last_activity = activity;
                state.ballista.state.task_manager.get_job_status(id).await.ok().flatten()
            }
        };
        let has_workers = state.worker_count.load(Relaxed) > 0;
        match status.and_then(|status| status.status) {
            Some(job_status::Status::Successful(_)) => return JobOutcome::Succeeded(()),
            // A task's own error never reaches Ballista, so this is a failure of the cluster.
            Some(job_status::Status::Failed(failed)) => {
                return JobOutcome::Retryable(failed.error.trim().into());
            }
            _ if !has_workers && idle_polls > MAX_POLLS_WITHOUT_WORKERS => {
                return JobOutcome::NoWorkers(());
            }
            Some(job_status::Status::Running(_))
                if has_workers && idle_polls > MAX_POLLS_WITHOUT_TASKS =>
            {
                return JobOutcome::Retryable("no task is left to run".into());
            }
            _ => {}
        }
    }
}

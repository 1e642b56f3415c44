//! Serves a driver's stream: submits its job to Ballista, and follows the job to its end.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::JobId;
use ballista_core::extension::SessionConfigHelperExt;
use ballista_core::serde::protobuf::{JobStatus, job_status};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion_proto::bytes::physical_plan_from_bytes_with_extension_codec;
use flumen_base::Error;
use futures::channel::mpsc::UnboundedSender;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tonic::{Request, Status, Streaming};

use super::active_job::ActiveJob;
use super::state::SchedulerState;
use crate::errors::find_task_error;
use crate::messages::{JobOutcome, JobRequest, JobUpdate};
use crate::process::SHUTDOWN_GRACE;
use crate::task_settings::TaskSettings;

/// How often Ballista is asked for a job's status, in case it has not announced a change.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a job waits while no task runs anywhere. The wait is counted in polls, not measured by a
/// clock, so that it stands still while the process is suspended.
const MAX_IDLE_POLLS: u32 = 150;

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
    let config = TaskSettings::default_config().update_from_key_value_pair(&request.options);
    let session = SessionStateBuilder::new().with_config(config).build();
    let session = Arc::new(SessionContext::new_with_state(session));
    let codec = state.ballista.state.codec.physical_extension_codec();
    let plan =
        physical_plan_from_bytes_with_extension_codec(&request.plan, &session.task_ctx(), codec)?;
    let (status_sender, statuses) = mpsc::channel(16);
    let id = state
        .ballista
        .submit_physical_plan("flumen", session, plan, Some(status_sender))
        .await?;
    let job = Arc::new(ActiveJob::new(sender));
    state.registry.add_job(&id, Arc::clone(&job));

    let outcome = tokio::select! {
        outcome = wait_for_ballista(state, &id, statuses) => outcome,
        // The driver sends nothing more, so this means that it has closed its stream.
        _ = incoming.message() => JobOutcome::Cancelled(()),
        outcome = job.wait_for_end() => outcome,
    };
    let outcome = job.end(outcome);
    state.registry.release_job(&id, &job);
    let _ = timeout(SHUTDOWN_GRACE, job.wait_for_release()).await;
    state.registry.remove_job(&id);
    if !matches!(outcome, JobOutcome::Succeeded(())) {
        cancel(state, id).await?;
    }
    Ok(outcome)
}

/// Cancels a job, once Ballista has planned it. Until then, cancelling it would have no effect.
async fn cancel(state: &SchedulerState, id: JobId) -> ballista_core::error::Result<()> {
    loop {
        match job_status(state, &id).await {
            None | Some(job_status::Status::Queued(_)) => sleep(POLL_INTERVAL).await,
            Some(job_status::Status::Running(_)) => return state.ballista.cancel_job(id).await,
            Some(_) => return Ok(()),
        }
    }
}

async fn job_status(state: &SchedulerState, id: &JobId) -> Option<job_status::Status> {
    let status = state.ballista.state.task_manager.get_job_status(id).await;
    status.ok()??.status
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
            Some(status) = statuses.recv() => status.status,
            _ = polls.tick() => {
                let activity = state.registry.activity();
                idle_polls = if activity == last_activity { idle_polls + 1 } else { 0 };
                last_activity = activity;
                job_status(state, id).await
            }
        };
        match status {
            Some(job_status::Status::Successful(_)) => return JobOutcome::Succeeded(()),
            Some(job_status::Status::Failed(failed)) => {
                return match find_task_error(&failed.error) {
                    Some(error) => JobOutcome::failed(&error),
                    None => JobOutcome::Retryable(failed.error.trim().into()),
                };
            }
            _ if idle_polls <= MAX_IDLE_POLLS => {}
            _ if state.registry.task_slots() == 0 => return JobOutcome::NoWorkers(()),
            Some(job_status::Status::Running(_)) => {
                return JobOutcome::Retryable("no task is left to run".into());
            }
            _ => {}
        }
    }
}

//! Submits a job to a scheduler and waits for its end, with retries if the cluster falters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use flumen_base::{Error, ErrorKind, Result};
use flumen_exec::{Interrupt, TaskCounters};
use tokio::time::{sleep, timeout};
use tonic::{Status, Streaming};

use crate::connection::{NodeIdentity, RUN_METHOD, SchedulerStream};
use crate::errors::stream_error;
use crate::messages::{JobOutcome, JobRequest, JobUpdate};
use crate::process::SHUTDOWN_GRACE;

/// How long a driver keeps trying to connect, which gives a scheduler time to restart.
pub(super) const RECONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(200);
const MAX_SUBMISSIONS: usize = 3;

/// Why a job did not succeed.
pub(super) enum SubmitError {
    /// The job itself failed or was cancelled, which says nothing about the next job.
    Job(Error),
    /// The cluster is unreachable or broken, so the next job would fail too.
    Cluster(Error),
}

/// A driver's client of one scheduler. Each submission opens a connection of its own.
#[derive(Clone)]
pub(super) struct SchedulerClient {
    /// The scheduler's `HOST:PORT`.
    pub(super) address: String,
    pub(super) identity: NodeIdentity,
}

impl SchedulerClient {
    /// Runs a job to its end, and adds what its tasks count to `counters` on the way.
    ///
    /// If the scheduler is lost or cannot finish the job, the whole job is submitted again. That is
    /// safe, because running a task twice is harmless.
    pub(super) async fn run_job(
        self,
        job: JobRequest,
        counters: Arc<TaskCounters>,
        cancel: Interrupt,
    ) -> Result<(), SubmitError> {
        let mut submissions = 0;
        loop {
            let retryable = match self.submit(&job, &counters, &cancel).await? {
                Ok(Some(JobOutcome::Succeeded(()))) => return Ok(()),
                Ok(Some(JobOutcome::Failed(json))) => {
                    return Err(match serde_json::from_str(&json) {
                        Ok(error) => SubmitError::Job(error),
                        Err(error) => SubmitError::Cluster(Error::internal(error)),
                    });
                }
                Ok(Some(JobOutcome::NoWorkers(()))) => {
                    return Err(SubmitError::Cluster(self.no_workers_error()));
                }
                Ok(Some(JobOutcome::Retryable(why))) => unfinished_error(&why),
                Ok(Some(JobOutcome::Cancelled(())) | None) => stream_error(&self.address, None),
                Err(status) => stream_error(&self.address, Some(&status)),
            };
            submissions += 1;
            if submissions == MAX_SUBMISSIONS {
                return Err(SubmitError::Cluster(retryable));
            }
        }
    }

    /// Submits a job once, and returns what [`receive_outcome`] does. Fails if the scheduler cannot
    /// be reached, or the job is cancelled.
    async fn submit(
        &self,
        job: &JobRequest,
        counters: &TaskCounters,
        cancel: &Interrupt,
    ) -> Result<Result<Option<JobOutcome>, Status>, SubmitError> {
        let stream = tokio::select! {
            connected = self.connect() => connected.map_err(SubmitError::Cluster)?,
            cancelled = cancel.wait() => return Err(SubmitError::Job(cancelled)),
        };
        let sender = stream.sender;
        let mut updates = stream.incoming;
        // If the stream has broken, that shows when the updates are read.
        let _ = sender.unbounded_send(job.clone());
        tokio::select! {
            outcome = receive_outcome(&mut updates, counters) => Ok(outcome),
            cancelled = cancel.wait() => {
                // Closing the stream cancels the job. The outcome comes when its tasks have ended.
                drop(sender);
                let _ = timeout(SHUTDOWN_GRACE, receive_outcome(&mut updates, counters)).await;
                Err(SubmitError::Job(cancelled))
            }
        }
    }

    async fn connect(&self) -> Result<SchedulerStream<JobRequest, JobUpdate>> {
        let start = Instant::now();
        loop {
            match self.identity.open_stream(&self.address, RUN_METHOD).await {
                Err(error)
                    if error.kind() == ErrorKind::Io && start.elapsed() < RECONNECT_TIMEOUT =>
                {
                    sleep(RECONNECT_INTERVAL).await;
                }
                connected => return connected,
            }
        }
    }

    fn no_workers_error(&self) -> Error {
        let address = &self.address;
        Error::io(format!("the scheduler at {address} has no workers"))
            .with_hint(format!("start one with `flumen worker {address}`"))
    }
}

fn unfinished_error(why: &str) -> Error {
    Error::io(format!("the cluster cannot finish the job: {why}"))
        .with_hint("workers must reach each other at their `--listen` or `--advertise` addresses")
}

/// Imports the tasks' counters until the outcome arrives. Returns `None` if the stream ends first.
async fn receive_outcome(
    updates: &mut Streaming<JobUpdate>,
    counters: &TaskCounters,
) -> Result<Option<JobOutcome>, Status> {
    while let Some(update) = updates.message().await? {
        let Some(exported) = update.counters else {
            return Ok(update.outcome);
        };
        counters
            .import(&exported)
            .map_err(|error| Status::internal(error.message()))?;
    }
    Ok(None)
}

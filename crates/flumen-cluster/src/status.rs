//! What a standing cluster is doing, as `flumen cluster status` shows it.

use std::fmt;

use flumen_base::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::connection::{NodeIdentity, STATUS_METHOD, check_scheduler_address};
use crate::credentials::Credentials;
use crate::errors::stream_error;
use crate::process::new_runtime;

/// The workers of a standing cluster, and the jobs that are running on it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// The workers, by address.
    pub workers: Vec<WorkerSummary>,
    /// The jobs, the oldest first.
    pub jobs: Vec<JobSummary>,
}

/// A worker in a [`ClusterStatus`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerSummary {
    /// The `HOST:PORT` at which other workers fetch its rows.
    pub address: String,
    /// How many tasks it runs at once.
    pub slots: usize,
    /// How many it is running now.
    pub running_tasks: usize,
}

/// A job in a [`ClusterStatus`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobSummary {
    /// The scheduler's id for the job.
    pub id: String,
    /// How long the job has been running.
    pub seconds: u64,
    /// Its stages, each after those that it reads.
    pub stages: Vec<StageSummary>,
}

/// A stage of a [`JobSummary`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageSummary {
    /// The stage's number in its job, from 1.
    pub id: usize,
    /// The kinds of its main operators, upstream first.
    pub operators: Vec<String>,
    /// How many partitions it has.
    pub partitions: usize,
    /// How many of them are running.
    pub running: usize,
    /// How many of them are done.
    pub done: usize,
    /// How many tasks did those. One task does several partitions if they are small.
    pub finished_tasks: usize,
}

impl ClusterStatus {
    /// Asks the scheduler at `HOST:PORT`. This blocks, so do not call it from async code.
    pub fn fetch(scheduler: &str, credentials: Credentials) -> Result<Self> {
        check_scheduler_address(scheduler)?;
        let identity = NodeIdentity::standing(credentials)?;
        new_runtime("flumen-status", 1)?.block_on(async {
            let opened = identity.open_stream::<(), String>(scheduler, STATUS_METHOD);
            let mut stream = opened.await?;
            match stream.incoming.message().await {
                Ok(Some(json)) => serde_json::from_str(&json).map_err(Error::internal),
                Ok(None) => Err(stream_error(scheduler, None)),
                Err(status) => Err(stream_error(scheduler, Some(&status))),
            }
        })
    }
}

impl fmt::Display for ClusterStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.workers.is_empty() {
            writeln!(f, "no workers")?;
        }
        for worker in &self.workers {
            let WorkerSummary { address, slots, .. } = worker;
            let running = worker.running_tasks;
            writeln!(f, "worker {address}: {running} of {slots} tasks running")?;
        }
        if self.jobs.is_empty() {
            writeln!(f, "no jobs")?;
        }
        for job in &self.jobs {
            writeln!(f, "job {}: running for {} s", job.id, job.seconds)?;
            for stage in &job.stages {
                let StageSummary {
                    id,
                    done,
                    running,
                    partitions,
                    ..
                } = stage;
                let operators = stage.operators.join(", ");
                writeln!(
                    f,
                    "  stage {id}: {done} of {partitions} partitions done, {running} running \
                     ({operators})"
                )?;
            }
        }
        Ok(())
    }
}

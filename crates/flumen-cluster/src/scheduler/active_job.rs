//! A job that a driver is waiting for, as the handlers of that driver and of the workers share it.

use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::sync::Mutex;

use bytes::Bytes;
use flumen_base::Error;
use futures::channel::mpsc::UnboundedSender;
use tokio::sync::watch;
use tonic::Status;

use crate::messages::{JobOutcome, JobUpdate};
use crate::process::lock;

/// How many workers may die while running one task. After that the task is taken to be the cause,
/// and the job fails, before it can take down the whole cluster.
const MAX_WORKERS_LOST_PER_TASK: u32 = 4;

pub(super) struct ActiveJob {
    driver: UnboundedSender<Result<JobUpdate, Status>>,
    lifetime: watch::Sender<JobLifetime>,
    attempts: Mutex<TaskAttempts>,
}

#[derive(Default)]
struct JobLifetime {
    outcome: Option<JobOutcome>,
    /// The workers that may have tasks or files of the job.
    holders: HashSet<String>,
}

#[derive(Default)]
struct TaskAttempts {
    /// By stage and partition.
    partitions: HashMap<(usize, usize), PartitionAttempts>,
    /// The attempts whose partitions have been handed out again.
    superseded: HashSet<u64>,
}

#[derive(Default)]
struct PartitionAttempts {
    latest: Option<u64>,
    /// How many workers were lost while they ran the partition.
    workers_lost: u32,
}

impl ActiveJob {
    pub(super) fn new(driver: UnboundedSender<Result<JobUpdate, Status>>) -> Self {
        Self {
            driver,
            lifetime: watch::Sender::default(),
            attempts: Mutex::default(),
        }
    }

    /// Ends the job, unless it has ended already, and returns the outcome that stands: the first.
    pub(super) fn end(&self, mut outcome: JobOutcome) -> JobOutcome {
        self.lifetime.send_modify(|lifetime| {
            outcome = lifetime.outcome.get_or_insert(outcome.clone()).clone();
        });
        outcome
    }

    pub(super) async fn wait_for_end(&self) -> JobOutcome {
        let mut lifetime = self.lifetime.subscribe();
        let ended = lifetime.wait_for(|lifetime| lifetime.outcome.is_some());
        let outcome = ended.await.ok().and_then(|ended| ended.outcome.clone());
        match outcome {
            Some(outcome) => outcome,
            None => pending().await,
        }
    }

    /// Waits until every worker has stopped the job's tasks, or has gone.
    pub(super) async fn wait_for_release(&self) {
        let mut lifetime = self.lifetime.subscribe();
        let _ = lifetime.wait_for(|job| job.holders.is_empty()).await;
    }

    /// Notes that a worker is about to get a task. Returns false if the job has ended.
    pub(super) fn add_holder(&self, worker: &str) -> bool {
        let mut is_running = false;
        self.lifetime.send_if_modified(|lifetime| {
            is_running = lifetime.outcome.is_none();
            is_running && lifetime.holders.insert(worker.into())
        });
        is_running
    }

    pub(super) fn remove_holder(&self, worker: &str) {
        self.lifetime
            .send_if_modified(|lifetime| lifetime.holders.remove(worker));
    }

    pub(super) fn holders(&self) -> HashSet<String> {
        self.lifetime.borrow().holders.clone()
    }

    pub(super) fn record_attempt(&self, attempt: u64, stage: usize, partitions: &[usize]) {
        let mut attempts = lock(&self.attempts);
        for &partition in partitions {
            let of_partition = attempts.partitions.entry((stage, partition)).or_default();
            let earlier = of_partition.latest.replace(attempt);
            attempts.superseded.extend(earlier);
        }
    }

    /// Passes a task's counters on to the driver, unless they would replace a later attempt's.
    pub(super) fn forward_counters(&self, attempt: u64, counters: Bytes) {
        if !lock(&self.attempts).superseded.contains(&attempt) {
            let _ = self.driver.unbounded_send(Ok(JobUpdate {
                counters: Some(counters),
                outcome: None,
            }));
        }
    }

    /// Notes that a worker was lost while it ran a task, and fails the job if too many have been.
    /// Ballista would go on handing the task out.
    pub(super) fn record_lost_worker(&self, stage: usize, partitions: &[usize]) {
        let mut attempts = lock(&self.attempts);
        for &partition in partitions {
            let of_partition = attempts.partitions.entry((stage, partition)).or_default();
            of_partition.workers_lost += 1;
            let count = of_partition.workers_lost;
            if count == MAX_WORKERS_LOST_PER_TASK {
                let message = format!("{count} workers in a row died while they ran the same task");
                let hint =
                    "an operation may be crashing, or the workers may need a lower `--memory`";
                self.end(JobOutcome::failed(&Error::io(message).with_hint(hint)));
            }
        }
    }
}

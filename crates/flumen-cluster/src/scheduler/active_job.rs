//! A job that a driver is waiting for, as the handlers of that driver and of the workers share it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use ballista_core::error::BallistaError;
use ballista_core::serde::scheduler::PartitionLocation;
use bytes::Bytes;
use datafusion::execution::TaskContext;
use flumen_base::Error;
use futures::channel::mpsc::UnboundedSender;
use tokio::sync::watch;
use tonic::Status;

use super::outline::{OutlineTask, PhaseTaskId};
use crate::messages::{
    JobOutcome, JobRequest, JobUpdate, PhaseInput, ShuffleBlocks, TaskAttemptId, row_count,
};

/// How many workers may die while running one task. After that the task is taken to be the cause,
/// and the job fails, before it can take down the whole cluster.
const MAX_WORKERS_LOST_PER_TASK: u32 = 4;

pub(super) struct ActiveJob {
    pub(super) request: JobRequest,
    /// The context in which to decode the plans that Ballista makes from the job's outline.
    pub(super) context: Arc<TaskContext>,
    /// How the job ended, once it has. A worker's handler subscribes for as long as the worker has
    /// tasks or files of the job, so the channel closes when all workers have released the job.
    pub(super) outcome: watch::Sender<Option<JobOutcome>>,
    driver: UnboundedSender<Result<JobUpdate, Status>>,
    /// For each task, how many workers were lost while they ran it.
    workers_lost: Mutex<HashMap<PhaseTaskId, u32>>,
}

impl ActiveJob {
    pub(super) fn new(
        request: JobRequest,
        context: Arc<TaskContext>,
        driver: UnboundedSender<Result<JobUpdate, Status>>,
    ) -> Self {
        Self {
            request,
            context,
            outcome: watch::Sender::new(None),
            driver,
            workers_lost: Mutex::default(),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.outcome.borrow().is_some()
    }

    /// Ends the job, unless it has ended already: the first outcome stands.
    pub(super) fn end(&self, outcome: JobOutcome) {
        self.outcome.send_if_modified(|current| {
            let is_first = current.is_none();
            if is_first {
                *current = Some(outcome);
            }
            is_first
        });
    }

    /// Passes a task's counters on to the driver, if it is still there.
    pub(super) fn forward_counters(&self, counters: Bytes) {
        let _ = self.driver.unbounded_send(Ok(JobUpdate {
            counters: Some(counters),
            outcome: None,
        }));
    }

    /// Notes that a worker was lost while it ran `task`, and fails the job if too many have been.
    pub(super) fn record_lost_worker(&self, task: PhaseTaskId) {
        let lock = self.workers_lost.lock();
        let mut workers_lost = lock.unwrap_or_else(PoisonError::into_inner);
        let count = workers_lost.entry(task).or_default();
        *count += 1;
        if *count == MAX_WORKERS_LOST_PER_TASK {
            let message = format!("{count} workers in a row died while they ran the same task");
            let hint = "an operation may be crashing, or the workers may need a lower `--memory`";
            self.end(JobOutcome::failed(&Error::io(message).with_hint(hint)));
        }
    }

    /// The shuffle blocks that a task is to fetch, for each input of its phase.
    pub(super) fn input_blocks(
        &self,
        task: OutlineTask,
    ) -> Result<Vec<ShuffleBlocks>, BallistaError> {
        let inputs = &self.request.phase(task.id.phase).inputs;
        let mut blocks = Vec::new();
        for (input, listed) in inputs.iter().zip(task.inputs) {
            blocks.push(self.select_blocks(input, task.id.partition, listed)?);
        }
        Ok(blocks)
    }

    /// Picks exactly one block from each producing task, out of those that Ballista has `listed`.
    ///
    /// When a loss makes Ballista run a whole stage again, it lists the blocks from before the loss
    /// as well as the new ones, and reading both would repeat rows. The block listed last is kept.
    fn select_blocks(
        &self,
        input: &PhaseInput,
        partition: u32,
        listed: Vec<PartitionLocation>,
    ) -> Result<ShuffleBlocks, BallistaError> {
        let mut by_producer = BTreeMap::new();
        for block in listed {
            let producer = block.file_id.map(|id| TaskAttemptId(id).partition());
            by_producer.insert(producer, block);
        }

        // Below a union, a hashed input feeds only some of the phase's tasks.
        let producer = self.request.phase(input.producer());
        let feeds_task = producer
            .hash_partitions
            .is_none_or(|count| (input.first_task..input.first_task + count).contains(&partition));
        let expected = if feeds_task { producer.tasks.len() } else { 0 };
        if by_producer.len() != expected {
            let message = format!(
                "{} of {} tasks have staged their rows",
                by_producer.len(),
                producer.tasks.len()
            );
            return Err(message.into());
        }

        let mut locations = Vec::new();
        for block in by_producer.into_values() {
            let block = block.try_into()?;
            if row_count(&block) > 0 {
                locations.push(block);
            }
        }
        Ok(ShuffleBlocks { locations })
    }
}

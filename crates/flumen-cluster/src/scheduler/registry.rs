//! The drivers' jobs and the workers whose streams are open.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use ballista_core::JobId;
use futures::channel::mpsc::UnboundedSender;
use tonic::Status;

use super::active_job::ActiveJob;
use crate::messages::{SchedulerMessage, WorkerCommand};
use crate::process::lock;

#[derive(Default)]
pub(super) struct Registry {
    /// By Ballista's job id.
    jobs: Mutex<HashMap<String, Arc<ActiveJob>>>,
    /// By the id of the worker's executor.
    workers: Mutex<HashMap<String, ConnectedWorker>>,
    activity: AtomicUsize,
}

#[derive(Clone)]
pub(super) struct ConnectedWorker {
    /// Where other workers fetch its shuffle files.
    pub(super) address: String,
    /// How many tasks it runs at once.
    pub(super) slots: usize,
    pub(super) sender: UnboundedSender<Result<SchedulerMessage, Status>>,
}

impl ConnectedWorker {
    fn send(&self, command: WorkerCommand) {
        // If the worker has gone, its handler finds out from the incoming stream.
        let _ = self.sender.unbounded_send(Ok(SchedulerMessage {
            command: Some(command),
        }));
    }
}

impl Registry {
    pub(super) fn job(&self, id: &str) -> Option<Arc<ActiveJob>> {
        lock(&self.jobs).get(id).cloned()
    }

    pub(super) fn add_job(&self, id: &JobId, job: Arc<ActiveJob>) {
        lock(&self.jobs).insert(id.to_string(), job);
        self.wake_workers();
    }

    /// Tells the workers that have had tasks of a job that it has ended.
    pub(super) fn release_job(&self, id: &JobId, job: &ActiveJob) {
        let holders = job.holders();
        let workers = lock(&self.workers);
        for worker in holders.iter().filter_map(|holder| workers.get(holder)) {
            worker.send(WorkerCommand::ReleaseJob(id.to_string()));
        }
    }

    pub(super) fn remove_job(&self, id: &JobId) {
        lock(&self.jobs).remove(id.as_str());
    }

    /// Adds a worker, which gets `greeting` ahead of any other command.
    pub(super) fn add_worker(&self, id: &str, worker: ConnectedWorker, greeting: WorkerCommand) {
        let mut workers = lock(&self.workers);
        worker.send(greeting);
        workers.insert(id.into(), worker);
        self.note_activity();
    }

    pub(super) fn remove_worker(&self, id: &str) {
        lock(&self.workers).remove(id);
        for job in lock(&self.jobs).values() {
            job.remove_holder(id);
        }
        self.note_activity();
    }

    pub(super) fn has_worker(&self, id: &str) -> bool {
        lock(&self.workers).contains_key(id)
    }

    pub(super) fn workers(&self) -> HashMap<String, ConnectedWorker> {
        lock(&self.workers).clone()
    }

    /// How many tasks all the workers run at once.
    pub(super) fn task_slots(&self) -> usize {
        lock(&self.workers)
            .values()
            .map(|worker| worker.slots)
            .sum()
    }

    pub(super) fn wake_workers(&self) {
        for worker in lock(&self.workers).values() {
            worker.send(WorkerCommand::PollNow(()));
        }
    }

    /// A count that goes up when a worker comes or goes, and keeps going up while any task runs. A
    /// job is stuck if it stands still.
    pub(super) fn activity(&self) -> usize {
        self.activity.load(Ordering::Relaxed)
    }

    pub(super) fn note_activity(&self) {
        self.activity.fetch_add(1, Ordering::Relaxed);
    }
}

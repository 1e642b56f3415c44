//! What tasks count as they run: the rows and the time of each operator, and the bytes read.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use flumen_base::{Error, Result};
use flumen_tables::TaskId;
use serde::{Deserialize, Serialize};

index_vec::define_index_type! {
    /// A stage in the outline of an attempt's jobs.
    pub struct OutlineStageId = usize;
}

index_vec::define_index_type! {
    /// An operator in the outline of an attempt's jobs. DataFusion's operators have one too.
    pub struct OutlineNodeId = usize;
}

/// What the tasks of some jobs have counted so far. Tasks find it in their
/// [`JobContext`](crate::JobContext).
///
/// A backend whose tasks run elsewhere gives each task counters of its own, and brings them back
/// with [`export`](Self::export) and [`import`](Self::import) as often as it likes.
#[derive(Default)]
pub struct TaskCounters {
    /// By each task's last operator and id. A task that runs again replaces its entry, and so
    /// counts once.
    tasks: Mutex<BTreeMap<(OutlineNodeId, TaskId), Arc<LiveCounts>>>,
}

/// The counts of one task, which its operators add to while the meter reads them.
pub(crate) struct LiveCounts {
    pub(crate) stage: OutlineStageId,
    counts: Mutex<TaskCounts>,
}

/// What one task has counted.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TaskCounts {
    pub(crate) stage: OutlineStageId,
    /// The operator that the task's other operators feed.
    last_operator: OutlineNodeId,
    pub(crate) task: TaskId,
    pub(crate) started: SystemTime,
    /// When the task last did anything.
    pub(crate) ended: SystemTime,
    pub(crate) bytes_read: u64,
    pub(crate) operators: BTreeMap<OutlineNodeId, OperatorCounts>,
}

/// What one operator has done.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct OperatorCounts {
    /// The rows that the operator has yielded.
    pub(crate) rows: u64,
    /// The time spent in the operator itself, without that of its inputs.
    pub(crate) busy: Duration,
}

impl AddAssign for OperatorCounts {
    fn add_assign(&mut self, more: Self) {
        self.rows += more.rows;
        self.busy += more.busy;
    }
}

impl TaskCounters {
    /// Encodes the counts of every task, for another process of the same build.
    pub fn export(&self) -> Result<Vec<u8>> {
        let mut tasks = Vec::new();
        self.for_each_task(|counts| tasks.push(counts.clone()));
        serde_json::to_vec(&tasks).map_err(Error::internal)
    }

    /// Takes in what another process has exported, in place of any earlier counts of those tasks.
    pub fn import(&self, exported: &[u8]) -> Result<()> {
        let tasks: Vec<TaskCounts> = serde_json::from_slice(exported).map_err(Error::internal)?;
        for counts in tasks {
            self.insert(counts);
        }
        Ok(())
    }

    /// Starts counting for a task, from zero.
    pub(crate) fn start_task(
        &self,
        stage: OutlineStageId,
        last_operator: OutlineNodeId,
        task: TaskId,
    ) -> Arc<LiveCounts> {
        let now = SystemTime::now();
        self.insert(TaskCounts {
            stage,
            last_operator,
            task,
            started: now,
            ended: now,
            bytes_read: 0,
            operators: BTreeMap::new(),
        })
    }

    fn insert(&self, counts: TaskCounts) -> Arc<LiveCounts> {
        let key = (counts.last_operator, counts.task);
        let live = Arc::new(LiveCounts {
            stage: counts.stage,
            counts: Mutex::new(counts),
        });
        lock(&self.tasks).insert(key, Arc::clone(&live));
        live
    }

    pub(crate) fn for_each_task(&self, mut visit: impl FnMut(&TaskCounts)) {
        for live in lock(&self.tasks).values() {
            visit(&lock(&live.counts));
        }
    }
}

impl LiveCounts {
    pub(crate) fn add(&self, operator: OutlineNodeId, more: OperatorCounts) {
        let mut counts = lock(&self.counts);
        counts.ended = SystemTime::now();
        *counts.operators.entry(operator).or_default() += more;
    }

    pub(crate) fn add_bytes_read(&self, bytes: u64) {
        lock(&self.counts).bytes_read += bytes;
    }
}

/// Locks a mutex even if it is poisoned, since counts are still worth having after a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

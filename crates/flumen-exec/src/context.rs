//! What Flumen's operators need at run time and cannot find in their plan.
//!
//! DataFusion hands an operator nothing but a [`TaskContext`], so all of this travels as the one
//! extension of its [`SessionConfig`] that Flumen sets: a [`JobContext`].

use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use flumen_base::{Error, Result};
use flumen_tables::{Services, SourceSplit, TaskId};
use flumen_taps::Address;
use futures::channel::mpsc::Receiver;
use serde::{Deserialize, Serialize};

use crate::counters::{LiveCounts, TaskCounters};
use crate::held_rows::HeldRows;
use crate::interrupt::Interrupt;
use crate::join_keys::JoinKeys;

/// The context of a job's tasks.
///
/// Whoever executes a plan, be it the driver or a cluster's worker, makes one with
/// [`new`](Self::new) and [attaches](Self::attach) it to the session's configuration. The private
/// fields start empty. An operator that runs other operators fills them in, in a copy that only
/// those operators see.
#[derive(Clone)]
pub struct JobContext {
    /// The taps, schemes and operations that the plan refers to by name.
    pub services: Arc<Services>,
    /// Tells the backend to stop the job.
    pub interrupt: Interrupt,
    /// Where instrumented operators count their rows and time.
    pub counters: Arc<TaskCounters>,
    /// The rows of spools that are in this process's memory.
    pub held_rows: HeldRows,
    /// The task that a branch runs as. A branch is always executed as partition 0, so its partition
    /// cannot name its files and reports. Set by `FanoutExec` and `SegmentedExec`.
    pub(crate) task_id: Option<TaskId>,
    /// The rows for the `FeedExec` of a branch, which takes them once. Set by `FanoutExec`.
    pub(crate) feed: Option<Arc<Mutex<Option<Receiver<RecordBatch>>>>>,
    /// What the scan of a branch reads in place of its own assignment. Set by `SegmentedExec`.
    pub(crate) segment: Option<Arc<SegmentRead>>,
    /// The counts of the running task. Set by the topmost `InstrumentExec` of a stage.
    pub(crate) live_counts: Option<Arc<LiveCounts>>,
    /// The keys that scans need not read beyond. Set by the fast path of a join.
    pub(crate) join_keys: Vec<Arc<JoinKeys>>,
}

/// One split of a large file, or several small files, for a
/// [`SegmentedExec`](crate::SegmentedExec) to run its branch on. The branch's operators see it as a
/// task of its own, so that no file, report or cached result of theirs mixes segments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SegmentRead {
    /// The id that the operators run under. Ids are unique in an attempt, and rise in input order.
    pub task: TaskId,
    /// What the branch's scan reads.
    pub splits: Vec<SourceSplit>,
    /// Where the branch's partial results are cached, if they are.
    pub cache: Option<CacheTarget>,
}

/// Where a [`CacheWriteExec`](crate::CacheWriteExec) puts the results of one [`SegmentRead`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheTarget {
    /// The folder that the files go to.
    pub folder: Address,
    /// The most bytes of results that are worth caching for these splits.
    pub max_bytes: u64,
}

impl JobContext {
    /// A context for jobs. A worker, which is stopped by other means, passes a default `interrupt`.
    /// A driver that does not measure its jobs passes default `counters`.
    pub fn new(services: Arc<Services>, interrupt: Interrupt, counters: Arc<TaskCounters>) -> Self {
        Self {
            services,
            interrupt,
            counters,
            held_rows: HeldRows::default(),
            task_id: None,
            feed: None,
            segment: None,
            live_counts: None,
            join_keys: Vec::new(),
        }
    }

    /// Puts this context in `config`, where the tasks that run under `config` will find it.
    pub fn attach(self, config: SessionConfig) -> SessionConfig {
        config.with_extension(Arc::new(self))
    }

    /// The context that was attached to the configuration of `context`.
    pub fn of(context: &TaskContext) -> Result<Arc<Self>> {
        let attached = context.session_config().get_extension();
        attached.ok_or_else(|| Error::internal("a task was started without services"))
    }

    /// A task context with the configuration and the runtime of `parent`, and with `self` in place
    /// of its job context.
    pub(crate) fn replace_in(self, parent: &TaskContext) -> Arc<TaskContext> {
        let context = TaskContext::default()
            .with_session_config(self.attach(parent.session_config().clone()))
            .with_runtime(parent.runtime_env());
        Arc::new(context)
    }
}

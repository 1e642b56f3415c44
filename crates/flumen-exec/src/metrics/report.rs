//! What a meter tells of a flow.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::explain::Stage;

/// How far a flow has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// How much of [`bytes_to_read`](Self::bytes_to_read) has been read.
    pub bytes_read: u64,
    /// The bytes of the flow's sources, without those on which work is reused. The number grows if
    /// the flow reads in several phases.
    pub bytes_to_read: u64,
    /// The rows taken from the sources, after the filters that are applied as they are read.
    pub rows: u64,
    /// The time since the flow last started: see [`Metrics::restarts`].
    pub elapsed: Duration,
}

/// Where a flow's rows and time went. Work that flows shared is in the metrics of each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metrics {
    /// The stages of the flow's last attempt, upstream first.
    pub stages: Vec<StageMetrics>,
    /// How often the flow started again: with a wider type, to find the row or the flow that
    /// failed, or with less in memory.
    pub restarts: usize,
}

/// A stage that has run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageMetrics {
    /// What the stage does.
    pub stage: Stage,
    /// The metrics of each of its operators.
    pub operators: Vec<OperatorMetrics>,
    /// The metrics of each of its tasks that started.
    pub tasks: Vec<TaskMetrics>,
}

/// One operator, in all the tasks of its stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorMetrics {
    /// The rows that the operator yielded, wrote or sent on.
    pub rows: u64,
    /// The time that tasks spent in the operator, computing or reading and writing files. Three
    /// operators are not timed: a repartition, a plain gather, and a sort before a gather in order.
    /// When embedded, that gather has the sort's time.
    pub busy: Option<Duration>,
}

/// One partition of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskMetrics {
    /// The task's number, from 0.
    pub partition: usize,
    /// When the task started, counted from the start of the run, by the clock of its own machine.
    pub started: Duration,
    /// When the task ended, counted likewise.
    pub ended: Duration,
    /// The time that the task spent in the flow's operators. For the rest it waited for rows or for
    /// a core, or served other flows.
    pub busy: Duration,
    /// The most rows that any of its operators yielded.
    pub rows: u64,
    /// The bytes of sources that the task was given, as far as it got.
    pub bytes_read: u64,
}

//! What a meter tells of a flow.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Stage;

/// How far a flow has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// How much of [`bytes_to_read`](Self::bytes_to_read) is behind it.
    pub bytes_read: u64,
    /// The bytes of its sources, but for those on which work is reused. It grows if the flow reads in several phases.
    pub bytes_to_read: u64,
    /// The rows that it has taken from its sources, after the filters that are applied as they are read.
    pub rows: u64,
    /// The time since it last started: see [`Metrics::restarts`].
    pub elapsed: Duration,
}

/// Where a flow's rows and time went. Work that it shared with other flows is in the metrics of each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metrics {
    /// The stages of its last try, upstream first.
    pub stages: Vec<StageMetrics>,
    /// How often it started again: with a wider type, to find the row or the flow that failed, or with less in memory.
    pub restarts: usize,
}

/// A stage that has run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageMetrics {
    /// What it does.
    pub stage: Stage,
    /// For each of its operators.
    pub operators: Vec<OperatorMetrics>,
    /// For each of its tasks that started.
    pub tasks: Vec<TaskMetrics>,
}

/// One operator, in all the tasks of its stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorMetrics {
    /// The rows that it yielded, wrote or sent on.
    pub rows: u64,
    /// The time that tasks spent in it, computing or reading and writing files. None for what is not
    /// timed: a repartition, a plain gather, and a sort before a gather in order, whose time that gather has when embedded.
    pub busy: Option<Duration>,
}

/// One partition of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskMetrics {
    /// Its number, from 0.
    pub partition: usize,
    /// When it started, counted from the start of the run, by the clock of its own machine.
    pub started: Duration,
    /// When it ended, counted likewise.
    pub ended: Duration,
    /// The time that it spent in the flow's operators. The rest it waited for rows or for a core, or served other flows.
    pub busy: Duration,
    /// The most rows that any of its operators yielded.
    pub rows: u64,
    /// The bytes of sources that it was given, as far as it got.
    pub bytes_read: u64,
}

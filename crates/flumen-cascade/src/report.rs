//! What a run tells its caller: events while it lasts, and a report at its end.

use std::collections::BTreeMap;
use std::time::Duration;

use flumen_base::{Error, Result};
use flumen_engine::{Summary, Workload};
use flumen_exec::{Metrics, Progress};
use serde::{Deserialize, Serialize};

/// What a run did. `flumen run --json` prints its serialised form.
#[derive(Clone, Debug, Default, Serialize)]
#[must_use = "a flow may have failed"]
pub struct Report {
    /// The selected flows, in the order in which they ended.
    pub flows: Vec<FlowReport>,
    /// The bytes of sources that the run read, including those that it sampled or hashed.
    pub bytes_read: u64,
}

impl Report {
    /// Returns the error of the first flow that failed, or the report if none did.
    pub fn into_result(self) -> Result<Self> {
        match self.flows.iter().find_map(|flow| flow.error.clone()) {
            Some(error) => Err(error),
            None => Ok(self),
        }
    }
}

/// What a run did with one flow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlowReport {
    /// The flow's name.
    pub name: String,
    /// Whether the flow is a check, which is "built" if it passes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_check: bool,
    /// How the flow ended.
    pub state: State,
    /// Why the flow was built or blocked, or why it failed.
    pub reasons: Vec<String>,
    /// The rows that the flow wrote, to all its sinks together.
    pub rows_written: u64,
    /// The bad rows that the flow's traps caught.
    pub rows_trapped: u64,
    /// How much the flow read, and how much it reused.
    #[serde(flatten)]
    pub workload: Workload,
    /// The counters of the flow's operations.
    pub counters: BTreeMap<String, u64>,
    /// What the user should know, such as that a title line was skipped.
    pub notes: Vec<String>,
    /// The error, if the flow failed.
    #[serde(skip)]
    pub error: Option<Error>,
    /// The time until the flow ended, from when it and the flows that were built with it started.
    #[serde(skip)]
    pub elapsed: Duration,
    /// The rows and time of each stage, operator and task.
    #[serde(skip)]
    pub metrics: Metrics,
}

impl FlowReport {
    /// The report of a flow that has read and written nothing.
    pub(crate) fn new(name: &str, state: State, reasons: Vec<String>) -> Self {
        Self {
            name: name.into(),
            is_check: false,
            state,
            reasons,
            rows_written: 0,
            rows_trapped: 0,
            workload: Workload::default(),
            counters: BTreeMap::new(),
            notes: Vec::new(),
            error: None,
            elapsed: Duration::ZERO,
            metrics: Metrics::default(),
        }
    }

    pub(crate) fn built(
        name: &str,
        mut reasons: Vec<String>,
        summary: Summary,
        workload: Workload,
    ) -> Self {
        reasons.extend(workload.explanations().cloned());
        Self {
            rows_written: summary.rows_written,
            rows_trapped: summary.rows_trapped,
            workload,
            counters: summary.counters,
            notes: summary.notes,
            ..Self::new(name, State::Built, reasons)
        }
    }

    pub(crate) fn failed(name: &str, error: Error) -> Self {
        let reasons = vec![error.to_string()];
        Self {
            error: Some(error),
            ..Self::new(name, State::Failed, reasons)
        }
    }
}

/// How a flow ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The flow ran, and its sinks were published.
    Built,
    /// The flow was up to date.
    Skipped,
    /// The flow failed, and its sinks are as they were.
    Failed,
    /// The flow did not run, because another flow failed.
    Blocked,
}

impl State {
    /// The state as `flumen run --json` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Built => "built",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
            Self::Blocked => "blocked",
        }
    }
}

/// Something that happens during a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Another run holds the lock on the state, and this run waits for it.
    Waiting,
    /// A flow is about to be built.
    Started {
        /// The flow's name.
        name: &'a str,
        /// Why the flow is stale.
        reasons: &'a [String],
    },
    /// The name and progress of each running flow, sent ten times a second.
    Progress(&'a [(&'a str, Progress)]),
    /// A flow has ended.
    Ended(&'a FlowReport),
}

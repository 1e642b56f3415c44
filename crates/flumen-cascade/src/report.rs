//! What a run did.

use std::collections::BTreeMap;
use std::time::Duration;

use flumen_engine::{Metrics, Progress, Summary, Workload};
use flumen_graph::{Error, Result};
use serde::{Deserialize, Serialize};

/// What a run did. It serialises to what `flumen run --json` prints.
#[derive(Clone, Debug, Default, Serialize)]
#[must_use = "a flow may have failed"]
pub struct Report {
    /// Each flow, in the order in which they ended.
    pub flows: Vec<FlowReport>,
    /// The bytes of sources that it read, samples and hashes included.
    pub bytes_read: u64,
}

/// How one flow ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlowReport {
    /// Its name.
    pub name: String,
    /// How it ended.
    pub state: State,
    /// Why.
    pub reasons: Vec<String>,
    /// The rows that it wrote, to all its sinks.
    pub rows_written: u64,
    /// The bad rows that its traps caught.
    pub rows_trapped: u64,
    /// What it read, and what it reused.
    #[serde(flatten)]
    pub workload: Workload,
    /// What its operations counted.
    pub counters: BTreeMap<String, u64>,
    /// What the user should know, such as that a title was skipped.
    pub notes: Vec<String>,
    /// Why it failed.
    #[serde(skip)]
    pub error: Option<Error>,
    /// The time from when it and the flows that ran with it started until it ended.
    #[serde(skip)]
    pub elapsed: Duration,
    /// Where its rows and time went.
    #[serde(skip)]
    pub metrics: Metrics,
}

/// How a flow ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It ran, and its sinks were published.
    Built,
    /// It was up to date.
    Skipped,
    /// It failed, and its sinks are as they were.
    Failed,
    /// It did not run, because of another flow.
    Blocked,
}

impl State {
    /// As `flumen run --json` spells it.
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
    /// Another run has the cascade's state, and this one waits for it.
    Waiting,
    /// A flow is about to be built.
    Started {
        /// Its name.
        name: &'a str,
        /// Why it is stale.
        reasons: &'a [String],
    },
    /// How far each running flow has got, by name. It comes ten times a second.
    Progress(&'a [(&'a str, Progress)]),
    /// A flow has ended.
    Ended(&'a FlowReport),
}

impl FlowReport {
    pub(crate) fn built(
        name: &str,
        mut reasons: Vec<String>,
        summary: Summary,
        workload: Workload,
    ) -> Self {
        let Summary {
            rows_written,
            rows_trapped,
            counters,
            notes,
        } = summary;
        reasons.extend(workload.obstacle.clone());
        Self {
            rows_written,
            rows_trapped,
            workload,
            counters,
            notes,
            ..Self::new(name, State::Built, reasons)
        }
    }

    pub(crate) fn new(name: &str, state: State, reasons: Vec<String>) -> Self {
        let (rows_written, rows_trapped, workload, counters, notes, error, elapsed, metrics) =
            Default::default();
        Self {
            name: name.into(),
            state,
            reasons,
            rows_written,
            rows_trapped,
            workload,
            counters,
            notes,
            error,
            elapsed,
            metrics,
        }
    }

    pub(crate) fn failed(name: &str, error: Error) -> Self {
        Self {
            error: Some(error.clone()),
            ..Self::new(name, State::Failed, vec![error.to_string()])
        }
    }
}

impl Report {
    /// Itself if no flow failed, and else the first error.
    pub fn into_result(self) -> Result<Self> {
        self.flows
            .iter()
            .find_map(|flow| flow.error.clone())
            .map_or(Ok(self), Err)
    }
}

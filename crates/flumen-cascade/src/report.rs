//! What a run did.

use std::collections::BTreeMap;

use flumen_engine::Summary;
use flumen_graph::{Error, Result};
use serde::Serialize;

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
#[derive(Clone, Debug, Serialize)]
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
    /// What its operations counted.
    pub counters: BTreeMap<String, u64>,
    /// What the user should know, such as that a title was skipped.
    pub notes: Vec<String>,
    /// Why it failed.
    #[serde(skip)]
    pub error: Option<Error>,
}

/// How a flow ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It ran, and its sinks were published.
    Built,
    /// It failed, and its sinks are as they were.
    Failed,
    /// It did not run, because of another flow.
    Blocked,
}

/// Something that happens during a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A flow has ended.
    Ended(&'a FlowReport),
}

impl FlowReport {
    pub(crate) fn new(name: &str, state: State, reasons: Vec<String>, summary: Summary) -> Self {
        let Summary { rows_written, rows_trapped, counters, notes } = summary;
        Self { name: name.into(), state, reasons, rows_written, rows_trapped, counters, notes, error: None }
    }

    pub(crate) fn failed(name: &str, error: Error) -> Self {
        let reasons = vec![error.to_string()];
        Self { error: Some(error), ..Self::new(name, State::Failed, reasons, Summary::default()) }
    }
}

impl Report {
    /// Itself if no flow failed, and else the first error.
    pub fn into_result(self) -> Result<Self> {
        self.flows.iter().find_map(|flow| flow.error.clone()).map_or(Ok(self), Err)
    }
}

//! The description of a cascade's last run, from which `flumen report` makes its page.
//!
//! No later run depends on the description. Its file format is in `stored::last_run`.

use std::time::{Duration, SystemTime};

use flumen_exec::LogicalStep;

use crate::links::Links;
use crate::report::FlowReport;

/// A finished run, with its flows as they were at the time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LastRun {
    /// The version of Flumen that ran.
    pub flumen: String,
    /// When the run started.
    pub started: SystemTime,
    /// How long the run took.
    pub elapsed: Duration,
    /// The same count as [`Report::bytes_read`](crate::Report::bytes_read).
    pub bytes_read: u64,
    /// The selected flows, each after the flows that it needs.
    pub flows: Vec<FlowRun>,
}

/// One flow of a [`LastRun`].
#[derive(Clone, Debug)]
pub struct FlowRun {
    /// How the flow ended.
    pub report: FlowReport,
    /// What the flow read and wrote.
    pub links: Links,
    /// The flow's logical graph.
    pub steps: Vec<LogicalStep>,
}

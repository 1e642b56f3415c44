//! The account of the last run, from which its report is made. No later run depends on it.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use flumen_engine::{Engine, LogicalStep, Metrics};
use flumen_graph::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::cascade::Selection;
use crate::store::Store;
use crate::{Cascade, FlowReport, Links, Report};

const VERSION: u32 = 1;

/// A run, with what its flows then were.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastRun {
    version: u32,
    /// The version of Flumen that made it.
    pub flumen: String,
    /// When it started.
    pub started: SystemTime,
    /// How long it took.
    pub elapsed: Duration,
    /// As [`Report::bytes_read`].
    pub bytes_read: u64,
    /// Its flows, each after those that it needs.
    pub flows: Vec<FlowRun>,
}

/// One flow of a [`LastRun`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlowRun {
    /// How it ended.
    #[serde(with = "whole")]
    pub report: FlowReport,
    /// What it read and wrote.
    pub links: Links,
    /// Its logical graph.
    pub steps: Vec<LogicalStep>,
}

impl Cascade {
    /// Its last run, if it has had one.
    pub fn last_run(&self, engine: &Engine) -> Result<Option<LastRun>> {
        let Some(json) = Store::new(self, engine)?.last_run()? else {
            return Ok(None);
        };
        let run = serde_json::from_slice(&json)
            .ok()
            .filter(|run: &LastRun| run.version == VERSION);
        run.map(Some).ok_or_else(|| {
            Error::io("the account of the last run is damaged, or from another version of Flumen")
                .with_hint("the next run writes a new one")
        })
    }
}

pub(crate) fn keep(selection: &Selection<'_>, started: SystemTime, report: &Report) -> Result<()> {
    let reports: HashMap<&str, &FlowReport> = report
        .flows
        .iter()
        .map(|flow| (flow.name.as_str(), flow))
        .collect();
    let flows = selection.flows.iter().filter_map(|&number| {
        let flow = selection.flow(number);
        let report = FlowReport::clone(reports.get(flow.name())?);
        Some(FlowRun {
            report,
            links: selection.links(number),
            steps: LogicalStep::all_of(flow),
        })
    });
    let run = LastRun {
        version: VERSION,
        flumen: env!("CARGO_PKG_VERSION").into(),
        started,
        elapsed: started.elapsed().unwrap_or_default(),
        bytes_read: report.bytes_read,
        flows: flows.collect(),
    };
    selection
        .store
        .write_last_run(&serde_json::to_vec(&run).map_err(Error::internal)?)
}

/// A [`FlowReport`] with the parts that `flumen run --json` leaves out.
mod whole {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub(super) fn serialize<S: Serializer>(
        report: &FlowReport,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        (report, &report.error, report.elapsed, &report.metrics).serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<FlowReport, D::Error> {
        let (report, error, elapsed, metrics): (FlowReport, _, _, Metrics) =
            Deserialize::deserialize(deserializer)?;
        Ok(FlowReport {
            error,
            elapsed,
            metrics,
            ..report
        })
    }
}

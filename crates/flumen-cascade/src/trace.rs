//! Events, for a `tracing` subscriber.

use flumen_engine::{Progress, StageMetrics};
use tracing::{debug, error, info, trace, warn};

use crate::{Event, FlowReport};

const TARGET: &str = "flumen";

pub(crate) fn trace(event: Event<'_>) {
    match event {
        Event::Waiting => info!(target: TARGET, "waiting"),
        Event::Started { name, reasons } => info!(target: TARGET, flow = name, ?reasons, "started"),
        Event::Progress(flows) => {
            for &(
                flow,
                Progress {
                    bytes_read,
                    bytes_to_read,
                    rows,
                    ..
                },
            ) in flows
            {
                trace!(target: TARGET, flow, bytes_read, bytes_to_read, rows, "progress");
            }
        }
        Event::Ended(report) => ended(report),
    }
}

fn ended(report: &FlowReport) {
    let (
        flow,
        FlowReport {
            rows_written,
            rows_trapped,
            elapsed,
            ..
        },
    ) = (report.name.as_str(), report);
    for StageMetrics {
        stage,
        operators,
        tasks,
    } in &report.metrics.stages
    {
        for (operator, measured) in stage.operators.iter().zip(operators) {
            debug!(target: TARGET, flow, stage = stage.id, operator, rows = measured.rows, busy = ?measured.busy, "operator");
        }
        for task in tasks {
            debug!(target: TARGET, flow, stage = stage.id, partition = task.partition, rows = task.rows, busy = ?task.busy, "task");
        }
    }
    report
        .notes
        .iter()
        .for_each(|note| warn!(target: TARGET, flow, note, "note"));
    report
        .error
        .iter()
        .for_each(|error| error!(target: TARGET, flow, %error, "failed"));
    info!(target: TARGET, flow, state = report.state.name(), rows_written, rows_trapped, ?elapsed, "ended");
}

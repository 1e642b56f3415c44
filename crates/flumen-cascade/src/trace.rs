//! Sends the events of a run to `tracing`. `docs/library.md` lists the messages and their levels.

use tracing::{debug, error, info, trace, warn};

use crate::report::{Event, FlowReport};

const TARGET: &str = "flumen";

pub(crate) fn log_event(event: Event<'_>) {
    match event {
        Event::Waiting => info!(target: TARGET, "waiting"),
        Event::Started { name, reasons } => info!(target: TARGET, flow = name, ?reasons, "started"),
        Event::Progress(flows) => {
            for &(flow, progress) in flows {
                trace!(
                    target: TARGET,
                    flow,
                    bytes_read = progress.bytes_read,
                    bytes_to_read = progress.bytes_to_read,
                    rows = progress.rows,
                    "progress"
                );
            }
        }
        Event::Ended(report) => {
            log_metrics(report);
            log_outcome(report);
        }
    }
}

fn log_metrics(report: &FlowReport) {
    let flow = report.name.as_str();
    for metrics in &report.metrics.stages {
        let stage = metrics.stage.id;
        for (operator, measured) in metrics.stage.operators.iter().zip(&metrics.operators) {
            debug!(
                target: TARGET,
                flow,
                stage,
                operator,
                rows = measured.rows,
                busy = ?measured.busy,
                "operator"
            );
        }
        for task in &metrics.tasks {
            debug!(
                target: TARGET,
                flow,
                stage,
                partition = task.partition,
                rows = task.rows,
                busy = ?task.busy,
                "task"
            );
        }
    }
}

fn log_outcome(report: &FlowReport) {
    let flow = report.name.as_str();
    for note in &report.notes {
        warn!(target: TARGET, flow, note, "note");
    }
    if let Some(error) = &report.error {
        error!(target: TARGET, flow, %error, "failed");
    }
    info!(
        target: TARGET,
        flow,
        state = report.state.name(),
        rows_written = report.rows_written,
        rows_trapped = report.rows_trapped,
        elapsed = ?report.elapsed,
        "ended"
    );
}

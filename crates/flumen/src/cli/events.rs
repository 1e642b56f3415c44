//! Prints the events of a cascade's run as they happen.

use flumen_cascade::{Event, FlowReport, State};
use flumen_exec::StageMetrics;
use flumen_graph::{Error, ErrorKind};

use super::console::{Console, MessageStyle};
use super::progress::ProgressDisplay;
use crate::format::{format_duration, format_number, format_size, plural};

/// A listener for a cascade, which prints to `console`.
pub(super) fn print_events(console: &mut Console) -> impl FnMut(Event<'_>) {
    let mut printer = EventPrinter {
        console,
        progress: ProgressDisplay::new(),
        shown_errors: Vec::new(),
    };
    move |event| printer.print(event)
}

struct EventPrinter<'a> {
    console: &'a mut Console,
    progress: ProgressDisplay,
    /// Flows that share a step, or are interrupted, fail with the same error. It is shown once.
    shown_errors: Vec<Error>,
}

impl EventPrinter<'_> {
    fn print(&mut self, event: Event<'_>) {
        match event {
            Event::Waiting => {
                let text = "for another run of this cascade to end";
                self.console.status(MessageStyle::Warning, "waiting", text);
            }
            Event::Started { name, reasons } => {
                let text = format!("{name}: {}", reasons.join("; "));
                self.console
                    .status(MessageStyle::Progress, "building", text);
            }
            Event::Progress(flows) => self.progress.update(flows, self.console),
            Event::Ended(flow) => self.print_end(flow),
            _ => {}
        }
    }

    fn print_end(&mut self, flow: &FlowReport) {
        let console = &mut *self.console;
        console.notes(&flow.notes);
        if let Some(error) = &flow.error
            && !self.shown_errors.contains(error)
        {
            console.error(error);
            self.shown_errors.push(error.clone());
        }
        print_outcome(flow, console);
        if console.verbosity.verbose {
            for stage in &flow.metrics.stages {
                print_stage(stage, console);
            }
        }
    }
}

fn print_outcome(flow: &FlowReport, console: &Console) {
    let name = &flow.name;
    match flow.state {
        State::Built => {
            if let Some(obstacle) = &flow.workload.obstacle {
                console.note(obstacle);
            }
            let elapsed = format_duration(flow.elapsed);
            let text = format!("{name} in {elapsed}: {}", build_summary(flow));
            let verb = if flow.is_check { "passed" } else { "built" };
            console.status(MessageStyle::Success, verb, text);
            for line in &flow.workload.redone {
                console.info(format_args!("  {line}"));
            }
        }
        State::Skipped => {
            if console.verbosity.verbose {
                let text = format!("{name}: it is up to date");
                console.status(MessageStyle::Dim, "skipped", text);
            }
        }
        State::Failed if flow.is_check => console.status(MessageStyle::Failure, "failed", name),
        State::Failed => {
            // Only an I/O error can strike between the commits of two sinks, and leave one new and
            // the other old.
            let outputs = match flow.error.as_ref().map(Error::kind) {
                Some(ErrorKind::Io) => "each of its outputs is still whole",
                _ => "its outputs are as they were",
            };
            let text = format!("{name}: {outputs}");
            console.status(MessageStyle::Failure, "failed", text);
        }
        State::Blocked => {
            let text = format!("{name}: {}", flow.reasons.join("; "));
            console.status(MessageStyle::Warning, "blocked", text);
        }
    }
}

/// For example `6 rows written, 1 trapped, 403 bytes read`.
fn build_summary(flow: &FlowReport) -> String {
    let mut parts = Vec::new();
    if !flow.is_check {
        parts.push(format!("{} written", plural(flow.rows_written, "row")));
    }
    if flow.rows_trapped > 0 {
        parts.push(format!("{} trapped", format_number(flow.rows_trapped)));
    }
    for (counter, amount) in &flow.counters {
        parts.push(format!("{counter}: {amount}"));
    }
    parts.push(format!("{} read", format_size(flow.workload.bytes_to_read)));
    if flow.workload.bytes_reused > 0 {
        let reused = format_size(flow.workload.bytes_reused);
        parts.push(format!("the work on {reused} reused"));
    }
    parts.join(", ")
}

fn print_stage(metrics: &StageMetrics, console: &Console) {
    let stage = &metrics.stage;
    let tasks = plural(stage.tasks as u64, "task");
    console.info(format_args!("  stage {}: {tasks}", stage.id));
    for (operator, measured) in stage.operators.iter().zip(&metrics.operators) {
        let busy = measured.busy.map(format_duration).unwrap_or_default();
        let rows = plural(measured.rows, "row");
        console.info(format_args!("  {busy:>10} {rows:>18}  {operator}"));
    }
}

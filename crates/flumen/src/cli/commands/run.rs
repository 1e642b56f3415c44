//! `flumen run`: builds the stale flows.

use std::time::{Duration, Instant};

use flumen_cascade::{Cascade, Report, State};
use flumen_engine::Engine;
use flumen_graph::Result;

use crate::cli::args::RunArgs;
use crate::cli::config::AppConfig;
use crate::cli::console::{Console, MessageStyle};
use crate::cli::events::print_events;
use crate::cli::project::with_selected_flows;
use crate::format::{format_duration, format_number, plural};

pub(in crate::cli) fn run(app: &AppConfig, args: &RunArgs, console: &mut Console) -> Result<()> {
    // The console has shown the error of each flow that failed, which sets the exit status.
    let _report =
        with_selected_flows(app, &args.selection, console, |cascade, engine, console| {
            run_and_print(&cascade.force(args.force), engine, console)
        })?;
    Ok(())
}

/// Runs a cascade, and prints its events and then a summary.
pub(super) fn run_and_print(
    cascade: &Cascade,
    engine: &Engine,
    console: &mut Console,
) -> Result<Report> {
    let started = Instant::now();
    let report = cascade.run_with(engine, &mut print_events(console))?;
    print_summary(&report, started.elapsed(), console);
    Ok(report)
}

/// Prints a line such as `finished in 1.2 s: 2 built, 1 up to date`.
fn print_summary(report: &Report, elapsed: Duration, console: &Console) {
    let count_in = |state| {
        let flows = report.flows.iter();
        flows.filter(|flow| flow.state == state).count() as u64
    };
    let mut parts = Vec::new();
    for (state, label) in [
        (State::Built, "built"),
        (State::Skipped, "up to date"),
        (State::Failed, "failed"),
        (State::Blocked, "blocked"),
    ] {
        let count = count_in(state);
        if count > 0 {
            parts.push(format!("{} {label}", format_number(count)));
        }
    }
    let trapped: u64 = report.flows.iter().map(|flow| flow.rows_trapped).sum();
    if trapped > 0 {
        parts.push(format!("{} trapped", plural(trapped, "row")));
    }

    let style = if count_in(State::Failed) > 0 {
        MessageStyle::Failure
    } else {
        MessageStyle::Success
    };
    let text = format!("in {}: {}", format_duration(elapsed), parts.join(", "));
    console.status(style, "finished", text);
}

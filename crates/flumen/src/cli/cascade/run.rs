//! `flumen run`, and what it says as it goes.

use std::time::Instant;

use flumen_cascade::{Cascade, Event, FlowReport, Report, State};
use flumen_engine::{Engine, StageMetrics};
use flumen_graph::{Error, ErrorKind, Result};

use super::progress::Bars;
use crate::cli::console::{Console, Tone};
use crate::words::{duration, number, plural, size};

pub(in crate::cli) fn run(
    cascade: &Cascade,
    engine: &Engine,
    console: &mut Console,
) -> Result<Report> {
    let started = Instant::now();
    let report = cascade.run_with(engine, &mut listener(console))?;
    let count = |state: State| {
        report
            .flows
            .iter()
            .filter(|flow| flow.state == state)
            .count() as u64
    };
    let trapped: u64 = report.flows.iter().map(|flow| flow.rows_trapped).sum();
    let states = [
        (State::Built, "built"),
        (State::Skipped, "up to date"),
        (State::Failed, "failed"),
        (State::Blocked, "blocked"),
    ];
    let counts = states.into_iter().filter(|(state, _)| count(*state) > 0);
    let counts = counts.map(|(state, word)| format!("{} {word}", number(count(state))));
    let facts: Vec<String> = counts
        .chain((trapped > 0).then(|| plural(trapped, "row") + " trapped"))
        .collect();
    let tone = if count(State::Failed) > 0 {
        Tone::Bad
    } else {
        Tone::Good
    };
    console.announce(
        tone,
        "finished",
        format_args!("in {}: {}", duration(started.elapsed()), facts.join(", ")),
    );
    Ok(report)
}

pub(super) fn listener(console: &mut Console) -> impl FnMut(Event<'_>) {
    let (mut bars, mut errors) = (Bars::new(), Vec::new());
    move |event| match event {
        Event::Waiting => console.announce(
            Tone::Odd,
            "waiting",
            "for another run of this cascade to end",
        ),
        Event::Started { name, reasons } => console.announce(
            Tone::Busy,
            "building",
            format_args!("{name}: {}", reasons.join("; ")),
        ),
        Event::Progress(flows) => bars.show(flows, console),
        Event::Ended(flow) => tell_end(flow, &mut errors, console),
        _ => {}
    }
}

/// `errors` have been shown: flows that share a step, or an interrupt, fail with the same one.
fn tell_end(flow: &FlowReport, errors: &mut Vec<Error>, console: &mut Console) {
    console.notes(&flow.notes);
    if let Some(error) = flow.error.as_ref().filter(|error| !errors.contains(error)) {
        console.error(error);
        errors.push(error.clone());
    }
    let (name, is_verbose) = (&flow.name, console.verbosity.verbose);
    match flow.state {
        State::Built => {
            console.notes(flow.workload.obstacle.as_slice());
            console.announce(
                Tone::Good,
                "built",
                format_args!("{name} in {}: {}", duration(flow.elapsed), facts(flow)),
            );
        }
        State::Skipped if is_verbose => console.announce(
            Tone::Faint,
            "skipped",
            format_args!("{name}: it is up to date"),
        ),
        State::Skipped => {}
        State::Failed => console.announce(
            Tone::Bad,
            "failed",
            format_args!("{name}: {}", aftermath(flow)),
        ),
        State::Blocked => console.announce(
            Tone::Odd,
            "blocked",
            format_args!("{name}: {}", flow.reasons.join("; ")),
        ),
    }
    flow.metrics
        .stages
        .iter()
        .filter(|_| is_verbose)
        .for_each(|stage| tell_stage(stage, console));
}

/// Only a store can fail between the sinks of one flow.
fn aftermath(flow: &FlowReport) -> &'static str {
    match flow.error.as_ref().map(Error::kind) {
        Some(ErrorKind::Io) => "each of its outputs is still whole",
        _ => "its outputs are as they were",
    }
}

fn facts(flow: &FlowReport) -> String {
    let mut facts = vec![plural(flow.rows_written, "row") + " written"];
    facts.extend((flow.rows_trapped > 0).then(|| number(flow.rows_trapped) + " trapped"));
    facts.extend(
        flow.counters
            .iter()
            .map(|(counter, amount)| format!("{counter}: {amount}")),
    );
    facts.push(size(flow.workload.bytes_to_read) + " read");
    facts.extend(
        (flow.workload.bytes_reused > 0)
            .then(|| format!("the work on {} reused", size(flow.workload.bytes_reused))),
    );
    facts.join(", ")
}

fn tell_stage(
    StageMetrics {
        stage, operators, ..
    }: &StageMetrics,
    console: &Console,
) {
    console.say(format_args!(
        "  stage {}: {}",
        stage.id,
        plural(stage.tasks as u64, "task")
    ));
    for (text, measured) in stage.operators.iter().zip(operators) {
        let (busy, rows) = (
            measured.busy.map(duration).unwrap_or_default(),
            plural(measured.rows, "row"),
        );
        console.say(format_args!("  {busy:>10} {rows:>18}  {text}"));
    }
}

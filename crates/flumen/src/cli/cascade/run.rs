//! `flumen run`.

use flumen_cascade::{Event, FlowReport, State, Workload};
use flumen_graph::Result;

use super::{Wanted, size};
use crate::cli::App;
use crate::cli::console::Console;

pub(super) fn run(app: App, wanted: &Wanted, force: bool, console: &mut Console) -> Result<()> {
    let report = wanted.act(app, console, |cascade, engine, console| {
        cascade.force(force).run_with(engine, &mut |event| tell(event, console))
    })?;
    match report.flows.iter().filter(|flow| flow.state == State::Skipped).collect::<Vec<_>>()[..] {
        [] => {}
        [only] => console.say(format_args!("{} is up to date", only.name)),
        ref several => console.say(format_args!("{} flows are up to date", several.len())),
    }
    Ok(())
}

pub(in crate::cli) fn tell(event: Event<'_>, console: &mut Console) {
    match event {
        Event::Waiting => console.say("waiting for another run of this cascade to end"),
        Event::Started { name, reasons } => console.say(format_args!("building {name}: {}", reasons.join("; "))),
        Event::Ended(flow) => tell_end(flow, console),
        _ => {}
    }
}

fn tell_end(flow: &FlowReport, console: &mut Console) {
    console.notes(&flow.notes);
    if let Some(error) = &flow.error {
        console.error(error);
    }
    let name = &flow.name;
    match flow.state {
        State::Built => {
            let mut facts =
                vec![format!("{} row{} written", flow.rows_written, if flow.rows_written == 1 { "" } else { "s" })];
            facts.extend((flow.rows_trapped > 0).then(|| format!("{} trapped", flow.rows_trapped)));
            facts.extend(flow.counters.iter().map(|(counter, amount)| format!("{counter}: {amount}")));
            let Workload { bytes_to_read, bytes_reused, obstacle } = &flow.workload;
            facts.push(format!("{} read", size(*bytes_to_read)));
            facts.extend((*bytes_reused > 0).then(|| format!("the work on {} reused", size(*bytes_reused))));
            console.notes(obstacle.as_slice());
            console.say(format_args!("built {name}: {}", facts.join(", ")));
        }
        State::Skipped => {}
        State::Failed => console.say(format_args!("failed {name}: its outputs are as they were")),
        State::Blocked => console.say(format_args!("blocked {name}: {}", flow.reasons.join("; "))),
    }
}

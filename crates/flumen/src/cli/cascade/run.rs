//! `flumen run`.

use flumen_cascade::{Cascade, Event, FlowReport, Report, State};
use flumen_graph::Result;

use crate::cli::console::{Console, print_json};
use crate::cli::project::Project;
use crate::cli::{App, arguments};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The flows to build, by name or glob [default: all]
    flows: Vec<String>,
    /// Prints what happened as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    project: arguments::Project,
}

pub(super) fn run(app: App, arguments: Arguments, console: &mut Console) -> Result<()> {
    let report = Project::open(app, &arguments.project, console).and_then(|project| {
        Cascade::new(project.flows).only(arguments.flows).run_with(&project.engine, &mut |event| {
            if let Event::Ended(flow) = event {
                tell(flow, console);
            }
        })
    });
    if arguments.json {
        print_json(report.as_ref().unwrap_or(&Report::default()))?;
    }
    report.map(drop)
}

fn tell(flow: &FlowReport, console: &mut Console) {
    console.notes(&flow.notes);
    if let Some(error) = &flow.error {
        console.error(error);
    }
    let name = &flow.name;
    match flow.state {
        State::Built => {
            let rows = |count: u64| format!("{count} row{}", if count == 1 { "" } else { "s" });
            let trapped =
                if flow.rows_trapped > 0 { format!(", {} trapped", flow.rows_trapped) } else { String::new() };
            let counters: String =
                flow.counters.iter().map(|(counter, amount)| format!(", {counter}: {amount}")).collect();
            console.say(format_args!("built {name}: {} written{trapped}{counters}", rows(flow.rows_written)));
        }
        State::Failed => console.say(format_args!("failed {name}: its outputs are as they were")),
        State::Blocked => console.say(format_args!("blocked {name}: {}", flow.reasons.join("; "))),
    }
}

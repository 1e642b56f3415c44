//! `flumen verify`: compares the outputs with a build from scratch.

use flumen_cascade::Verdict;
use flumen_graph::{Error, Result};

use crate::cli::args::FlowSelectionArgs;
use crate::cli::config::AppConfig;
use crate::cli::console::Console;
use crate::cli::events::print_events;
use crate::cli::project::with_selected_flows;

pub(in crate::cli) fn verify(
    app: &AppConfig,
    args: &FlowSelectionArgs,
    console: &mut Console,
) -> Result<()> {
    let verification = with_selected_flows(app, args, console, |cascade, engine, console| {
        cascade.verify(engine, &mut print_events(console))
    })?;
    for flow in &verification.flows {
        if let Some(error) = &flow.error {
            console.error(error);
            continue;
        }
        let name = &flow.name;
        let reasons = flow.reasons.join("; ");
        match flow.state {
            Verdict::Same => console.info(format_args!("verified {name}")),
            Verdict::Skipped => console.info(format_args!("skipped {name}: {reasons}")),
            Verdict::Different | Verdict::Failed => {
                let error = Error::data(format!("`{name}` differs from a clean run: {reasons}"));
                console.error(&error.with_hint(
                    "`flumen status` says whether it is stale, and `flumen run --force` builds it \
                     anew",
                ));
            }
        }
    }
    Ok(())
}

//! `flumen verify`.

use flumen_cascade::Verdict;
use flumen_graph::{Error, Result};

use super::{Wanted, run};
use crate::cli::App;
use crate::cli::console::Console;

pub(super) fn verify(app: App, wanted: &Wanted, console: &mut Console) -> Result<()> {
    let verification = wanted.act(app, console, |cascade, engine, console| {
        cascade.verify(engine, &mut run::listener(console))
    })?;
    for flow in &verification.flows {
        let (name, reasons) = (&flow.name, flow.reasons.join("; "));
        match (flow.state, &flow.error) {
            (_, Some(error)) => console.error(error),
            (Verdict::Same, _) => console.say(format_args!("verified {name}")),
            (Verdict::Skipped, _) => console.say(format_args!("skipped {name}: {reasons}")),
            _ => console.error(
                &Error::data(format!("`{name}` differs from a clean run: {reasons}"))
                    .with_hint("`flumen status` says whether it is stale, and `flumen run --force` builds it anew"),
            ),
        }
    }
    Ok(())
}

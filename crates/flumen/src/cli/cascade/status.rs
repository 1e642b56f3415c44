//! `flumen status`.

use std::io::Write;

use flumen_cascade::{FlowStatus, Freshness};
use flumen_graph::Result;

use super::Wanted;
use crate::cli::App;
use crate::cli::console::Console;
use crate::cli::output::print;
use crate::words::{printable, size};

pub(super) fn status(app: App, wanted: &Wanted, console: &mut Console) -> Result<()> {
    let status = wanted.act(app, console, |cascade, engine, _| cascade.status(engine))?;
    let lines = status.flows.iter().filter(|_| !wanted.json).flat_map(lines);
    print(|output| {
        lines
            .into_iter()
            .try_for_each(|line| Ok(writeln!(output, "{}", printable(&line))?))
    })
}

fn lines(flow: &FlowStatus) -> Vec<String> {
    let name = &flow.name;
    let head = match (
        flow.state,
        flow.bytes_to_read,
        flow.bytes_reused.filter(|reused| *reused > 0),
    ) {
        (Freshness::Fresh, ..) => format!("fresh {name}"),
        (Freshness::Stale, None, _) => format!("stale {name}"),
        (Freshness::Stale, Some(read), None) => format!("stale {name}: {} to read", size(read)),
        (Freshness::Stale, Some(read), Some(reused)) => {
            format!(
                "stale {name}: {} to read, and the work on {} is saved",
                size(read),
                size(reused)
            )
        }
    };
    [head]
        .into_iter()
        .chain(flow.reasons.iter().map(|reason| format!("  {reason}")))
        .collect()
}

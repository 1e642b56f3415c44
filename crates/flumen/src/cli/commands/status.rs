//! `flumen status`: says which flows are stale, and why.

use std::io::Write;

use flumen_cascade::{FlowStatus, Freshness};
use flumen_graph::Result;

use crate::cli::args::FlowSelectionArgs;
use crate::cli::config::AppConfig;
use crate::cli::console::Console;
use crate::cli::output::write_stdout;
use crate::cli::project::with_selected_flows;
use crate::format::{format_size, printable};

pub(in crate::cli) fn status(
    app: &AppConfig,
    args: &FlowSelectionArgs,
    console: &mut Console,
) -> Result<()> {
    let status = with_selected_flows(app, args, console, |cascade, engine, _| {
        cascade.status(engine)
    })?;
    if args.json {
        return Ok(());
    }
    write_stdout(|stdout| {
        for flow in &status.flows {
            writeln!(stdout, "{}", printable(&headline(flow)))?;
            for reason in &flow.reasons {
                writeln!(stdout, "  {}", printable(reason))?;
            }
        }
        Ok(())
    })
}

fn headline(flow: &FlowStatus) -> String {
    if flow.state == Freshness::Fresh {
        return format!("fresh {}", flow.name);
    }
    let mut line = format!("stale {}", flow.name);
    if let Some(to_read) = flow.bytes_to_read {
        line += &format!(": {} to read", format_size(to_read));
        if let Some(reused) = flow.bytes_reused
            && reused > 0
        {
            line += &format!(", and the work on {} is saved", format_size(reused));
        }
    }
    line
}

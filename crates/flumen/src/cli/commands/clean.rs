//! `flumen clean`: deletes saved work and old set-aside parts, and optionally the records.

use flumen_graph::Result;

use crate::cli::args::CleanArgs;
use crate::cli::config::AppConfig;
use crate::cli::console::Console;
use crate::cli::events::print_events;
use crate::cli::project::OpenProject;

pub(in crate::cli) fn clean(
    app: &AppConfig,
    args: &CleanArgs,
    console: &mut Console,
) -> Result<()> {
    let OpenProject { engine, cascade } = OpenProject::open(app, &args.project, console)?;
    cascade.clean(&engine, args.all, &mut print_events(console))?;
    if args.all {
        console.info("dropped the saved work and the records");
    } else {
        console.info("dropped the saved work");
    }
    Ok(())
}

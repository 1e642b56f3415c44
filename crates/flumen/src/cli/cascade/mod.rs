//! The commands that build flows.

mod run;

use clap::Subcommand;
use flumen_graph::Result;

use super::App;
use super::console::Console;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Builds flows, and those that they need
    Run(run::Arguments),
}

impl Command {
    pub(super) fn execute(self, app: App, console: &mut Console) -> Result<()> {
        match self {
            Self::Run(arguments) => run::run(app, arguments, console),
        }
    }
}

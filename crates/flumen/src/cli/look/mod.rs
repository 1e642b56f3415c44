//! The commands that look at data, and keep no record.

mod sql;

use clap::Subcommand;
use flumen_graph::Result;

use super::App;
use super::console::Console;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Runs one query; FROM 'path' reads a file, a folder or a glob
    Sql(sql::Arguments),
}

impl Command {
    pub(super) fn execute(self, app: App, console: &mut Console) -> Result<()> {
        match self {
            Self::Sql(arguments) => sql::sql(app, arguments, console),
        }
    }
}

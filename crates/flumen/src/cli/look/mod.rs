//! The commands that look at data and flows, and change nothing.

mod check;
mod preview;
mod show;
mod sql;
mod table;

use clap::Subcommand;
use flumen_graph::Result;

pub(super) use self::preview::Preview;
pub(super) use self::show::look_at;
pub(super) use self::table::Field;
use super::console::Console;
use super::{App, arguments};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Reports all the mistakes in the pipeline file, and runs nothing
    Check(arguments::Project),
    /// Shows the first rows of a flow, a pipe or a file, with their types
    Show(show::Arguments),
    /// Runs one query; FROM 'path' reads a file, a folder or a glob
    Sql(sql::Arguments),
}

impl Command {
    pub(super) fn execute(self, app: App, console: &mut Console) -> Result<()> {
        match self {
            Self::Check(arguments) => check::check(app, &arguments, console),
            Self::Show(arguments) => show::show(app, &arguments, console),
            Self::Sql(arguments) => sql::sql(app, arguments, console),
        }
    }
}

//! The commands that build flows, and look after their state.

mod progress;
mod run;
mod status;
mod verify;

use clap::Subcommand;
use flumen_cascade::Cascade;
use flumen_engine::Engine;
use flumen_graph::{Error, Result};

pub(super) use self::run::run;
use super::console::Console;
use super::project::Project;
use super::{App, arguments};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Builds the flows that are stale
    Run {
        #[command(flatten)]
        wanted: Wanted,
        /// Builds every flow, and reuses nothing
        #[arg(long)]
        force: bool,
    },
    /// Says what would be built, why, and over how many bytes
    Status(Wanted),
    /// Builds aside, from scratch, and compares with the outputs
    Verify(Wanted),
    /// Drops saved work; outputs stay
    Clean {
        /// Drops the records too, so that every flow is built again
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        project: arguments::Project,
    },
}

#[derive(clap::Args)]
pub(super) struct Wanted {
    /// Only these flows, by name or glob, and those that they need [default: all]
    flows: Vec<String>,
    /// Prints the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    project: arguments::Project,
}

impl Command {
    pub(super) fn execute(self, app: App, console: &mut Console) -> Result<()> {
        match self {
            Self::Run { wanted, force } => wanted
                .act(app, console, |cascade, engine, console| {
                    run(&cascade.force(force), engine, console)
                })
                .map(drop),
            Self::Status(wanted) => status::status(app, &wanted, console),
            Self::Verify(wanted) => verify::verify(app, &wanted, console),
            Self::Clean { all, project } => {
                let Project { engine, cascade } = Project::open(app, &project, console)?;
                cascade.clean(&engine, all, &mut run::listener(console))?;
                console.say(if all {
                    "dropped the saved work and the records"
                } else {
                    "dropped the saved work"
                });
                Ok(())
            }
        }
    }
}

impl Wanted {
    /// Does something with the chosen flows. With `--json` it prints the result, or else an empty one with the error.
    fn act<T: Default + serde::Serialize>(
        &self,
        app: App,
        console: &mut Console,
        act: impl FnOnce(Cascade, &Engine, &mut Console) -> Result<T>,
    ) -> Result<T> {
        let opened = Project::open(app, &self.project, console);
        let result = opened.and_then(|Project { engine, cascade }| {
            act(cascade.only(&self.flows), &engine, console)
        });
        if self.json {
            let mut json = serde_json::to_value(result.as_ref().unwrap_or(&T::default()))
                .map_err(Error::internal)?;
            result
                .as_ref()
                .err()
                .into_iter()
                .for_each(|error| json["error"] = error.message().into());
            super::output::print_json(&json)?;
        }
        result
    }
}

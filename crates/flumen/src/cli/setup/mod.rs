//! The commands that set up a project, an editor and a shell.

mod init;
mod starter;

use std::io::Write;

use clap::Subcommand;
use clap_complete::Shell;
use flumen_graph::Result;

use super::App;
use super::console::Console;
use super::output::print;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Starts a project in this folder, with sample data or for a file of yours
    Init(init::Arguments),
    /// Prints the JSON Schema of flumen.yaml, for editors
    Schema,
    /// Prints a script that completes commands and flags in a shell
    Completions {
        #[arg(value_enum)]
        shell: Shell,
    },
}

impl Command {
    pub(super) fn execute(self, app: App, console: &Console) -> Result<()> {
        match self {
            Self::Init(arguments) => init::init(app, arguments, console),
            Self::Schema => {
                print(|output| Ok(output.write_all(flumen_spec::JSON_SCHEMA.as_bytes())?))
            }
            Self::Completions { shell } => {
                // It would panic at a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut super::help::command(), "flumen", &mut script);
                print(|output| Ok(output.write_all(&script)?))
            }
        }
    }
}

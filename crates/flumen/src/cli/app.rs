//! [`App`]: parses the command line, runs the command, and chooses the exit status.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::FromArgMatches;
use flumen_graph::{Flow, IntoCode, Op, Pipe, Result};
use flumen_tables::Services;
use serde::de::DeserializeOwned;

use super::args::{CliArgs, CliCommand};
use super::config::AppConfig;
use super::console::Console;
use super::{commands, help, signals};

/// The whole `flumen` command line, for a program that adds its own operations, schemes, taps or
/// flows.
///
/// ```no_run
/// use flumen::arrow::array::{AsArray, BooleanArray, RecordBatch};
/// use flumen::{Context, Result};
///
/// #[derive(serde::Deserialize)]
/// struct Palindromes {
///     field: String,
/// }
///
/// impl flumen::Filter for Palindromes {
///     fn arguments(&self) -> Option<Vec<String>> {
///         Some(vec![self.field.clone()])
///     }
///
///     fn keep(&self, rows: &RecordBatch, _: &mut Context) -> Result<BooleanArray> {
///         let words = rows.column(0).as_string::<i32>().iter();
///         Ok(words.map(|word| Some(word?.chars().eq(word?.chars().rev()))).collect())
///     }
/// }
///
/// // In `flumen.yaml`:  - apply: {op: palindromes, field: word}
/// fn main() -> std::process::ExitCode {
///     flumen::App::new().operation::<Palindromes, _>("palindromes").main()
/// }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct App {
    config: AppConfig,
}

impl App {
    /// The command line as the `flumen` program has it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an operation, which is deserialised from the options of `apply`.
    ///
    /// A Function or an Aggregator that needs no options can also be called by this name in
    /// expressions.
    pub fn operation<T: DeserializeOwned + IntoCode<Kind>, Kind>(self, name: &str) -> Self {
        self.services(|services| services.operations.register::<T, Kind>(name))
    }

    /// Adds schemes, taps and operations of any kind.
    pub fn services(mut self, add: impl FnOnce(&mut Services)) -> Self {
        add(&mut self.config.services);
        self
    }

    /// Adds a flow to those of the pipeline file. With such a flow, the file need not exist.
    pub fn flow(mut self, flow: Flow) -> Self {
        // A worker is this same program, and finds the flow's operations here. An operation that
        // holds values is left out, since the worker's values may differ from the driver's.
        let is_stateless = |pipe: &&Pipe| !pipe.step().ops().iter().any(Op::holds_values);
        let stateless = flow.pipes().into_iter().filter(is_stateless);
        self.config.services.operations.adopt(stateless);
        self.config.flows.push(flow);
        self
    }

    /// Runs the command that the program's arguments name.
    ///
    /// The exit status is 0 if all went well, 1 if a flow failed, 2 if the command line or the
    /// pipeline file is wrong, and 128 plus the signal's number if a signal stopped the program.
    pub fn main(self) -> ExitCode {
        ExitCode::from(self.main_with(std::env::args_os()))
    }

    /// Like [`main`](Self::main), for these arguments, of which the first is the program's name.
    pub fn main_with(self, arguments: impl IntoIterator<Item = OsString>) -> u8 {
        #[cfg(feature = "cluster")]
        flumen_cluster::work_if_asked(&self.config.services);
        let matches = help::command().get_matches_from(arguments);
        let args = CliArgs::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let mut console = Console::new(args.verbosity);
        if let Err(error) = execute(&self.config, args.command, &mut console) {
            console.error(&error);
        }
        signals::exit_status().unwrap_or(console.exit_status())
    }
}

fn execute(app: &AppConfig, command: CliCommand, console: &mut Console) -> Result<()> {
    match command {
        CliCommand::Run(args) => commands::run(app, &args, console),
        CliCommand::Status(args) => commands::status(app, &args, console),
        CliCommand::Verify(args) => commands::verify(app, &args, console),
        CliCommand::Clean(args) => commands::clean(app, &args, console),
        CliCommand::Explain(args) => commands::explain(app, &args, console),
        CliCommand::Check(args) => commands::check(app, &args, console),
        CliCommand::Show(args) => commands::show(app, &args, console),
        CliCommand::Sql(args) => commands::sql(app, args, console),
        CliCommand::Watch(args) => commands::watch(app, &args, console),
        CliCommand::Report(args) => commands::report(app, &args, console),
        CliCommand::Init(args) => commands::init(app, &args, console),
        CliCommand::Schema => commands::schema(),
        CliCommand::Completions { shell } => commands::completions(shell),
        #[cfg(feature = "cluster")]
        CliCommand::Cluster(command) => commands::cluster(app, command, console),
    }
}

//! The command line. Data goes to standard output, and all else to standard error.

mod arguments;
mod cascade;
#[cfg(feature = "cluster")]
mod cluster;
mod console;
mod explain;
mod help;
mod look;
mod output;
mod project;
mod report;
mod screen;
mod setup;
mod signals;
mod watch;

use std::process::ExitCode;

use clap::FromArgMatches;
use flumen_engine::Services;
use flumen_graph::{Flow, IntoCode, Op, Pipe};
use serde::de::DeserializeOwned;

use self::arguments::{Arguments, Command};
use self::console::Console;

/// The whole `flumen` command line, in a program that adds its own operations, schemes, taps or flows.
///
/// ```no_run
/// use flumen::arrow::array::{AsArray, BooleanArray, RecordBatch};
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
///     fn keep(&self, rows: &RecordBatch, _: &mut flumen::Context) -> flumen::Result<BooleanArray> {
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
    services: Services,
    flows: Vec<Flow>,
}

impl App {
    /// The command line as the `flumen` program has it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an operation, which is deserialised from the options of `apply`. A Function or an Aggregator that needs
    /// no options can be called by this name in expressions.
    pub fn operation<T: DeserializeOwned + IntoCode<Kind>, Kind>(self, name: &str) -> Self {
        self.services(|services| services.operations.register::<T, Kind>(name))
    }

    /// Adds schemes, taps and operations of any kind.
    pub fn services(mut self, add: impl FnOnce(&mut Services)) -> Self {
        add(&mut self.services);
        self
    }

    /// Adds a flow to those of the pipeline file, which then need not exist.
    pub fn flow(mut self, flow: Flow) -> Self {
        // For this program as a worker. Values that an operation holds here need not be those that the driver's holds.
        let is_stateless = |pipe: &&Pipe| !pipe.step().ops().iter().any(Op::holds_values);
        self.services
            .operations
            .adopt(flow.pipes().into_iter().filter(is_stateless));
        self.flows.push(flow);
        self
    }

    /// Does what the program's arguments say. The status is 0 if all went well, 1 if a flow failed, 2 if the
    /// command line or the pipeline file is wrong, and 128 plus the signal's number if one stopped it.
    pub fn main(self) -> ExitCode {
        #[cfg(feature = "cluster")]
        flumen_cluster::work_if_asked(&self.services);
        let arguments = Arguments::from_arg_matches(&help::command().get_matches())
            .unwrap_or_else(|error| error.exit());
        let mut console = Console::new(arguments.verbosity);
        let done = match arguments.command {
            Command::Cascade(command) => command.execute(self, &mut console),
            Command::Explain(arguments) => explain::explain(self, arguments, &mut console),
            Command::Look(command) => command.execute(self, &mut console),
            Command::Watch(arguments) => watch::watch(&self, &arguments, &mut console),
            Command::Report(arguments) => report::report(self, &arguments, &mut console),
            Command::Setup(command) => command.execute(self, &console),
            #[cfg(feature = "cluster")]
            Command::Cluster(command) => command.execute(self, &console),
        };
        if let Err(error) = done {
            console.error(&error);
        }
        signals::status().map_or(console.status(), ExitCode::from)
    }
}

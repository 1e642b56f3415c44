//! The commands and their flags. Clap shows the doc comments of variants and fields in `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use clap_complete::Shell;
use flumen_engine::Engine;
use flumen_exec::Settings;
use flumen_graph::Result;

#[cfg(feature = "cluster")]
use super::cluster_args::{BackendArgs, ClusterCommand};
use super::parse::{parse_param, parse_seconds, parse_size};
use super::signals;

/// Make for data: runs the flows of flumen.yaml, in parallel.
#[derive(Parser)]
#[command(name = "flumen", version)]
pub(super) struct CliArgs {
    #[command(subcommand)]
    pub(super) command: CliCommand,
    #[command(flatten)]
    pub(super) verbosity: Verbosity,
}

#[derive(Subcommand)]
pub(super) enum CliCommand {
    /// Builds the flows that are stale
    Run(RunArgs),
    /// Says what would be built, why, and over how many bytes
    Status(FlowSelectionArgs),
    /// Builds aside, from scratch, and compares with the outputs
    Verify(FlowSelectionArgs),
    /// Drops saved work, and the parts that were set aside 30 days ago; outputs stay
    Clean(CleanArgs),
    /// Shows the steps of flows, and the stages that would run them
    Explain(ExplainArgs),
    /// Reports all the mistakes in the pipeline file, and runs nothing
    Check(ProjectArgs),
    /// Shows the first rows of a flow, a pipe or a file, with their types
    Show(ShowArgs),
    /// Runs one query; FROM 'path' reads a file, a folder or a glob
    Sql(SqlArgs),
    /// Runs again whenever an input or the pipeline file changes
    Watch(WatchArgs),
    /// Writes the last run as one HTML page
    Report(ReportArgs),
    /// Starts a project in this folder, with sample data or for a file of yours
    Init(InitArgs),
    /// Prints the JSON Schema of flumen.yaml, for editors
    Schema,
    /// Prints a script that completes commands and flags in a shell
    Completions {
        #[arg(value_enum)]
        shell: Shell,
    },
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    Cluster(ClusterCommand),
}

// These flags apply to every command, and are listed after the command's own.
#[derive(Args, Clone, Copy)]
#[command(next_display_order = 900)]
pub(super) struct Verbosity {
    /// Prints errors only
    #[arg(short, long, global = true, overrides_with = "verbose")]
    pub(super) quiet: bool,
    /// Prints more: skipped flows, and each operator's rows and time
    #[arg(short, long, global = true, overrides_with = "quiet")]
    pub(super) verbose: bool,
}

#[derive(Args)]
pub(super) struct RunArgs {
    #[command(flatten)]
    pub(super) selection: FlowSelectionArgs,
    /// Builds every flow, and reuses nothing
    #[arg(long)]
    pub(super) force: bool,
}

#[derive(Args)]
pub(super) struct FlowSelectionArgs {
    /// Only these flows, by name or glob, and those that they need [default: all]
    pub(super) flows: Vec<String>,
    /// Prints the result as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) project: ProjectArgs,
}

#[derive(Args)]
pub(super) struct CleanArgs {
    /// Drops the records too, so that every flow is built again
    #[arg(long)]
    pub(super) all: bool,
    #[command(flatten)]
    pub(super) project: ProjectArgs,
}

#[derive(Args)]
pub(super) struct ExplainArgs {
    /// The flow to explain [default: all]
    pub(super) flow: Option<String>,
    /// Text, JSON, or a picture; dot is for Graphviz
    #[arg(long, value_enum, default_value = "text")]
    pub(super) format: ExplainFormat,
    #[command(flatten)]
    pub(super) project: ProjectArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum ExplainFormat {
    Text,
    Json,
    Svg,
    Dot,
}

#[derive(Args)]
pub(super) struct ShowArgs {
    /// A flow, a pipe, or a file, folder, glob or URL
    #[arg(value_name = "FLOW|PIPE|FILE", value_hint = ValueHint::AnyPath)]
    pub(super) what: String,
    /// How many rows to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    pub(super) rows: usize,
    #[command(flatten)]
    pub(super) project: ProjectArgs,
}

#[derive(Args)]
pub(super) struct SqlArgs {
    /// A SELECT; FROM '-' reads standard input
    pub(super) query: String,
    /// The file or folder to write [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    pub(super) output: Option<String>,
    /// The format to write, such as jsonl or csv.gz [default: by the path; a table on a terminal;
    /// else csv]
    #[arg(long)]
    pub(super) format: Option<String>,
    /// Gives $NAME a value, whose type is guessed
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = parse_param)]
    pub(super) params: Vec<(String, String)>,
    #[command(flatten)]
    pub(super) engine: EngineArgs,
}

#[derive(Args)]
pub(super) struct WatchArgs {
    /// Only these flows, by name or glob, and those that they need [default: all]
    pub(super) flows: Vec<String>,
    /// The least time between two looks at the inputs
    #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = parse_seconds)]
    pub(super) interval: Duration,
    #[command(flatten)]
    pub(super) project: ProjectArgs,
}

#[derive(Args)]
pub(super) struct ReportArgs {
    /// The page to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "flumen-report.html")]
    pub(super) output: PathBuf,
    #[command(flatten)]
    pub(super) project: ProjectArgs,
}

#[derive(Args)]
pub(super) struct InitArgs {
    /// A file, folder, glob or URL to start from [default: sample data]
    #[arg(value_hint = ValueHint::AnyPath)]
    pub(super) data: Option<String>,
}

// The flags of every command that reads the pipeline file.
#[derive(Args)]
pub(super) struct ProjectArgs {
    /// The pipeline file [default: flumen.yaml]
    #[arg(short, long)]
    pub(super) file: Option<PathBuf>,
    /// Overrides a parameter's default
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = parse_param)]
    pub(super) params: Vec<(String, String)>,
    #[command(flatten)]
    pub(super) engine: EngineArgs,
}

// The flags of every command that starts an engine.
#[derive(Args)]
pub(super) struct EngineArgs {
    /// Into how many partitions the work is cut [default: the cores, or those of a cluster's workers]
    #[arg(long, value_name = "N")]
    parallelism: Option<usize>,
    /// What sorts, groups and joins may hold before they spill, such as 512MiB [default: half the
    /// machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<usize>,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    backend: BackendArgs,
}

impl EngineArgs {
    /// Starts an engine in which these flags override `settings`, and which Ctrl-C interrupts.
    pub(super) fn start(&self, mut settings: Settings) -> Result<Engine> {
        settings.interrupt = signals::interrupt();
        self.apply(&mut settings)?;
        Engine::with(settings)
    }

    pub(super) fn apply(&self, settings: &mut Settings) -> Result<()> {
        if let Some(parallelism) = self.parallelism {
            settings.parallelism = parallelism;
        }
        if let Some(memory) = self.memory {
            settings.memory = memory;
        }
        #[cfg(feature = "cluster")]
        self.backend.apply(settings, self.parallelism.is_some())?;
        Ok(())
    }
}

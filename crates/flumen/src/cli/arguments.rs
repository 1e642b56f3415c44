//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use flumen_engine::{Engine, Settings};

#[cfg(feature = "cluster")]
use super::cluster;
use super::console::Verbosity;
use super::{cascade, look, report, setup, signals, watch};

/// Make for data: runs the flows of flumen.yaml, in parallel.
#[derive(Parser)]
#[command(name = "flumen", version)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) command: Command,
    #[command(flatten)]
    pub(super) verbosity: Verbosity,
}

#[derive(Subcommand)]
pub(super) enum Command {
    #[command(flatten)]
    Cascade(cascade::Command),
    /// Shows the steps of flows, and the stages that would run them
    Explain(Explain),
    #[command(flatten)]
    Look(look::Command),
    /// Runs again whenever an input or the pipeline file changes
    Watch(watch::Arguments),
    /// Writes the last run as one HTML page
    Report(report::Arguments),
    #[command(flatten)]
    Setup(setup::Command),
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    Cluster(cluster::Command),
}

#[derive(Args)]
pub(super) struct Explain {
    /// The flow to explain [default: all]
    pub(super) flow: Option<String>,
    /// Text, JSON, or a picture; dot is for Graphviz
    #[arg(long, value_enum, default_value = "text")]
    pub(super) format: ExplainFormat,
    #[command(flatten)]
    pub(super) project: Project,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum ExplainFormat {
    Text,
    Json,
    Svg,
    Dot,
}

#[derive(Args)]
pub(super) struct Project {
    /// The pipeline file [default: flumen.yaml]
    #[arg(short, long)]
    pub(super) file: Option<PathBuf>,
    /// Overrides a parameter's default
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    pub(super) params: Vec<(String, String)>,
    #[command(flatten)]
    pub(super) resources: Resources,
}

#[derive(Args)]
pub(super) struct Resources {
    /// Into how many partitions the work is cut [default: the cores]
    #[arg(long, value_name = "N")]
    parallelism: Option<usize>,
    /// What sorts, groups and joins may hold before they spill, such as 512MiB [default: half the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<usize>,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    cluster: cluster::Choice,
}

impl Resources {
    /// An engine with these in place of what `settings` has.
    pub(super) fn engine(&self, settings: Settings) -> flumen_graph::Result<Engine> {
        let (parallelism, memory) = (
            self.parallelism.unwrap_or(settings.parallelism),
            self.memory.unwrap_or(settings.memory),
        );
        let settings = Settings {
            parallelism,
            memory,
            interrupt: signals::interrupt(),
            ..settings
        };
        #[cfg(feature = "cluster")]
        let settings = self.cluster.apply(settings)?;
        Engine::with(settings)
    }
}

pub(super) fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}

pub(super) fn size(text: &str) -> Result<usize, &'static str> {
    const WRONG: &str = "write it as 512MiB or 4GB";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_lowercase();
    let base: f64 = if unit.len() == 2 && unit.ends_with('b') {
        1000.0
    } else {
        1024.0
    };
    let prefix = unit.trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == prefix)
        .ok_or(WRONG)?;
    Ok((number.trim().parse::<f64>().map_err(|_| WRONG)? * base.powi(power as i32)) as usize)
}

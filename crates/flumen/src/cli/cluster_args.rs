//! The flags that choose a cluster, and the commands that set one up and run its nodes.

use std::env;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, Subcommand};
use flumen_cluster::{Cluster, Credentials};
use flumen_exec::{MAX_PARALLELISM, Settings};
use flumen_graph::{Error, Result};
use flumen_taps::Address;

use super::parse::parse_size;

const SCHEDULER_PORT: u16 = 7411;
const ANY_PORT: u16 = 0;

#[derive(Subcommand)]
pub(super) enum ClusterCommand {
    /// Sets up a standing cluster, or shows what one is doing
    #[command(subcommand)]
    Cluster(ClusterSubcommand),
    /// Runs the scheduler of a standing cluster
    Scheduler(SchedulerArgs),
    /// Runs tasks for the scheduler of a standing cluster
    Worker(WorkerArgs),
}

#[derive(Subcommand)]
pub(super) enum ClusterSubcommand {
    /// Makes the certificates that every node of a cluster needs
    Init(CertificateArgs),
    /// Shows the workers of a standing cluster, its jobs and their stages
    Status(ClusterStatusArgs),
}

#[derive(Args)]
pub(super) struct ClusterStatusArgs {
    /// The cluster's scheduler
    #[arg(value_name = "HOST:PORT", default_value = "127.0.0.1:7411")]
    pub(super) scheduler: String,
    /// Prints JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) certificates: CertificateArgs,
}

#[derive(Args)]
pub(super) struct SchedulerArgs {
    /// Where drivers and workers call it; the port is 7411 unless one is given
    #[arg(long, value_name = "IP[:PORT]", default_value = "127.0.0.1")]
    #[arg(value_parser = parse_socket::<SCHEDULER_PORT>)]
    pub(super) listen: SocketAddr,
    #[command(flatten)]
    pub(super) certificates: CertificateArgs,
}

#[derive(Args)]
pub(super) struct WorkerArgs {
    /// The scheduler to join
    #[arg(value_name = "HOST:PORT")]
    pub(super) scheduler: String,
    /// Where other workers fetch its rows; any free port unless one is given
    #[arg(long, value_name = "IP[:PORT]", default_value = "127.0.0.1")]
    #[arg(value_parser = parse_socket::<ANY_PORT>)]
    pub(super) listen: SocketAddr,
    /// The name or address by which other workers know this machine [default: that of --listen]
    #[arg(long, value_name = "HOST")]
    pub(super) advertise: Option<String>,
    /// How many tasks it runs at once [default: the cores]
    #[arg(long, value_name = "N")]
    pub(super) tasks: Option<usize>,
    /// What its sorts, groups and joins may hold before they spill [default: half the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub(super) memory: Option<usize>,
    /// A folder on its own disk, for spills and staged rows [default: the system's temporary
    /// folder]
    #[arg(long, value_name = "FOLDER")]
    pub(super) scratch: Option<PathBuf>,
    #[command(flatten)]
    pub(super) certificates: CertificateArgs,
}

#[derive(Args)]
pub(super) struct CertificateArgs {
    /// A standing cluster's certificates [default: $FLUMEN_CERTIFICATES, or
    /// ~/.config/flumen/cluster]
    #[arg(long, value_name = "FOLDER")]
    certificates: Option<PathBuf>,
}

impl CertificateArgs {
    /// The folder that the flag names, or else the environment, or else the default.
    pub(super) fn folder(&self) -> Result<PathBuf> {
        let from_flag = self.certificates.clone();
        if let Some(folder) = from_flag.or_else(|| path_from_env("FLUMEN_CERTIFICATES")) {
            return Ok(folder);
        }
        let in_home = || Some(env::home_dir()?.join(".config"));
        let Some(config) = path_from_env("XDG_CONFIG_HOME").or_else(in_home) else {
            let error = Error::mistake("there is no home folder to keep certificates in");
            return Err(error.with_hint("name one with `--certificates`"));
        };
        Ok(config.join("flumen/cluster"))
    }

    pub(super) fn load(&self) -> Result<Credentials> {
        Credentials::load(&self.folder()?)
    }
}

// The flags that say where a command's jobs run.
#[derive(Args)]
pub(super) struct BackendArgs {
    /// Runs on N worker processes of this machine, or on the standing cluster of this scheduler
    #[arg(long, value_name = "local:N|HOST:PORT")]
    cluster: Option<String>,
    /// A folder or URL for the run's temporary files, which every node of a cluster must reach
    #[arg(long, value_name = "PATH")]
    scratch: Option<String>,
    #[command(flatten)]
    certificates: CertificateArgs,
}

impl BackendArgs {
    /// Unless `has_parallelism`, a cluster sets the parallelism to the cores of its workers.
    pub(super) fn apply(&self, settings: &mut Settings, has_parallelism: bool) -> Result<()> {
        if let Some(folder) = &self.scratch {
            settings.scratch = Some(Address::parse(folder, Path::new("."))?.join("scratch"));
        }
        let Some(address) = &self.cluster else {
            return Ok(());
        };
        let malformed =
            || Error::mistake("`--cluster` takes `local:N`, or a scheduler's HOST:PORT");
        let cluster = match address.rsplit_once(':') {
            None => return Err(malformed()),
            Some(("local", workers)) => {
                Cluster::local(workers.parse().map_err(|_| malformed())?, settings)?
            }
            Some(_) => {
                // Other machines cannot reach this one's temporary folder, but they must be able to
                // reach the project's.
                let in_project = Address::parse(".flumen/scratch", &settings.folder)?;
                settings.scratch.get_or_insert(in_project);
                Cluster::at(address, self.certificates.load()?)?
            }
        };
        if !has_parallelism && let Some(slots) = cluster.task_slots() {
            settings.parallelism = slots.min(MAX_PARALLELISM);
        }
        settings.backend = Arc::new(cluster);
        Ok(())
    }
}

/// The value of an environment variable, unless it is unset or empty.
fn path_from_env(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.into())
}

/// Parses `IP:PORT`, or a bare `IP`.
fn parse_socket<const DEFAULT_PORT: u16>(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(ip) = text.parse::<IpAddr>() {
        return Ok(SocketAddr::new(ip, DEFAULT_PORT));
    }
    text.parse()
        .map_err(|_| "write it as 10.0.0.5 or 10.0.0.5:7411; 0.0.0.0 is every address")
}

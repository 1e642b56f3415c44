//! `--cluster`, and the commands that set up a standing cluster and run its nodes.

use std::env;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use flumen_cluster::{Cluster, Credentials, Scheduler, Worker};
use flumen_engine::Settings;
use flumen_graph::{Error, Result};
use flumen_taps::Address;

use super::arguments::size;
use super::console::Console;
use super::{App, signals};

const SCHEDULER_PORT: u16 = 7411;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Sets up a standing cluster
    #[command(subcommand)]
    Cluster(Setup),
    /// Runs the scheduler of a standing cluster
    Scheduler {
        /// Where drivers and workers call it; the port is 7411 unless one is given
        #[arg(long, value_name = "IP[:PORT]", default_value = "127.0.0.1", value_parser = socket::<SCHEDULER_PORT>)]
        listen: SocketAddr,
        #[command(flatten)]
        certificates: Certificates,
    },
    /// Runs tasks for the scheduler of a standing cluster
    Worker {
        /// The scheduler to join
        #[arg(value_name = "HOST:PORT")]
        scheduler: String,
        /// Where other workers fetch its rows; any free port unless one is given
        #[arg(long, value_name = "IP[:PORT]", default_value = "127.0.0.1", value_parser = socket::<0>)]
        listen: SocketAddr,
        /// The name or address by which other workers know this machine [default: that of --listen]
        #[arg(long, value_name = "HOST")]
        advertise: Option<String>,
        /// How many tasks it runs at once [default: the cores]
        #[arg(long, value_name = "N")]
        tasks: Option<usize>,
        /// What its sorts, groups and joins may hold before they spill [default: half the machine's]
        #[arg(long, value_name = "SIZE", value_parser = size)]
        memory: Option<usize>,
        /// A folder on its own disk, for spills and staged rows [default: the system's temporary folder]
        #[arg(long, value_name = "FOLDER")]
        scratch: Option<PathBuf>,
        #[command(flatten)]
        certificates: Certificates,
    },
}

#[derive(Subcommand)]
pub(super) enum Setup {
    /// Makes the certificates that every node of a cluster needs
    Init {
        #[command(flatten)]
        certificates: Certificates,
    },
}

#[derive(Args)]
pub(super) struct Certificates {
    /// A standing cluster's certificates [default: $FLUMEN_CERTIFICATES, or ~/.config/flumen/cluster]
    #[arg(long, value_name = "FOLDER")]
    certificates: Option<PathBuf>,
}

/// Where a command's jobs run.
#[derive(Args)]
pub(super) struct Choice {
    /// Runs on N worker processes of this machine, or on the standing cluster of this scheduler
    #[arg(long, value_name = "local:N|HOST:PORT")]
    cluster: Option<String>,
    /// A folder or URL for the run's temporary files, which every node of a cluster must reach
    #[arg(long, value_name = "PATH")]
    scratch: Option<String>,
    #[command(flatten)]
    certificates: Certificates,
}

impl Command {
    pub(super) fn execute(self, app: App, console: &Console) -> Result<()> {
        let verbosity = console.verbosity;
        let say = move |line: &str| Console::new(verbosity).say(line);
        match self {
            Self::Cluster(Setup::Init { certificates }) => {
                let folder = certificates.folder()?;
                Credentials::generate()?.save(&folder)?;
                console.say(format_args!(
                    "made {}: copy it to every node, and keep it secret",
                    folder.display()
                ));
                Ok(())
            }
            Self::Scheduler {
                listen,
                certificates,
            } => Scheduler { listen }.run(certificates.load()?, &signals::interrupt(), say),
            Self::Worker {
                scheduler,
                listen,
                advertise,
                tasks,
                memory,
                scratch,
                certificates,
            } => {
                let machine = Settings::default();
                let (tasks, memory) = (
                    tasks.unwrap_or(machine.parallelism),
                    memory.unwrap_or(machine.memory),
                );
                let scratch = scratch.unwrap_or_else(env::temp_dir);
                let worker = Worker {
                    scheduler,
                    listen,
                    advertise,
                    tasks,
                    memory,
                    scratch,
                    services: app.services,
                };
                worker.run(certificates.load()?, &signals::interrupt(), say)
            }
        }
    }
}

impl Certificates {
    fn folder(&self) -> Result<PathBuf> {
        let variable = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let configuration =
            variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")));
        let given = self
            .certificates
            .clone()
            .or_else(|| variable("FLUMEN_CERTIFICATES"));
        given
            .or_else(|| Some(configuration?.join("flumen/cluster")))
            .ok_or_else(|| {
                Error::mistake("there is no home folder to keep certificates in")
                    .with_hint("name one with `--certificates`")
            })
    }

    fn load(&self) -> Result<Credentials> {
        Credentials::load(&self.folder()?)
    }
}

impl Choice {
    pub(super) fn apply(&self, mut settings: Settings) -> Result<Settings> {
        if let Some(folder) = &self.scratch {
            settings.scratch = Some(Address::parse(folder, ".".as_ref())?.join("scratch"));
        }
        let Some(cluster) = &self.cluster else {
            return Ok(settings);
        };
        let unknown = || Error::mistake("`--cluster` takes `local:N`, or a scheduler's HOST:PORT");
        settings.backend = Arc::new(match cluster.rsplit_once(':').ok_or_else(unknown)? {
            ("local", workers) => {
                Cluster::local(workers.parse().map_err(|_| unknown())?, &settings)?
            }
            _ => {
                // The system's temporary folder is this machine's alone.
                settings
                    .scratch
                    .get_or_insert(Address::parse(".flumen/scratch", &settings.folder)?);
                Cluster::at(cluster, self.certificates.load()?)?
            }
        });
        Ok(settings)
    }
}

fn socket<const PORT: u16>(text: &str) -> Result<SocketAddr, &'static str> {
    let bare = text.parse().map(|ip: IpAddr| SocketAddr::new(ip, PORT));
    bare.or_else(|_| text.parse())
        .map_err(|_| "write it as 10.0.0.5 or 10.0.0.5:7411; 0.0.0.0 is every address")
}

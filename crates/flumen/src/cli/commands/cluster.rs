//! `flumen cluster`, `flumen scheduler` and `flumen worker`.

use flumen_cluster::{ClusterStatus, Credentials, Scheduler, Worker};
use flumen_graph::Result;

use crate::cli::cluster_args::{ClusterCommand, ClusterSubcommand};
use crate::cli::config::AppConfig;
use crate::cli::console::Console;
use crate::cli::output::{print_bytes, print_json};
use crate::cli::signals;

pub(in crate::cli) fn cluster(
    app: &AppConfig,
    command: ClusterCommand,
    console: &Console,
) -> Result<()> {
    // A node logs from its own threads, so it cannot borrow the console.
    let node_console = Console::new(console.verbosity);
    let log = move |line: &str| node_console.info(line);
    match command {
        ClusterCommand::Cluster(ClusterSubcommand::Init(certificates)) => {
            let folder = certificates.folder()?;
            Credentials::generate()?.save(&folder)?;
            console.info(format_args!(
                "made {}: copy it to every node, and keep it secret",
                folder.display()
            ));
            Ok(())
        }
        ClusterCommand::Cluster(ClusterSubcommand::Status(args)) => {
            let status = ClusterStatus::fetch(&args.scheduler, args.certificates.load()?)?;
            if args.json {
                print_json(&status)
            } else {
                print_bytes(status.to_string().as_bytes())
            }
        }
        ClusterCommand::Scheduler(args) => {
            let scheduler = Scheduler {
                listen: args.listen,
            };
            scheduler.run(args.certificates.load()?, &signals::interrupt(), log)
        }
        ClusterCommand::Worker(args) => {
            let defaults = app.settings();
            let worker = Worker {
                scheduler: args.scheduler,
                listen: args.listen,
                advertise: args.advertise,
                tasks: args.tasks.unwrap_or(defaults.parallelism),
                memory: args.memory.unwrap_or(defaults.memory),
                scratch: args.scratch.unwrap_or_else(std::env::temp_dir),
                services: defaults.services,
            };
            worker.run(args.certificates.load()?, &signals::interrupt(), log)
        }
    }
}

//! A cluster on this machine, which lives as long as its driver.
//!
//! The scheduler runs inside the driver, and each worker is a child process. A worker reads its
//! configuration, which includes throwaway certificates, from standard input, and exits when that
//! pipe is closed. The system closes the pipe however the driver dies, so no worker is left behind.
//!
//! The workers share one folder, so each reads the others' shuffle files straight from the disk.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::physical_plan::ExecutionPlan;
use flumen_base::{Error, Result, cores};
use flumen_exec::{Interrupt, Settings, scratch_of};
use flumen_tables::Services;
use flumen_taps::Staging;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::background::BackgroundGuard;
use super::client::SchedulerClient;
use crate::connection::NodeIdentity;
use crate::credentials::{Credentials, PemBundle};
use crate::process::{SHUTDOWN_GRACE, first_argument, launcher};
use crate::scheduler;
use crate::worker::{MIN_WORKER_MEMORY, Worker, stage_work_dir};

/// The only argument of a worker process, by which it knows its role.
const WORKER_ARGUMENT: &str = "--flumen-local-worker";
const MAX_WORKERS: usize = 256;
/// How many times a worker that dies is replaced.
const MAX_RESTARTS: usize = 8;
const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Whether this program calls [`work_if_asked`]. If it did not, a worker process would run the
/// driver's `main`, and start workers of its own.
static CAN_BE_WORKER: AtomicBool = AtomicBool::new(false);

/// The number of workers in a local cluster, and each one's share of the machine.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct LocalClusterSize {
    workers: usize,
    tasks_per_worker: usize,
    memory_per_worker: usize,
}

impl LocalClusterSize {
    pub(super) fn new(workers: usize, settings: &Settings) -> Result<Self> {
        if !(1..=MAX_WORKERS).contains(&workers) {
            return Err(Error::mistake(format!(
                "a local cluster has from 1 to {MAX_WORKERS} workers"
            )));
        }
        if !CAN_BE_WORKER.load(Ordering::Relaxed) {
            let error = Error::mistake("this program cannot be a local cluster's worker");
            return Err(
                error.with_hint("call `flumen::cluster::work_if_asked` at the start of `main`")
            );
        }
        let tasks = settings.parallelism.clamp(1, cores());
        Ok(Self {
            workers,
            tasks_per_worker: tasks.div_ceil(workers),
            memory_per_worker: (settings.memory / workers).max(MIN_WORKER_MEMORY),
        })
    }

    pub(super) fn task_slots(self) -> usize {
        self.workers * self.tasks_per_worker
    }
}

/// Dropping this stops the workers, and then removes their folder.
pub(super) struct LocalWorkers {
    _processes: BackgroundGuard,
    _work_dir: Staging,
}

/// What the driver writes to a worker's standard input, as one line of JSON.
#[derive(Serialize, Deserialize)]
struct LocalWorkerConfig {
    scheduler: String,
    credentials: PemBundle,
    work_dir: PathBuf,
    size: LocalClusterSize,
}

/// Lets this program serve as a local cluster's worker. Call it at the start of `main`.
///
/// In a process that [`Cluster::local`](crate::Cluster::local) started, this runs tasks with the
/// given services and then exits. In any other process it returns at once.
pub fn work_if_asked(services: &Services) {
    CAN_BE_WORKER.store(true, Ordering::Relaxed);
    if first_argument().is_none_or(|argument| argument != WORKER_ARGUMENT) {
        return;
    }
    if let Err(error) = run_worker(services) {
        eprintln!("error: a worker stopped: {error}");
        std::process::exit(1);
    }
    std::process::exit(0);
}

fn run_worker(services: &Services) -> Result<()> {
    let Some(line) = io::stdin().lines().next() else {
        return Ok(());
    };
    let config: LocalWorkerConfig = serde_json::from_str(&line?).map_err(Error::mistake)?;
    let worker = Worker {
        scheduler: config.scheduler,
        listen: ANY_LOOPBACK_PORT,
        advertise: None,
        tasks: config.size.tasks_per_worker,
        memory: config.size.memory_per_worker,
        scratch: config.work_dir,
        services: services.clone(),
    };
    worker.run_local(
        Credentials(config.credentials),
        &interrupt_on_end_of_input(),
    )
}

/// An interrupt that is raised when standard input is closed.
fn interrupt_on_end_of_input() -> Interrupt {
    let interrupt = Interrupt::default();
    let raised_by_thread = interrupt.clone();
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        raised_by_thread.raise();
    });
    interrupt
}

/// Starts the scheduler on the current runtime, and the worker processes.
pub(super) fn start(
    size: LocalClusterSize,
    first_job: &Arc<dyn ExecutionPlan>,
    services: &Services,
) -> Result<(SchedulerClient, LocalWorkers)> {
    let credentials = Credentials::generate()?;
    let identity = NodeIdentity::local(credentials.clone());
    let (address, server) = scheduler::bind(&identity, ANY_LOOPBACK_PORT, Arc::new(|_| {}))?;
    tokio::spawn(server);

    let scratch = folder_beside_scratch(first_job).unwrap_or_else(std::env::temp_dir);
    let work_dir = stage_work_dir(services, &scratch)?;
    let config = LocalWorkerConfig {
        scheduler: address.to_string(),
        credentials: credentials.0,
        work_dir: work_dir.folder().as_str().into(),
        size,
    };
    let config = serde_json::to_string(&config).map_err(Error::internal)? + "\n";
    let mut processes = Vec::new();
    for _ in 0..size.workers {
        processes.push(spawn_worker()?);
    }
    let (processes, _) = BackgroundGuard::spawn(|stop| async move {
        let supervise = |process| supervise(process, &config, &stop);
        join_all(processes.into_iter().map(supervise)).await;
    });

    let client = SchedulerClient {
        address: address.to_string(),
        identity,
    };
    let workers = LocalWorkers {
        _processes: processes,
        _work_dir: work_dir,
    };
    Ok((client, workers))
}

/// The parent of a job's scratch folder, if that is local. Workers keep their files there, so that
/// they use the disk to which the job would spill when embedded.
fn folder_beside_scratch(job: &Arc<dyn ExecutionPlan>) -> Option<PathBuf> {
    let scratch = scratch_of(job)?;
    Some(scratch.local_path()?.parent()?.to_owned())
}

fn spawn_worker() -> Result<Child> {
    let (program, arguments) = launcher()?;
    // In a process group of its own, a worker does not get the terminal's Ctrl-C. The driver then
    // decides in what order things stop.
    Command::new(program)
        .args(arguments)
        .arg(WORKER_ARGUMENT)
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()
        .map_err(|why| Error::io(format!("cannot start a worker process: {why}")))
}

/// Keeps one worker running until `stop` is raised, and replaces it a few times if it dies.
async fn supervise(mut worker: Child, config: &str, stop: &Interrupt) {
    let mut restarts = 0;
    loop {
        let mut stdin = worker.stdin.take();
        if let Some(stdin) = &mut stdin {
            // If the worker has died already, the wait below notices.
            let _ = stdin.write_all(config.as_bytes()).await;
        }
        tokio::select! {
            _ = worker.wait() => {}
            _ = stop.wait() => {
                // Closing its standard input asks the worker to exit.
                drop(stdin);
                if timeout(SHUTDOWN_GRACE, worker.wait()).await.is_err() {
                    let _ = worker.kill().await;
                }
                return;
            }
        }
        if restarts == MAX_RESTARTS {
            return;
        }
        restarts += 1;
        let Ok(replacement) = spawn_worker() else {
            return;
        };
        worker = replacement;
    }
}

//! A cluster on this machine, which lives as long as its driver.
//!
//! A worker gets its brief, throwaway certificates included, on standard input, and ends when that is closed. The
//! system closes it however the driver dies.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flumen_engine::{Interrupt, Services, Settings, scratch_of};
use flumen_graph::{Error, Result};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::{Background, Line};
use crate::credentials::Pems;
use crate::link::{self, Membership, WINDING_DOWN};
use crate::{Credentials, Plan, Worker, scheduler};

/// The only argument of a worker process.
const ROLE: &str = "--flumen-local-worker";
const MAX_WORKERS: usize = 256;
/// How often a worker that dies is replaced.
const MAX_RESTARTS: usize = 8;
const MIN_MEMORY: usize = 16 << 20;
const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Unless it is set, a worker process would run the driver's `main`, and start workers of its own.
static CAN_WORK: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Size {
    workers: usize,
    tasks_each: usize,
    memory_each: usize,
}

#[derive(Serialize, Deserialize)]
struct Brief {
    scheduler: String,
    credentials: Pems,
    scratch: PathBuf,
    size: Size,
}

impl Size {
    pub(super) fn new(workers: usize, settings: &Settings) -> Result<Self> {
        if !(1..=MAX_WORKERS).contains(&workers) {
            return Err(Error::mistake(format!(
                "a local cluster has from 1 to {MAX_WORKERS} workers"
            )));
        }
        if !CAN_WORK.load(Ordering::Relaxed) {
            return Err(
                Error::mistake("this program cannot be a local cluster's worker")
                    .with_hint("call `flumen::cluster::work_if_asked` at the start of `main`"),
            );
        }
        let tasks_each = settings
            .parallelism
            .clamp(1, link::cores())
            .div_ceil(workers);
        Ok(Self {
            workers,
            tasks_each,
            memory_each: (settings.memory / workers).max(MIN_MEMORY),
        })
    }
}

/// In a process that [`Cluster::local`](crate::Cluster::local) started, runs tasks with these services and then
/// exits. In any other it returns at once. Call it at the start of `main`.
pub fn work_if_asked(services: &Services) {
    CAN_WORK.store(true, Ordering::Relaxed);
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == ROLE)
    {
        let worked =
            work(services).inspect_err(|error| eprintln!("error: a worker stopped: {error}"));
        std::process::exit(worked.is_err().into());
    }
}

fn work(services: &Services) -> Result<()> {
    let Some(brief) = io::stdin().lines().next() else {
        return Ok(());
    };
    let Brief {
        scheduler,
        credentials,
        scratch,
        size,
    } = serde_json::from_str(&brief?).map_err(Error::mistake)?;
    let interrupt = Interrupt::default();
    let orphaned = interrupt.clone();
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        orphaned.raise();
    });
    let worker = Worker {
        scheduler,
        listen: ANY_LOOPBACK_PORT,
        advertise: None,
        tasks: size.tasks_each,
        memory: size.memory_each,
        scratch,
        services: services.clone(),
    };
    worker.serve(
        Membership::local(Credentials(credentials)),
        false,
        &interrupt,
        &|_| {},
    )
}

/// Starts the scheduler and the workers, on the current runtime.
pub(super) fn start(size: Size, first_job: &Plan) -> Result<(Line, Background)> {
    let credentials = Credentials::generate()?;
    let membership = Membership::local(credentials.clone());
    let (address, serving) = scheduler::serve(&membership, ANY_LOOPBACK_PORT, Arc::new(|_| {}))?;
    tokio::spawn(serving);

    // On the disk that the run would spill to when embedded.
    let beside =
        scratch_of(first_job).and_then(|scratch| Some(scratch.local_path()?.parent()?.to_owned()));
    let (scheduler, scratch) = (
        address.to_string(),
        beside.unwrap_or_else(std::env::temp_dir),
    );
    let brief = Brief {
        scheduler: scheduler.clone(),
        credentials: credentials.0,
        scratch,
        size,
    };
    let brief = serde_json::to_string(&brief).map_err(Error::internal)? + "\n";
    let workers = (0..size.workers)
        .map(|_| spawn())
        .collect::<Result<Vec<_>>>()?;
    let (workers, _) = Background::spawn(|dismissed| async move {
        join_all(
            workers
                .into_iter()
                .map(|worker| supervise(worker, &brief, &dismissed)),
        )
        .await;
    });
    Ok((
        Line {
            scheduler,
            membership,
        },
        workers,
    ))
}

fn spawn() -> Result<Child> {
    // In a group of its own it does not hear Ctrl-C, so the driver decides in what order things end.
    let spawned = Command::new(link::executable()?)
        .arg(ROLE)
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn();
    spawned.map_err(|why| Error::io(format!("cannot start a worker process: {why}")))
}

async fn supervise(mut worker: Child, brief: &str, dismissed: &Interrupt) {
    for restarts in 0.. {
        let mut lifeline = worker.stdin.take();
        if let Some(lifeline) = &mut lifeline {
            // A worker that has died already is noticed below.
            let _ = lifeline.write_all(brief.as_bytes()).await;
        }
        tokio::select! {
            _ = worker.wait() => {}
            _ = dismissed.wait() => {
                drop(lifeline);
                if timeout(WINDING_DOWN, worker.wait()).await.is_err() {
                    let _ = worker.kill().await;
                }
                return;
            }
        }
        let Some(Ok(replacement)) = (restarts < MAX_RESTARTS).then(spawn) else {
            return;
        };
        worker = replacement;
    }
}

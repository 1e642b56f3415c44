//! [`Worker`]: starts a worker's runtimes and shuffle server, and keeps it connected.

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_executor::flight_service::BallistaFlightService;
use flumen_base::{Error, ErrorKind, Result};
use flumen_exec::Interrupt;
use flumen_tables::Services;
use flumen_taps::{Address, Staging};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::time::timeout;

use super::env::{WorkerEnv, session_state};
use super::session::{WorkerSession, WorkerSessionConfig};
use crate::connection::{NodeIdentity, check_scheduler_address, format_host};
use crate::credentials::Credentials;
use crate::process::new_runtime;

pub(crate) const MIN_WORKER_MEMORY: usize = 16 << 20;
const MAX_TASKS: usize = 4096;
const MAX_SHUFFLE_BUFFER: usize = 128 << 20;
const TASKS_PER_NETWORK_THREAD: usize = 4;
const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

/// A node that runs tasks for a scheduler.
pub struct Worker {
    /// The scheduler's `HOST:PORT`.
    pub scheduler: String,
    /// Where the worker serves its shuffle files to other workers. Port 0 means any free port.
    pub listen: SocketAddr,
    /// The host by which other workers reach this one. The default is the host of `listen` or, if
    /// that is `0.0.0.0`, the address that the scheduler sees.
    pub advertise: Option<String>,
    /// How many tasks the worker runs at once.
    pub tasks: usize,
    /// The bytes that all its sorts, groups and joins may hold before they spill.
    pub memory: usize,
    /// A folder on the worker's own disk, for spills and shuffle files.
    pub scratch: PathBuf,
    /// The taps, schemes and operations that tasks may name.
    pub services: Services,
}

impl Worker {
    /// Works until interrupted, and calls `log` on joining and on losing the scheduler.
    ///
    /// The worker waits for a scheduler that is down, and gives up only if it is rejected.
    pub fn run(
        self,
        credentials: Credentials,
        interrupt: &Interrupt,
        log: impl Fn(&str),
    ) -> Result<()> {
        check_scheduler_address(&self.scheduler)?;
        if !(1..=MAX_TASKS).contains(&self.tasks) {
            return Err(Error::mistake(format!(
                "a worker runs from 1 to {MAX_TASKS} tasks at once"
            )));
        }
        if self.memory < MIN_WORKER_MEMORY {
            return Err(Error::mistake("the memory must be at least 16 MiB"));
        }
        let identity = NodeIdentity::standing(credentials)?;
        let staging = stage_work_dir(&self.services, &self.scratch)?;
        let is_local = false;
        self.serve(
            identity,
            staging.folder().as_str(),
            is_local,
            interrupt,
            &log,
        )
    }

    /// Works silently for a local cluster, until interrupted. The driver has made `scratch` as the
    /// work folder of all its workers.
    pub(crate) fn run_local(self, credentials: Credentials, interrupt: &Interrupt) -> Result<()> {
        let identity = NodeIdentity::local(credentials);
        let work_dir = self.scratch.to_string_lossy();
        let is_local = true;
        self.serve(identity, &work_dir, is_local, interrupt, &|_| {})
    }

    fn serve(
        &self,
        identity: NodeIdentity,
        work_dir: &str,
        is_local: bool,
        interrupt: &Interrupt,
        log: &dyn Fn(&str),
    ) -> Result<()> {
        raise_open_file_limit();
        let network_threads = self.tasks.div_ceil(TASKS_PER_NETWORK_THREAD);
        let network_runtime = new_runtime("flumen-network", network_threads)?;
        let task_runtime = new_runtime("flumen-task", self.tasks.max(2))?;
        let memory_per_task = self.memory / self.tasks;
        let env = Arc::new(WorkerEnv {
            identity,
            services: Arc::new(self.services.clone()),
            session_state: session_state(self.memory, self.tasks, work_dir.as_ref())?,
            work_dir: work_dir.into(),
            shuffle_buffer: (memory_per_task / 4).min(MAX_SHUFFLE_BUFFER),
            network_runtime: network_runtime.handle().clone(),
            task_runtime: task_runtime.handle().clone(),
        });
        let result = network_runtime.block_on(async {
            let config = WorkerSessionConfig {
                scheduler: self.scheduler.clone(),
                host: self.advertised_host(),
                port: start_shuffle_server(&env, self.listen)?,
                slots: self.tasks as u32,
                is_local,
            };
            stay_connected(&env, &config, interrupt, log).await
        });
        // A task that is stuck in the user's code must not keep the process alive.
        task_runtime.shutdown_background();
        network_runtime.shutdown_background();
        result
    }

    /// The host at which other workers reach this one, or `None` to let the scheduler find out.
    fn advertised_host(&self) -> Option<String> {
        match &self.advertise {
            Some(host) => Some(host.parse().map_or_else(|_| host.clone(), format_host)),
            None if self.listen.ip().is_unspecified() => None,
            None => Some(format_host(self.listen.ip())),
        }
    }
}

/// Makes a folder in `scratch` for spills and shuffle files.
///
/// It is a staging folder, so that the next worker removes it if this one is killed. It holds the
/// user's rows, so nobody else may read it.
pub(crate) fn stage_work_dir(services: &Services, scratch: &Path) -> Result<Staging> {
    let beside = Address::parse("flumen-worker", scratch)?;
    let staging = services.taps.stage(&beside)?;
    fs::set_permissions(staging.folder().as_str(), Permissions::from_mode(0o700))?;
    Ok(staging)
}

/// A merge holds a file open for each partition. A failure to raise the limit is ignored, since
/// only the widest jobs need it.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Starts Ballista's Arrow Flight server for the shuffle files, and returns its port.
fn start_shuffle_server(env: &WorkerEnv, listen: SocketAddr) -> Result<u16> {
    let (server, socket) = env.identity.listen(listen)?;
    let port = socket.local_addr()?.port();
    let service = FlightServiceServer::new(BallistaFlightService::new(env.work_dir.clone()));
    tokio::spawn(server.serve_with_incoming(service, socket));
    Ok(port)
}

/// Runs one session after another, until the worker is interrupted or rejected.
async fn stay_connected(
    env: &Arc<WorkerEnv>,
    config: &WorkerSessionConfig,
    interrupt: &Interrupt,
    log: &dyn Fn(&str),
) -> Result<()> {
    let mut last_logged = None;
    loop {
        let mut session = WorkerSession::new(env, config);
        let error = tokio::select! {
            Err(error) = session.run(log) => error,
            interrupted = interrupt.wait() => interrupted,
        };
        let had_joined = session.has_joined();
        session.close().await;
        match error.kind() {
            ErrorKind::Cancelled => return Ok(()),
            ErrorKind::Io => {
                // While the scheduler stays down, the same error is logged only once.
                if had_joined || last_logged.as_ref() != Some(&error) {
                    log(&format!("{}; still trying", error.message()));
                    last_logged = Some(error);
                }
            }
            _ => return Err(error),
        }
        let _ = timeout(RECONNECT_INTERVAL, interrupt.wait()).await;
    }
}

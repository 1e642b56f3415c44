//! What runs share: settings, threads and the memory pool.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryPool;
use flumen_graph::{Error, Result};
use flumen_taps::Address;
use tokio::runtime::{Handle, Runtime};

use crate::{Backend, Embedded, Interrupt, Run, Services, memory, session};

pub(crate) const MAX_PARALLELISM: usize = 4096;
const MIN_MEMORY: usize = 16 << 20;
/// A stream polls the one below it, so a long flow needs a deep stack. Only the pages that are touched count.
const TASK_STACK: usize = 64 << 20;

/// How an [`Engine`] works. No setting but `timezone` changes a flow's rows.
#[derive(Clone)]
pub struct Settings {
    /// Into how many partitions the work is cut; the cores by default.
    pub parallelism: usize,
    /// The bytes that sorts, groups and joins may hold before they spill; half the machine's by default.
    pub memory: usize,
    /// The rows in a batch, after a step that regroups them.
    pub batch_size: usize,
    /// The folder that paths are relative to; the current one by default.
    pub folder: PathBuf,
    /// The zone whose days instants fall on, such as `Europe/Berlin`; UTC by default.
    pub timezone: Option<String>,
    /// Where spools, spills and reports go, which every task must be able to reach. By default a cascade keeps them
    /// with its records, and an action in the system's temporary folder.
    pub scratch: Option<Address>,
    /// The taps, schemes and operations that flows may name.
    pub services: Services,
    /// What executes plans.
    pub backend: Arc<dyn Backend>,
    /// Raise a clone of it to stop the engine's jobs.
    pub interrupt: Interrupt,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            parallelism: cores(),
            memory: memory::default_limit(),
            batch_size: 8192,
            folder: ".".into(),
            timezone: None,
            scratch: None,
            services: Services::default(),
            backend: Arc::new(Embedded),
            interrupt: Interrupt::default(),
        }
    }
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Runs pipes and flows. It has its own threads, so it serves a plain `main` and a Tokio program alike.
#[derive(Clone)]
pub struct Engine(Arc<Inner>);

struct Inner {
    settings: Settings,
    session: SessionState,
    pool: Arc<dyn MemoryPool>,
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Engine {
    /// An embedded engine with the default settings.
    pub fn new() -> Result<Self> {
        Self::with(Settings::default())
    }

    /// An engine with these settings.
    pub fn with(mut settings: Settings) -> Result<Self> {
        if !(1..=MAX_PARALLELISM).contains(&settings.parallelism) {
            return Err(Error::mistake(format!(
                "the parallelism must be from 1 to {MAX_PARALLELISM}"
            )));
        }
        if settings.memory < MIN_MEMORY {
            return Err(Error::mistake("the memory must be at least 16 MiB"));
        }
        if let Some(zone) = settings
            .timezone
            .as_ref()
            .filter(|zone| Tz::from_str(zone).is_err())
        {
            return Err(Error::mistake(format!("unknown timezone `{zone}`"))
                .with_hint("write it as `Europe/Berlin` or `+01:00`"));
        }
        settings.folder = std::path::absolute(&settings.folder)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(settings.parallelism.min(cores()))
            .thread_name("flumen-task")
            .thread_stack_size(TASK_STACK)
            .enable_all()
            .build()?;
        let mut session = session::state(&settings)?;
        session
            .config_mut()
            .set_extension(Arc::new(settings.interrupt.clone()));
        Ok(Self(Arc::new(Inner {
            session,
            pool: memory::memory_pool(settings.memory, settings.parallelism),
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            settings,
        })))
    }

    /// Its settings.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Starts a run, which lists each source once.
    pub fn start(&self) -> Run {
        Run::new(self.clone())
    }

    pub(crate) fn session(&self) -> &SessionState {
        &self.0.session
    }

    pub(crate) fn pool(&self) -> &Arc<dyn MemoryPool> {
        &self.0.pool
    }

    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.handle.block_on(future)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // Waiting for the threads would panic inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

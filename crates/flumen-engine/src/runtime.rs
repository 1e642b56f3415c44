//! What all the runs of an engine share: settings, threads and the memory pool.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryPool;
use flumen_base::{Error, Result, cores};
use flumen_exec::{MAX_PARALLELISM, Settings, memory_pool, parse_zone, session_state};
use tokio::runtime::{Handle, Runtime};

const MIN_MEMORY: usize = 16 << 20;
/// A partition holds a few blocks of its input and a row group of its output, which cannot spill.
const PARTITION_BYTES: usize = 64 << 20;
/// This many partitions are allowed whatever the memory.
const FEW_PARTITIONS: usize = 8;
/// A stream polls the one below it, so a long flow needs a deep stack. Only the pages that are
/// touched take memory.
const TASK_STACK_BYTES: usize = 64 << 20;

pub(crate) struct EngineRuntime {
    pub(crate) settings: Settings,
    pub(crate) session: SessionState,
    pub(crate) memory_pool: Arc<dyn MemoryPool>,
    pub(crate) tasks: Handle,
    /// Only an `Option` so that `drop` can take it.
    threads: Option<Runtime>,
}

impl EngineRuntime {
    pub(crate) fn new(mut settings: Settings) -> Result<Self> {
        check(&settings)?;
        if settings.backend.shares_memory() {
            let most = (settings.memory / PARTITION_BYTES).max(FEW_PARTITIONS);
            settings.parallelism = settings.parallelism.min(most.max(cores()));
        }
        settings.folder = std::path::absolute(&settings.folder)?;
        let threads = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(settings.parallelism.min(cores()))
            .thread_name("flumen-task")
            .thread_stack_size(TASK_STACK_BYTES)
            .enable_all()
            .build()?;
        Ok(Self {
            session: session_state(&settings)?,
            memory_pool: memory_pool(settings.memory, settings.parallelism),
            tasks: threads.handle().clone(),
            threads: Some(threads),
            settings,
        })
    }
}

fn check(settings: &Settings) -> Result<()> {
    if !(1..=MAX_PARALLELISM).contains(&settings.parallelism) {
        return Err(Error::mistake(format!(
            "the parallelism must be from 1 to {MAX_PARALLELISM}"
        )));
    }
    if settings.memory < MIN_MEMORY {
        return Err(Error::mistake("the memory must be at least 16 MiB"));
    }
    match &settings.timezone {
        Some(zone) => parse_zone(zone).map(drop).map_err(Error::into_mistake),
        None => Ok(()),
    }
}

impl Drop for EngineRuntime {
    fn drop(&mut self) {
        // Waiting for the threads would panic if the engine is dropped inside another runtime.
        if let Some(threads) = self.threads.take() {
            threads.shutdown_background();
        }
    }
}

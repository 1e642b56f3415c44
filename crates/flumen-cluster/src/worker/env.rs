//! What all the tasks of a worker share.

use std::path::Path;
use std::sync::Arc;

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use flumen_base::Result;
use flumen_exec::{Interrupt, JobContext, TaskCounters, from_datafusion, memory_pool};
use flumen_tables::Services;
use tokio::runtime::Handle;

use crate::connection::NodeIdentity;

/// The resources of a worker process, which outlast its connections to the scheduler.
pub(super) struct WorkerEnv {
    pub(super) identity: NodeIdentity,
    pub(super) services: Arc<Services>,
    /// DataFusion's functions, and the memory pool and spill folder of all the tasks.
    pub(super) session_state: SessionState,
    /// The folder for spills and shuffle files. Ballista makes a folder in it for each job.
    pub(super) work_dir: String,
    /// The bytes that each task's shuffle writer may buffer.
    pub(super) shuffle_buffer: usize,
    /// Connections have their own runtime, so that a task which hogs its thread delays no ping.
    pub(super) network_runtime: Handle,
    pub(super) task_runtime: Handle,
}

impl WorkerEnv {
    /// The context for a task with this configuration.
    pub(super) fn task_context(
        &self,
        config: SessionConfig,
        counters: Arc<TaskCounters>,
    ) -> TaskContext {
        // A worker's tasks are stopped by the end of their job, and never by an interrupt.
        let config = JobContext::new(Arc::clone(&self.services), Interrupt::default(), counters)
            .attach(config);
        let state = &self.session_state;
        // Some functions, such as `to_timestamp`, hold a copy of the session's time zone.
        let mut scalar_functions = state.scalar_functions().clone();
        for function in scalar_functions.values_mut() {
            if let Some(updated) = function.inner().with_updated_config(config.options()) {
                *function = Arc::new(updated);
            }
        }
        TaskContext::new(
            None,
            state.session_id().into(),
            config,
            scalar_functions,
            state.higher_order_functions().clone(),
            state.aggregate_functions().clone(),
            state.window_functions().clone(),
            Arc::clone(state.runtime_env()),
        )
    }
}

/// A session in which `tasks` tasks share `memory` bytes, and spill to `work_dir`.
pub(super) fn session_state(memory: usize, tasks: usize, work_dir: &Path) -> Result<SessionState> {
    let disk = DiskManagerBuilder::default()
        .with_mode(DiskManagerMode::Directories(vec![work_dir.into()]))
        .with_max_temp_directory_size(u64::MAX);
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(memory_pool(memory, tasks))
        .with_disk_manager_builder(disk)
        .build_arc()
        .map_err(from_datafusion)?;
    Ok(SessionStateBuilder::new()
        .with_default_features()
        .with_runtime_env(runtime)
        .build())
}

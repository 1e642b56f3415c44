//! Hands an attempt's jobs to the backend.

use std::sync::Arc;

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, TaskContext};
use flumen_base::Result;
use flumen_exec::{
    AbortedTaskGuard, AttemptMetrics, ExecutionPlanRef, HeldRows, IntoFlumenResult, JobContext,
};
use flumen_tables::{OperatorId, Scratch, Services, TableSource};
use flumen_taps::Address;
use futures::{StreamExt, TryStreamExt, stream};

use crate::runtime::EngineRuntime;

/// So many batches must fit in the memory of one partition, for a sort or a join to get on.
const MIN_BATCHES_IN_MEMORY: usize = 32;
/// Jobs share the memory, and each already uses every core, so more at once would gain nothing.
const MAX_CONCURRENT_JOBS: usize = 4;

/// Runs the jobs of one attempt, and owns the folder for their spools, spills and reports.
pub(crate) struct JobSubmitter<'a> {
    engine: &'a EngineRuntime,
    services: Arc<Services>,
    scratch_place: Option<&'a Address>,
    metrics: Option<Arc<AttemptMetrics>>,
    /// The mean length of a row, in the source where that is largest.
    max_row_bytes: usize,
    pub(crate) held_rows: HeldRows,
    // Fields are dropped in order, and these three must be: the runtime goes, then the guard waits
    // for the tasks that still hold it, and only then is their folder removed.
    runtime: Arc<RuntimeEnv>,
    aborted_tasks: AbortedTaskGuard,
    scratch: Scratch,
}

impl<'a> JobSubmitter<'a> {
    pub(crate) fn new(
        engine: &'a EngineRuntime,
        services: Arc<Services>,
        scratch_place: Option<&'a Address>,
        metrics: Option<Arc<AttemptMetrics>>,
    ) -> Result<Self> {
        let scratch = Scratch::new(&services.taps, scratch_place)?;
        let spill_place = match scratch.folder().local_path() {
            Some(path) => DiskManagerMode::Directories(vec![path.into()]),
            None => DiskManagerMode::OsTmpDirectory,
        };
        let disk = DiskManagerBuilder::default()
            .with_mode(spill_place)
            .with_max_temp_directory_size(u64::MAX);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::clone(&engine.memory_pool))
            .with_disk_manager_builder(disk)
            .build_arc()
            .into_flumen()?;
        Ok(Self {
            engine,
            services,
            scratch_place,
            metrics,
            max_row_bytes: 1,
            held_rows: HeldRows::default(),
            aborted_tasks: AbortedTaskGuard::new(&runtime),
            runtime,
            scratch,
        })
    }

    /// The attempt's scratch folder.
    pub(crate) fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// Another scratch folder, for rows that are to outlive the attempt.
    pub(super) fn new_scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.services.taps, self.scratch_place)
    }

    /// Notes that jobs will read this source, since long rows call for short batches.
    pub(super) fn expect_rows_of(&mut self, source: &dyn TableSource) {
        let row_bytes = source
            .size()
            .checked_div(source.estimated_rows())
            .unwrap_or_default();
        self.max_row_bytes = self.max_row_bytes.max(row_bytes as usize);
    }

    /// Runs jobs to their ends, or to the first failure. `scan_bytes` says how much each of their
    /// scans is to read, for the sake of progress.
    pub(super) fn run(
        &self,
        jobs: &[ExecutionPlanRef],
        scan_bytes: Vec<(OperatorId, u64)>,
        session: &SessionState,
        one_at_a_time: bool,
    ) -> Result<()> {
        let settings = &self.engine.settings;
        let (jobs, counters) = match &self.metrics {
            Some(metrics) => (metrics.instrument(jobs, scan_bytes)?, metrics.counters()),
            None => (jobs.to_vec(), Arc::default()),
        };
        let mut job_context = JobContext::new(
            Arc::clone(&self.services),
            settings.interrupt.clone(),
            counters,
        );
        job_context.held_rows = self.held_rows.clone();
        let config = job_context.attach(
            session
                .config()
                .clone()
                .with_batch_size(self.batch_size(session)),
        );
        let context = TaskContext::from(session)
            .with_session_config(config)
            .with_runtime(Arc::clone(&self.runtime));
        let context = Arc::new(context);

        let concurrency = if one_at_a_time {
            1
        } else {
            settings.parallelism.min(MAX_CONCURRENT_JOBS)
        };
        let running = stream::iter(jobs).map(|job| settings.backend.run(job, Arc::clone(&context)));
        let ended = self
            .engine
            .tasks
            .block_on(running.buffer_unordered(concurrency).try_collect());
        ended.inspect_err(|_| self.aborted_tasks.arm())
    }

    /// Fewer rows than the settings say, where rows are long and memory is short.
    fn batch_size(&self, session: &SessionState) -> usize {
        let settings = &self.engine.settings;
        let batch_bytes = settings.memory / settings.parallelism / MIN_BATCHES_IN_MEMORY;
        (batch_bytes / self.max_row_bytes)
            .min(session.config().batch_size())
            .max(1)
    }
}

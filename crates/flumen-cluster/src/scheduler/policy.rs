//! Decides which partitions of a stage make up each task, when an executor asks for work.
//!
//! Ballista merges small partitions only in plans that it has made itself. This policy does so for
//! a submitted plan, by giving one task several of them.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::serde::protobuf::AvailableVcores;
use ballista_core::serde::scheduler::TaskKey;
use ballista_scheduler::cluster::{BoundTask, DistributionPolicy};
use ballista_scheduler::state::execution_graph::{
    ExecutionGraphBox, TaskDescription, create_task_info,
};
use ballista_scheduler::state::execution_stage::RunningStage;
use ballista_scheduler::state::task_manager::JobInfoCache;
use datafusion::common::{Result, internal_datafusion_err};
use flumen_exec::ExecutionPlanRef;

use super::active_job::ActiveJob;
use super::hot_keys::{is_probe_side, spread_hot_keys};
use super::inputs::CurrentBlocks;
use super::registry::Registry;
use crate::messages::JobOutcome;
use crate::plan::{SealedExec, partition_count};
use crate::task_settings::TaskSettings;

/// The most shuffled bytes that are merged into one task.
const MAX_MERGED_BYTES: u64 = 16 << 20;
const MAX_MERGED_PARTITIONS: usize = 128;
/// Merging leaves at least this many tasks for each core, since few rows may take long to process.
const MIN_TASKS_PER_SLOT: usize = 2;

pub(super) struct MergingPolicy {
    registry: Arc<Registry>,
    next_attempt: AtomicU64,
}

#[async_trait]
impl DistributionPolicy for MergingPolicy {
    async fn bind_tasks(
        &self,
        budgets: Vec<&mut AvailableVcores>,
        running_jobs: Arc<HashMap<JobId, JobInfoCache>>,
    ) -> Result<Vec<BoundTask>> {
        // Job ids rise with time, so the oldest job goes first.
        let mut jobs: Vec<_> = running_jobs.iter().collect();
        jobs.sort_by_key(|(id, _)| id.as_str());
        let mut bound = Vec::new();
        for budget in budgets {
            for (id, cached) in &jobs {
                let Some(job) = self.registry.job(id.as_str()) else {
                    continue;
                };
                let mut graph = cached.execution_graph.write().await;
                // Asked under the graph's lock, so that a worker which goes now loses these tasks.
                while budget.vcores > 0 && self.registry.has_worker(&budget.executor_id) {
                    match self.bind_task(&job, &mut graph, &budget.executor_id) {
                        Ok(Some(task)) => bound.push((budget.executor_id.clone(), task)),
                        Ok(None) => break,
                        Err(why) => {
                            job.end(JobOutcome::Retryable(why.message().into()));
                            break;
                        }
                    }
                    budget.vcores -= 1;
                }
            }
        }
        Ok(bound)
    }

    fn name(&self) -> &str {
        "merging"
    }
}

impl MergingPolicy {
    pub(super) fn new(registry: Arc<Registry>) -> Self {
        Self {
            registry,
            next_attempt: AtomicU64::default(),
        }
    }

    /// The next task of a job, if it has one to run now.
    fn bind_task(
        &self,
        job: &ActiveJob,
        graph: &mut ExecutionGraphBox,
        executor: &str,
    ) -> Result<Option<TaskDescription>> {
        let Some(stage) = graph.fetch_running_stage(&[]) else {
            return Ok(None);
        };
        if !job.add_holder(executor) {
            return Ok(None);
        }
        let stage_id = stage.stage_id;
        let inputs: Vec<usize> = stage.inputs.keys().copied().collect();
        if stage.task_infos.is_empty() {
            let blocks = CurrentBlocks::of_stages(graph, &inputs)?;
            let stage = running_stage(graph, stage_id)?;
            blocks.keep_in(stage)?;
            stage.plan = spread_hot_keys(Arc::clone(&stage.plan))?;
            // Ballista does not announce a stage that a poll has started.
            self.registry.wake_workers();
        }

        let may_merge = !is_probe_side(graph, stage_id);
        let job_id = graph.job_id().clone();
        let session_id = graph.session_id().to_owned();
        let stage = running_stage(graph, stage_id)?;
        let min_tasks = MIN_TASKS_PER_SLOT * self.registry.task_slots().max(1);
        let most = if may_merge {
            (stage.partitions / min_tasks).min(MAX_MERGED_PARTITIONS)
        } else {
            1
        };
        let partitions = take_partitions(stage, most);
        let attempt = self.next_attempt.fetch_add(1, Ordering::Relaxed);
        job.record_attempt(attempt, stage_id, &partitions);
        self.registry.note_activity();

        let task_id = stage.task_infos.len();
        let mut info = create_task_info(executor.into(), task_id);
        info.global_input_partition_ids.clone_from(&partitions);
        info.vcores_consumed = 1;
        stage.task_infos.push(info);
        let settings = TaskSettings {
            attempt,
            partitions: partitions.clone(),
            ..TaskSettings::of(&stage.session_config)?.clone()
        };
        let config = stage.session_config.as_ref().clone();
        Ok(Some(TaskDescription {
            session_id,
            key: TaskKey {
                job_id,
                stage_id,
                task_id,
            },
            stage_attempt_num: stage.stage_attempt_num,
            task_attempt: stage.task_failure_number(task_id),
            global_input_partition_ids: partitions,
            vcores_consumed: 1,
            plan: Arc::clone(&stage.plan),
            session_config: Arc::new(config.with_option_extension(settings)),
        }))
    }
}

impl fmt::Debug for MergingPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MergingPolicy")
    }
}

/// A stage that has tasks left. Ballista lends one out only by excluding all the others.
fn running_stage(graph: &mut ExecutionGraphBox, id: usize) -> Result<&mut RunningStage> {
    let all = graph.stages().keys().copied();
    let others: Vec<usize> = all.filter(|&other| other != id).collect();
    let stage = graph.fetch_running_stage(&others);
    stage.ok_or_else(|| internal_datafusion_err!("stage {id} has no task left"))
}

/// Takes the next pending partition, and more while they are small, up to `most` in all.
fn take_partitions(stage: &mut RunningStage, most: usize) -> Vec<usize> {
    let mut partitions = Vec::new();
    let mut total: u64 = 0;
    while let Some(next) = stage.pending.next_slice(1).pop() {
        let bytes = shuffled_bytes(stage.plan.children()[0], next);
        total = total.saturating_add(bytes.unwrap_or(u64::MAX));
        let fits = total <= MAX_MERGED_BYTES && partitions.len() < most;
        if !fits && !partitions.is_empty() {
            stage.pending.reschedule([next]);
            break;
        }
        partitions.push(next);
    }
    partitions
}

/// The bytes that a partition of `plan` reads from hash shuffles, or `None` if it reads anything
/// else of its own, such as files.
fn shuffled_bytes(plan: &ExecutionPlanRef, mut partition: usize) -> Option<u64> {
    if let Some(reader) = plan.downcast_ref::<ShuffleReaderExec>() {
        let blocks = reader.partition.get(partition)?.iter();
        return blocks.map(|block| block.partition_stats.num_bytes()).sum();
    }
    if let Some(sealed) = plan.downcast_ref::<SealedExec>() {
        let narrowed = sealed.inputs().filter(|(_, is_whole)| !is_whole);
        let inputs = narrowed.map(|(input, _)| shuffled_bytes(input, partition));
        return inputs.reduce(|left, right| Some(left? + right?))?;
    }
    // Only a union has several inputs here. It numbers their partitions one after another.
    for input in plan.children() {
        match partition.checked_sub(partition_count(input)) {
            Some(rest) => partition = rest,
            None => return shuffled_bytes(input, partition),
        }
    }
    None
}

//! Cuts a plan into phases at its exchanges, and encodes the plan of each task.
//!
//! An exchange is cut in one of two ways:
//!
//! - A hash repartition ends the phase below it, whose tasks write their rows by hash. In the phase
//!   above, a [`ShuffleInputExec`] takes the repartition's place.
//! - A gather, plain or sort-preserving, stays in the phase above, where a [`ShuffleInputExec`]
//!   takes the place of its input. Each task of the phase below writes one partition.

use std::path::Path;
use std::sync::Arc;

use ballista_core::config::BALLISTA_SHUFFLE_COMPRESSION_CODEC;
use ballista_core::extension::SessionConfigHelperExt;
use ballista_core::serde::protobuf::KeyValuePair;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, replace_children_if_necessary,
};
use flumen_exec::{from_datafusion, local_paths};

use super::exchanges::add_exchanges;
use crate::messages::{JobRequest, PhaseId, PhaseInput, PhaseSpec, TaskSpec};
use crate::partitions::{as_memory_source, partition_count};
use crate::plan_codec::TaskPlanCodec;
use crate::shuffle_input::ShuffleInputExec;

/// Makes the request for a job. `is_local` says that all the workers are on this machine.
pub(super) fn split_into_phases(
    job: &Arc<dyn ExecutionPlan>,
    context: &TaskContext,
    is_local: bool,
) -> flumen_base::Result<JobRequest> {
    let job = add_exchanges(job).map_err(from_datafusion)?;
    let mut splitter = PhaseSplitter {
        codec: TaskPlanCodec::new(&Arc::default()),
        is_local,
        phases: Vec::new(),
    };
    splitter.add_phase(&job, None).map_err(from_datafusion)?;

    // Compression only pays if the shuffle crosses a network.
    let compression = if is_local { "none" } else { "lz4" };
    let mut options = context.session_config().to_key_value_pairs();
    options.push(KeyValuePair {
        key: BALLISTA_SHUFFLE_COMPRESSION_CODEC.into(),
        value: Some(compression.into()),
    });
    Ok(JobRequest {
        options,
        phases: splitter.phases,
    })
}

struct PhaseSplitter {
    codec: TaskPlanCodec,
    is_local: bool,
    /// The phases so far, each after those that it reads.
    phases: Vec<PhaseSpec>,
}

impl PhaseSplitter {
    /// Adds a phase that computes `body`, after the phases that `body` reads. If a `repartition` is
    /// given, it goes on top of each task's plan, to tell the worker how to hash the rows.
    fn add_phase(
        &mut self,
        body: &Arc<dyn ExecutionPlan>,
        repartition: Option<&Arc<dyn ExecutionPlan>>,
    ) -> Result<PhaseId> {
        let mut inputs = Vec::new();
        let body = self.cut_at_exchanges(body, 0, &mut inputs)?;
        let mut tasks = Vec::new();
        for partition in 0..partition_count(&body) {
            let mut plan = prune_to_partition(&body, partition)?;
            if let Some(repartition) = repartition {
                plan = replace_children_if_necessary(Arc::clone(repartition), vec![plan])?;
            }
            tasks.push(TaskSpec {
                required_paths: self.required_paths(&plan)?,
                plan: self.codec.encode(&plan)?.into(),
            });
        }
        let id = PhaseId::new(self.phases.len());
        self.phases.push(PhaseSpec {
            tasks,
            inputs,
            hash_partitions: repartition.map(|repartition| partition_count(repartition) as u32),
        });
        Ok(id)
    }

    /// Moves what is below the topmost exchanges of `plan` into earlier phases, and adds those
    /// phases to `inputs`. `first_task` is the task that executes partition 0 of `plan`.
    fn cut_at_exchanges(
        &mut self,
        plan: &Arc<dyn ExecutionPlan>,
        first_task: usize,
        inputs: &mut Vec<PhaseInput>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut read_phase = |phase: PhaseId, equivalences, partitions| {
            let index = inputs.len() as u32;
            inputs.push(PhaseInput {
                phase: phase.raw(),
                first_task: first_task as u32,
            });
            Arc::new(ShuffleInputExec::new(Some(index), equivalences, partitions))
        };
        let is_gather = plan.is::<CoalescePartitionsExec>() || plan.is::<SortPreservingMergeExec>();
        match plan.children()[..] {
            // An input with no partitions would make a phase with no tasks.
            [input] if partition_count(input) == 0 => Ok(Arc::clone(plan)),
            [input] if plan.is::<RepartitionExec>() => {
                let partitioning = plan.output_partitioning();
                if !matches!(partitioning, Partitioning::Hash(..)) {
                    return internal_err!("a cluster cannot repartition by {partitioning}");
                }
                let phase = self.add_phase(input, Some(plan))?;
                // A shuffle keeps no order. Where one is needed, `add_exchanges` has added a sort.
                let mut equivalences = plan.equivalence_properties().clone();
                equivalences.clear_orderings();
                Ok(read_phase(phase, equivalences, partition_count(plan)))
            }
            [input] if is_gather => {
                let phase = self.add_phase(input, None)?;
                let equivalences = input.equivalence_properties().clone();
                let leaf = read_phase(phase, equivalences, partition_count(input));
                replace_children_if_necessary(Arc::clone(plan), vec![leaf])
            }
            _ => {
                let mut children = Vec::new();
                for (child, offset) in children_with_offsets(plan) {
                    children.push(self.cut_at_exchanges(child, first_task + offset, inputs)?);
                }
                replace_children_if_necessary(Arc::clone(plan), children)
            }
        }
    }

    /// The paths by which a worker can tell that it shares the driver's file system. For a file
    /// that the task is yet to write, that is the nearest folder above it that exists.
    fn required_paths(&self, plan: &Arc<dyn ExecutionPlan>) -> Result<Vec<String>> {
        if self.is_local {
            return Ok(Vec::new());
        }
        let paths = local_paths(plan).map_err(|error| DataFusionError::External(error.into()))?;
        let existing = paths
            .iter()
            .filter_map(|path| path.ancestors().find(|ancestor| ancestor.exists()));
        let texts = existing.filter_map(Path::to_str);
        Ok(texts.map(String::from).collect())
    }
}

/// Each child of a node, with the number of the node's partition that the child's partition 0
/// feeds. A union numbers its children's partitions one after another. Elsewhere the offset is 0.
fn children_with_offsets(plan: &Arc<dyn ExecutionPlan>) -> Vec<(&Arc<dyn ExecutionPlan>, usize)> {
    let mut children = Vec::new();
    let mut offset = 0;
    for child in plan.children() {
        children.push((child, offset));
        if plan.is::<UnionExec>() {
            offset += partition_count(child);
        }
    }
    children
}

/// Removes from a plan what one partition has no use for, so that the encoded task stays small: the
/// other branches of a union, and the other partitions of an in-memory table, such as the other
/// tasks' lists of files. Every partition keeps its number.
fn prune_to_partition(
    plan: &Arc<dyn ExecutionPlan>,
    partition: usize,
) -> Result<Arc<dyn ExecutionPlan>> {
    if let Some(table) = as_memory_source(plan)
        && table.partitions().len() > 1
    {
        let pruned = keep_one_partition(table, partition)?.with_limit(plan.fetch());
        return Ok(DataSourceExec::from_data_source(pruned));
    }
    let mut children = Vec::new();
    for (child, offset) in children_with_offsets(plan) {
        let count = partition_count(child);
        let is_unused = plan.is::<UnionExec>() && !(offset..offset + count).contains(&partition);
        if is_unused {
            let equivalences = child.equivalence_properties().clone();
            let placeholder = ShuffleInputExec::new(None, equivalences, count);
            children.push(Arc::new(placeholder) as Arc<dyn ExecutionPlan>);
        } else {
            children.push(prune_to_partition(child, partition - offset)?);
        }
    }
    replace_children_if_necessary(Arc::clone(plan), children)
}

/// A copy of `table` in which all the partitions but one are empty.
fn keep_one_partition(table: &MemorySourceConfig, partition: usize) -> Result<MemorySourceConfig> {
    let mut partitions = vec![Vec::new(); table.partitions().len()];
    if let Some(batches) = table.partitions().get(partition) {
        partitions[partition] = batches.clone();
    }
    let projection = table.projection().clone();
    MemorySourceConfig::try_new(&partitions, table.original_schema(), projection)
}

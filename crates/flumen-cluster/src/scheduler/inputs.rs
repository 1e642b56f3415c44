//! Makes sure that a stage reads each row of its input once.
//!
//! When a loss makes Ballista run a whole stage again, the next stage still lists the shuffle
//! blocks from before the loss, beside the new ones. Reading both would repeat rows.

use std::collections::HashMap;
use std::sync::Arc;

use ballista_core::serde::protobuf::task_status;
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_scheduler::planner::{remove_unresolved_shuffles, rollback_resolved_shuffles};
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::{ExecutionStage, RunningStage};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

/// The shuffle files of the tasks by which some stages have succeeded.
#[derive(Default)]
pub(super) struct CurrentBlocks {
    /// By a file's id, the first partition of the task that wrote it.
    producers: HashMap<Option<u64>, usize>,
    /// The number of blocks in those files.
    count: usize,
}

impl CurrentBlocks {
    pub(super) fn of_stages(graph: &ExecutionGraphBox, stages: &[usize]) -> Result<Self> {
        let mut blocks = Self::default();
        for id in stages {
            let Some(ExecutionStage::Successful(stage)) = graph.stages().get(id) else {
                return exec_err!("stage {id} is read before it has ended");
            };
            let mut partitions = 0;
            for task in &stage.task_infos {
                if let task_status::Status::Successful(success) = &task.task_status {
                    partitions += task.global_input_partition_ids.len();
                    blocks.count += success.partitions.len();
                    if let Some(block) = success.partitions.first() {
                        let first_partition = task.global_input_partition_ids[0];
                        blocks.producers.insert(block.file_id, first_partition);
                    }
                }
            }
            if partitions != stage.partitions {
                let expected = stage.partitions;
                return exec_err!("stage {id} has run {partitions} of {expected} partitions");
            }
        }
        Ok(blocks)
    }

    /// Leaves exactly these blocks in the input of `stage`, in the order of their producers.
    pub(super) fn keep_in(&self, stage: &mut RunningStage) -> Result<()> {
        let producer = |block: &PartitionLocation| self.producers.get(&block.file_id).copied();
        let mut kept = 0;
        let mut locations = HashMap::new();
        for (&id, input) in &mut stage.inputs {
            for blocks in input.partition_locations.values_mut() {
                blocks.retain(|block| producer(block).is_some());
                blocks.sort_by_cached_key(producer);
                kept += blocks.len();
            }
            locations.insert(id, input.partition_locations.clone());
        }
        if kept != self.count {
            return exec_err!("{kept} of {} shuffle blocks are known", self.count);
        }
        stage.plan = rollback_resolved_shuffles(Arc::clone(&stage.plan))
            .and_then(|plan| remove_unresolved_shuffles(plan, &locations))
            .map_err(|error| exec_datafusion_err!("{error}"))?;
        Ok(())
    }
}

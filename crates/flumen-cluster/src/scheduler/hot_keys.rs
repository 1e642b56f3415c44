//! Spreads the rows of a join's hot keys over several tasks.
//!
//! A hot key makes one partition of the probe side much larger than the others. Some of that
//! partition's blocks are moved to other partitions, each of which then also reads the hot
//! partition of the build side.
//!
//! The choice depends only on numbers of rows. So a stage that runs again gives each partition the
//! same rows, and it does no harm if a task of the earlier run is still writing.

use std::cmp::Reverse;
use std::sync::Arc;

use ballista_core::execution_plans::{ShuffleReaderExec, UnresolvedShuffleExec};
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use flumen_exec::ExecutionPlanRef;

use crate::plan::{SealedExec, block_rows};

/// A partition with fewer rows holds nothing up.
const MIN_HOT_ROWS: usize = 100_000;
/// A partition is hot if it has more than this many times the mean number of rows.
const HOT_FACTOR: f64 = 1.25;
const MAX_HOT_PARTITIONS: usize = 16;

/// The blocks of each partition of a shuffle.
type ShuffleBlocks = Vec<Vec<PartitionLocation>>;

/// The plan of a stage that is about to start, with the hot keys of its joins spread.
pub(super) fn spread_hot_keys(stage: ExecutionPlanRef) -> Result<ExecutionPlanRef> {
    let spread = stage.transform_up(|node| {
        let Some([build, probe]) = sides_of_spreadable_join(node.as_ref()) else {
            return Ok(Transformed::no(node));
        };
        let (Some(mut build_blocks), Some(mut probe_blocks)) = (blocks(build), blocks(probe))
        else {
            return Ok(Transformed::no(node));
        };
        move_blocks(&mut build_blocks, &mut probe_blocks);
        let sides = vec![
            with_blocks(build, build_blocks)?,
            with_blocks(probe, probe_blocks)?,
        ];
        replace_children_if_necessary(node, sides).map(Transformed::yes)
    })?;
    Ok(spread.data)
}

/// Whether a stage writes the probe side of a join that may be spread. Its partitions must not be
/// merged, because its blocks would then depend on the number of workers.
pub(super) fn is_probe_side(graph: &ExecutionGraphBox, stage: usize) -> bool {
    fn probes(plan: &dyn ExecutionPlan, stage: usize) -> bool {
        match sides_of_spreadable_join(plan) {
            Some([_, probe]) => first_leaf(probe)
                .downcast_ref::<UnresolvedShuffleExec>()
                .is_some_and(|shuffle| shuffle.stage_id == stage),
            None => (plan.children().iter()).any(|input| probes(input.as_ref(), stage)),
        }
    }
    let stages = graph.stages();
    let mut readers = stages[&stage].output_links().iter();
    readers.any(|reader| probes(stages[reader].plan(), stage))
}

fn sides_of_spreadable_join(plan: &dyn ExecutionPlan) -> Option<[&ExecutionPlanRef; 2]> {
    if plan.downcast_ref::<SealedExec>()?.may_spread() {
        plan.children().try_into().ok()
    } else {
        None
    }
}

/// Below each side of a join that may be spread, this is the shuffle.
fn first_leaf(plan: &ExecutionPlanRef) -> &ExecutionPlanRef {
    plan.children()
        .first()
        .map_or(plan, |input| first_leaf(input))
}

fn blocks(side: &ExecutionPlanRef) -> Option<ShuffleBlocks> {
    let reader = first_leaf(side).downcast_ref::<ShuffleReaderExec>()?;
    Some(reader.partition.clone())
}

fn with_blocks(side: &ExecutionPlanRef, blocks: ShuffleBlocks) -> Result<ExecutionPlanRef> {
    if let Some(reader) = side.downcast_ref::<ShuffleReaderExec>() {
        let partitioning = reader.properties().partitioning.clone();
        let reader =
            ShuffleReaderExec::try_new(reader.stage_id, blocks, reader.schema(), partitioning)?;
        return Ok(Arc::new(reader));
    }
    let mut inputs: Vec<_> = side.children().into_iter().cloned().collect();
    inputs[0] = with_blocks(&inputs[0], blocks)?;
    replace_children_if_necessary(Arc::clone(side), inputs)
}

/// Moves blocks of the probe side from hot partitions to those with the fewest rows.
fn move_blocks(build: &mut ShuffleBlocks, probe: &mut ShuffleBlocks) {
    let rows_of = |blocks: &Vec<PartitionLocation>| blocks.iter().map(block_rows).sum::<usize>();
    let build_rows: Vec<usize> = build.iter().map(rows_of).collect();
    let both_sides = probe.iter().zip(&build_rows);
    let mut loads: Vec<usize> = both_sides.map(|(own, more)| rows_of(own) + more).collect();
    let hot = hot_partitions(&loads);
    // The hot partition that each partition helps with. It helps with at most one, so that no task
    // holds more than two partitions of the build side.
    let mut helps: Vec<Option<usize>> = vec![None; loads.len()];
    for &source in &hot {
        helps[source] = Some(source);
    }

    for source in hot {
        for block in std::mem::take(&mut probe[source]) {
            let rows = block_rows(&block);
            let load_with_block = |target: usize| match helps[target] {
                _ if target == source => loads[source],
                Some(_) => loads[target] + rows,
                None => loads[target] + rows + build_rows[source],
            };
            let targets = (0..loads.len()).filter(|&to| helps[to].is_none_or(|of| of == source));
            let target = targets.min_by_key(|&target| load_with_block(target));
            let target = target.unwrap_or(source);
            if target != source {
                loads[target] = load_with_block(target);
                loads[source] -= rows;
            }
            if helps[target].replace(source).is_none() {
                let matches = build[source].clone();
                build[target].extend(matches);
            }
            probe[target].push(block);
        }
    }
}

/// The partitions with too many rows, the largest first.
fn hot_partitions(loads: &[usize]) -> Vec<usize> {
    let mean = loads.iter().sum::<usize>() as f64 / loads.len() as f64;
    let limit = MIN_HOT_ROWS.max((mean * HOT_FACTOR) as usize);
    let mut hot: Vec<usize> = (0..loads.len()).filter(|&at| loads[at] > limit).collect();
    hot.sort_by_key(|&partition| Reverse(loads[partition]));
    hot.truncate(MAX_HOT_PARTITIONS);
    hot
}

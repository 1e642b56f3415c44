//! Embedded, the partitions of a join share memory. Tasks share nothing, so what they need in common becomes an
//! exchange of rows, like any other.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    Distribution, ExecutionPlanProperties, replace_children_if_necessary,
};

use crate::{Plan, blank};

/// The same plan, whose partitions are independent but for its repartitions and gathers.
pub(super) fn spell_out(job: &Plan) -> Result<Plan> {
    let spell_out = |node: Plan| match node.downcast_ref::<RepartitionExec>() {
        Some(_) => restore_order(node),
        None if partitions(&node) <= 1 => Ok(node),
        None if needs_all_matches(&node) => join_in_one_task(node),
        None => stage_shared_inputs(node),
    };
    Ok(Arc::clone(job)
        .transform_up(|node| spell_out(node).map(Transformed::yes))?
        .data)
}

pub(super) fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

/// A shuffle keeps no order, where a repartition in memory may.
fn restore_order(repartition: Plan) -> Result<Plan> {
    Ok(match repartition.output_ordering().cloned() {
        Some(order) => Arc::new(SortExec::new(order, repartition).with_preserve_partitioning(true)),
        None => repartition,
    })
}

/// Whether a join yields rows of its shared side by what all its partitions have matched, as `NOT IN` does.
fn needs_all_matches(node: &Plan) -> bool {
    let broadcast = node
        .downcast_ref::<HashJoinExec>()
        .filter(|join| join.mode == PartitionMode::CollectLeft);
    let how = broadcast
        .map(HashJoinExec::join_type)
        .or(node.downcast_ref().map(NestedLoopJoinExec::join_type));
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    matches!(how, Some(Left | LeftSemi | LeftAnti | LeftMark | Full))
}

/// The other partitions stay, empty, because the plan above counts on them.
fn join_in_one_task(join: Plan) -> Result<Plan> {
    let others = DataSourceExec::from_data_source(blank(join.schema(), partitions(&join) - 1)?);
    let sides = vec![Arc::clone(join.children()[0]), gather(join.children()[1])];
    UnionExec::try_new(vec![replace_children_if_necessary(join, sides)?, others])
}

/// An input that every partition reads whole gets a phase of its own. If each task computed it, they might disagree
/// on its rows, and would each count its bad ones.
fn stage_shared_inputs(node: Plan) -> Result<Plan> {
    let needs = node.input_distribution_requirements();
    let inputs = node
        .children()
        .into_iter()
        .zip(needs.per_child_distributions())
        .map(|(input, need)| {
            let is_staged = input.is::<CoalescePartitionsExec>() && input.fetch().is_none();
            if matches!(need, Distribution::SinglePartition) && !is_staged {
                gather(input)
            } else {
                Arc::clone(input)
            }
        });
    let inputs = inputs.collect();
    replace_children_if_necessary(node, inputs)
}

fn gather(input: &Plan) -> Plan {
    Arc::new(CoalescePartitionsExec::new(Arc::clone(input)))
}

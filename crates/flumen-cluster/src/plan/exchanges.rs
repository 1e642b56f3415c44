//! Rewrites a plan so that its partitions share nothing except through exchanges.
//!
//! In one process, the partitions of an operator can share memory, as those of a broadcast join
//! share its hash table. Tasks on a cluster cannot. Whatever they need in common must become an
//! explicit exchange, that is a repartition or a gather, at which Ballista can then cut the plan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{HigherOrderFunctionExpr, PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    Distribution, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    replace_children_if_necessary,
};

use super::partitions::{empty_partitions, partition_count};

/// An equivalent plan whose partitions are independent, apart from its repartitions and gathers.
pub(crate) fn add_exchanges(job: &Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let rewritten = Arc::clone(job).transform_up(|node| rewrite(node).map(Transformed::yes))?;
    Ok(rewritten.data)
}

fn rewrite(node: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    if node.is::<RepartitionExec>() {
        restore_order(node)
    } else if partition_count(&node) <= 1 {
        Ok(node)
    } else if needs_matches_of_all_partitions(&node) {
        join_in_one_task(node)
    } else {
        gather_broadcast_inputs(node)
    }
}

/// Sorts after a repartition that promises an order. In memory a repartition can keep the order of
/// its input, but a shuffle cannot.
fn restore_order(repartition: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let order = repartition.output_ordering().cloned();
    let shuffle = compute_keys_first(repartition)?;
    Ok(match order {
        Some(order) => Arc::new(SortExec::new(order, shuffle).with_preserve_partitioning(true)),
        None => shuffle,
    })
}

/// Makes columns of a repartition's keys if they call functions, which Ballista would encode by
/// their names alone, or if the rows have no column, which its shuffle cannot write.
fn compute_keys_first(repartition: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let has_no_column = repartition.schema().fields().is_empty();
    let (keys, count) = match repartition.output_partitioning() {
        Partitioning::Hash(keys, count) if has_no_column || keys.iter().any(calls_function) => {
            (keys, *count)
        }
        _ => return Ok(repartition),
    };
    let column = |name: &str, index| Arc::new(Column::new(name, index)) as PhysicalExprRef;
    let mut fields = Vec::new();
    for (index, field) in repartition.schema().fields().iter().enumerate() {
        fields.push((column(field.name(), index), field.name().clone()));
    }
    let mut with_keys = fields.clone();
    let mut key_columns = Vec::new();
    for key in keys {
        let name = key.to_string();
        key_columns.push(column(&name, with_keys.len()));
        with_keys.push((Arc::clone(key), name));
    }
    let input = ProjectionExec::try_new(with_keys, Arc::clone(repartition.children()[0]))?;
    let shuffle =
        RepartitionExec::try_new(Arc::new(input), Partitioning::Hash(key_columns, count))?;
    Ok(Arc::new(ProjectionExec::try_new(
        fields,
        Arc::new(shuffle),
    )?))
}

pub(super) fn calls_function(expr: &PhysicalExprRef) -> bool {
    expr.is::<ScalarFunctionExpr>()
        || expr.is::<HigherOrderFunctionExpr>()
        || expr.children().into_iter().any(calls_function)
}

/// Whether `node` is a broadcast join that yields rows of its broadcast (left) side depending on
/// whether any partition matched them. No single task knows that.
fn needs_matches_of_all_partitions(node: &Arc<dyn ExecutionPlan>) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};

    let join_type = if let Some(join) = node.downcast_ref::<HashJoinExec>()
        && join.mode == PartitionMode::CollectLeft
    {
        join.join_type()
    } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
        join.join_type()
    } else {
        return false;
    };
    matches!(join_type, Left | LeftSemi | LeftAnti | LeftMark | Full)
}

/// Gathers a join's right side into one partition. The result is padded with empty partitions,
/// because the operators above were planned for the original number.
fn join_in_one_task(join: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let padding = empty_partitions(join.schema(), partition_count(&join) - 1)?;
    let left = Arc::clone(join.children()[0]);
    let right = gather(join.children()[1]);
    let join = replace_children_if_necessary(join, vec![left, right])?;
    UnionExec::try_new(vec![join, padding])
}

/// Puts a gather above each input that all partitions read whole, which gives that input a phase of
/// its own. If each task computed the input itself, the tasks might disagree on its rows, and each
/// would count its bad rows again.
fn gather_broadcast_inputs(node: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let requirements = node.input_distribution_requirements();
    let distributions = requirements.per_child_distributions();
    let mut inputs = Vec::new();
    for (input, distribution) in node.children().into_iter().zip(distributions) {
        let is_broadcast = matches!(distribution, Distribution::SinglePartition);
        // A gather with a limit does not count: each task would apply the limit for itself, and
        // could keep different rows.
        let is_gathered = input.is::<CoalescePartitionsExec>() && input.fetch().is_none();
        if is_broadcast && !is_gathered {
            inputs.push(gather(input));
        } else {
            inputs.push(Arc::clone(input));
        }
    }
    replace_children_if_necessary(node, inputs)
}

fn gather(input: &Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    Arc::new(CoalescePartitionsExec::new(Arc::clone(input)))
}

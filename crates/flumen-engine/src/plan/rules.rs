//! The physical optimiser: which join to use, and where rows are repartitioned and sorted.
//!
//! Of DataFusion's rules, those that answer from statistics, stop a scan early or fuse a partial aggregate with its
//! final one are left out: every value is checked, and a partial aggregate is a place to cut a plan.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr::expressions::{cast, lit};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::limit_pushdown::LimitPushdown;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_optimizer::update_aggr_exprs::OptimizeAggregateOrder;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
    SortMergeJoinExec,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, PhysicalExpr};

use crate::error::to_datafusion;
use crate::exec::{Operator, OperatorExec, Partition, Plan, Shape, is_hashed_by};
use crate::tune;

/// `frugal` takes only joins and sorts that spill.
pub(super) fn arrange(plan: Plan, options: &ConfigOptions, frugal: bool) -> Result<Plan> {
    let mut plan = rewrite(plan, |node| keyed_join(node, frugal))?;
    if frugal {
        plan = rewrite(rewrite(plan, merge_join)?, whole_sort)?;
    }
    plan = rewrite(plan, |node| smaller_side_first(node, options))?;
    plan = rewrite(plan, |node| partitioned_join(node, options))?;
    plan = rewrite(plan, fenced_union)?;
    plan = EnsureRequirements::new().optimize(plan, options)?;
    plan = OptimizeAggregateOrder::new().optimize(plan, options)?;
    if !frugal {
        plan = LimitPushdown::new().optimize(plan, options)?;
    }
    plan = ProjectionPushdown::new().optimize(plan, options)?;
    plan = SanityCheckPlan::new().optimize(plan, options)?;
    plan = rewrite(plan, |node| match node.downcast_ref::<OperatorExec>() {
        Some(exec) if let Operator::Partition(partition) = exec.operator() => partition
            .resolve(node.children()[0], exec.exprs())
            .map_err(to_datafusion),
        _ => Ok(None),
    })?;
    if frugal { Ok(plan) } else { tune(plan) }
}

fn rewrite(plan: Plan, replace: impl Fn(&Plan) -> Result<Option<Plan>>) -> Result<Plan> {
    Ok(plan
        .transform_up(|node| Ok(replace(&node)?.map_or(Transformed::no(node), Transformed::yes)))?
        .data)
}

/// Joins on a constant key in place of a loop. A cross join cannot spill, and an outer nested-loop join that spills
/// loses track of its unmatched rows.
fn keyed_join(node: &Plan, frugal: bool) -> Result<Option<Plan>> {
    let on_constant = |join_type: JoinType, filter: Option<&JoinFilter>| {
        let (left, right) = (
            Arc::clone(node.children()[0]),
            Arc::clone(node.children()[1]),
        );
        let join = HashJoinExecBuilder::new(left, right, vec![(lit(0), lit(0))], join_type)
            .with_filter(filter.cloned());
        join.with_partition_mode(PartitionMode::CollectLeft)
            .build_exec()
            .map(Some)
    };
    match node.downcast_ref::<NestedLoopJoinExec>() {
        Some(join) if *join.join_type() != JoinType::Inner => {
            on_constant(*join.join_type(), join.filter())
        }
        None if frugal && node.is::<CrossJoinExec>() => {
            let (left, right) = (
                Arc::clone(node.children()[0]),
                Arc::clone(node.children()[1]),
            );
            Ok(Some(Arc::new(NestedLoopJoinExec::try_new(
                left,
                right,
                None,
                &JoinType::Inner,
                None,
            )?)))
        }
        _ => Ok(None),
    }
}

/// Puts the smaller side of a join on the left, which is the one that is held, and broadcasts it if it is small.
fn smaller_side_first(node: &Plan, options: &ConfigOptions) -> Result<Option<Plan>> {
    let sides = || {
        (
            Shape::of(node.children()[0]).bytes(),
            Shape::of(node.children()[1]).bytes(),
        )
    };
    let should_swap = || matches!(sides(), (left, right) if left > right);
    if let Some(join) = node.downcast_ref::<CrossJoinExec>() {
        return should_swap().then(|| join.swap_inputs()).transpose();
    }
    if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
        return (join.join_type().supports_swap() && should_swap())
            .then(|| join.swap_inputs())
            .transpose();
    }
    let Some(join) = node.downcast_ref::<HashJoinExec>() else {
        return Ok(None);
    };
    let (left, right) = sides();
    let swaps = left > right && join.join_type().supports_swap() && !join.null_aware;
    let is_small =
        (if swaps { right } else { left }) < options.optimizer.hash_join_single_partition_threshold;
    let mode =
        match is_small || join.null_aware || *join.partition_mode() == PartitionMode::CollectLeft {
            true => PartitionMode::CollectLeft,
            false => PartitionMode::Partitioned,
        };
    if swaps {
        join.swap_inputs(mode)
    } else {
        join.builder()
            .with_partition_mode(mode)
            .recompute_properties()
            .build_exec()
    }
    .map(Some)
}

/// DataFusion moves a sort into the inputs of a union, drops the keys that are constant in each, and then cannot tell
/// that the union is in order.
fn fenced_union(node: &Plan) -> Result<Option<Plan>> {
    let fenced =
        || OperatorExec::over(Partition { count: None }, Arc::clone(node)).map_err(to_datafusion);
    node.is::<UnionExec>().then(fenced).transpose()
}

/// A sort that keeps only its first rows keeps them all in memory.
fn whole_sort(node: &Plan) -> Result<Option<Plan>> {
    let Some(sort) = node
        .downcast_ref::<SortExec>()
        .filter(|sort| sort.fetch().is_some())
    else {
        return Ok(None);
    };
    Ok(Some(Arc::new(GlobalLimitExec::new(
        Arc::new(sort.with_fetch(None)),
        0,
        sort.fetch(),
    ))))
}

fn merge_join(node: &Plan) -> Result<Option<Plan>> {
    let Some(join) = node
        .downcast_ref::<HashJoinExec>()
        .filter(|join| !join.null_aware)
    else {
        return Ok(None);
    };
    // The semi and anti joins cannot compare timestamps that have a zone.
    let comparable = |key: &Arc<dyn PhysicalExpr>, side: &Plan| match (
        key.data_type(&side.schema())?,
        join.join_type(),
    ) {
        (_, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full) => {
            Ok(Arc::clone(key))
        }
        (DataType::Timestamp(_, Some(_)), _) => {
            cast(Arc::clone(key), &side.schema(), DataType::Int64)
        }
        _ => Ok(Arc::clone(key)),
    };
    let on = join.on().iter().map(|(left, right)| {
        Ok((
            comparable(left, join.left())?,
            comparable(right, join.right())?,
        ))
    });
    let (left, right, on) = (
        Arc::clone(join.left()),
        Arc::clone(join.right()),
        on.collect::<Result<Vec<_>>>()?,
    );
    let (order, nulls): (_, NullEquality) =
        (vec![SortOptions::default(); on.len()], join.null_equality());
    Ok(Some(Arc::new(SortMergeJoinExec::try_new(
        left,
        right,
        on,
        join.filter().cloned(),
        *join.join_type(),
        order,
        nulls,
    )?)))
}

/// Takes back a broadcast where both sides are partitioned by the key anyway, or where the join yields rows of the
/// broadcast side that no task matched, which tasks on different machines could not agree on.
fn partitioned_join(node: &Plan, options: &ConfigOptions) -> Result<Option<Plan>> {
    let is_broadcast = |join: &&HashJoinExec| {
        *join.partition_mode() == PartitionMode::CollectLeft && !join.null_aware
    };
    let Some(join) = node.downcast_ref::<HashJoinExec>().filter(is_broadcast) else {
        return Ok(None);
    };
    let can_broadcast = matches!(
        join.join_type(),
        JoinType::Inner
            | JoinType::Right
            | JoinType::RightSemi
            | JoinType::RightAnti
            | JoinType::RightMark
    );
    let partitions = |side: &Plan, keys: Vec<_>| -> Result<Option<usize>> {
        let side = EnsureRequirements::new().optimize(Arc::clone(side), options)?;
        Ok(is_hashed_by(&side, keys).then(|| side.output_partitioning().partition_count()))
    };
    let (left_keys, right_keys) = join.on().iter().cloned().unzip();
    if can_broadcast {
        let left = partitions(join.left(), left_keys)?;
        if left.is_none() || left != partitions(join.right(), right_keys)? {
            return Ok(None);
        }
    }
    join.builder()
        .with_partition_mode(PartitionMode::Partitioned)
        .recompute_properties()
        .build_exec()
        .map(Some)
}

//! Works out the [`Properties`] of any physical plan, whether its nodes are ours or DataFusion's.

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, InListExpr, LikeExpr, Literal};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::aliases::ExecutionPlanRef;
use super::columns::column_indices;
use super::estimate::RowEstimate;
use super::node::OperatorExec;
use super::properties::Properties;

/// The properties of the rows that a plan yields.
pub fn properties_of(plan: &ExecutionPlanRef) -> Properties {
    let partitioning = plan.output_partitioning();
    let hash_keys = match partitioning {
        Partitioning::Hash(keys, _) => column_indices(keys),
        _ => None,
    };
    Properties {
        schema: plan.schema(),
        partitions: partitioning.partition_count(),
        hash_keys,
        estimate: estimate(plan),
    }
}

fn estimate(plan: &ExecutionPlanRef) -> RowEstimate {
    let unlimited = estimate_before_limit(plan);
    match plan.fetch() {
        Some(max_rows) => unlimited.limited(max_rows),
        None => unlimited,
    }
}

fn estimate_before_limit(plan: &ExecutionPlanRef) -> RowEstimate {
    if let Some(exec) = plan.downcast_ref::<OperatorExec>() {
        return exec.estimate();
    }
    let inputs: Vec<RowEstimate> = plan.children().into_iter().map(estimate).collect();
    match inputs[..] {
        [left, right] if let Some(join) = plan.downcast_ref::<HashJoinExec>() => {
            left.joined(right, *join.join_type())
        }
        [left, right] if plan.is::<CrossJoinExec>() || plan.is::<NestedLoopJoinExec>() => {
            RowEstimate::whole(left.rows() * right.rows())
        }
        [input] if let Some(filter) = plan.downcast_ref::<FilterExec>() => {
            input.filtered(selectivity(filter.predicate()))
        }
        // A group is counted once, at its final step.
        [input]
            if let Some(group) = plan.downcast_ref::<AggregateExec>()
                && *group.mode() != AggregateMode::Partial =>
        {
            input.grouped(group.group_expr().expr().len())
        }
        [input] => input,
        _ => RowEstimate::whole(inputs.iter().map(|input| input.rows()).sum()),
    }
}

/// The share of rows that a condition is taken to keep.
pub fn selectivity(condition: &PhysicalExprRef) -> f64 {
    if let Some(list) = condition.downcast_ref::<InListExpr>()
        && !list.negated()
    {
        return RowEstimate::MATCH_SELECTIVITY;
    }
    if let Some(like) = condition.downcast_ref::<LikeExpr>()
        && !like.negated()
    {
        return RowEstimate::MATCH_SELECTIVITY;
    }
    let Some(binary) = condition.downcast_ref::<BinaryExpr>() else {
        return RowEstimate::DEFAULT_SELECTIVITY;
    };
    let left = binary.left();
    let right = binary.right();
    match binary.op() {
        Operator::And => selectivity(left) * selectivity(right),
        Operator::Or => (selectivity(left) + selectivity(right)).min(1.0),
        Operator::Eq => RowEstimate::MATCH_SELECTIVITY,
        Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq if right.is::<Literal>() => {
            RowEstimate::RANGE_SELECTIVITY
        }
        _ => RowEstimate::DEFAULT_SELECTIVITY,
    }
}

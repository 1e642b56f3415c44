//! Which of the rewrites run before the optimiser, and which after it.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use flumen_exec::PartitionExec;
use flumen_graph::Step;

use super::averages::split_averages;
use super::distinct_counts::with_distinct_values_as_keys;
use super::eager_aggregation::aggregate_below_join;
use super::filters::filter_beside_keyed_operator;
use crate::context::PlanContext;
use crate::graph::StepGraph;
use crate::logical::OperatorNode;
use crate::scan::reads_source_that_changes_in_part;

/// Rewrites a bound plan for a run that saves its work.
pub fn rewrite_for_reuse(
    mut plan: LogicalPlan,
    graph: &StepGraph,
    context: &PlanContext<'_>,
) -> Result<LogicalPlan> {
    if reads_source_that_changes_in_part(&plan, context)? {
        plan = without_partitions_of_joins(plan, graph)?;
    }
    with_distinct_values_as_keys(plan, context)
}

/// Rewrites an optimised plan for such a run.
pub(crate) fn arrange_for_reuse(
    plan: LogicalPlan,
    context: &PlanContext<'_>,
) -> Result<LogicalPlan> {
    let arranged = plan.transform_up(|node| {
        let rewritten = match &node {
            LogicalPlan::Filter(filter) => filter_beside_keyed_operator(filter)?,
            LogicalPlan::Aggregate(aggregate) => match aggregate_below_join(aggregate, context)? {
                None => split_averages(aggregate, context)?,
                eager => eager,
            },
            _ => None,
        };
        Ok(rewritten.map_or(Transformed::no(node), Transformed::yes))
    })?;
    Ok(arranged.data)
}

/// A full `join` partitions its sides itself, to spare the next step an exchange. That would end
/// their pipelines before the join, which could then not be redone by key.
fn without_partitions_of_joins(plan: LogicalPlan, graph: &StepGraph) -> Result<LogicalPlan> {
    let partitions_for_join = |node: &OperatorNode| {
        let operator = node.operator();
        operator.is_some_and(|it| it.downcast_ref::<PartitionExec>().is_some())
            && matches!(node.step().map(|it| graph.step(it)), Some(Step::Join(_)))
    };
    let rewritten = plan.transform_up(|node| {
        if OperatorNode::of(&node).is_some_and(partitions_for_join) {
            return Ok(Transformed::yes(node.inputs()[0].clone()));
        }
        Ok(Transformed::no(node))
    })?;
    Ok(rewritten.data)
}

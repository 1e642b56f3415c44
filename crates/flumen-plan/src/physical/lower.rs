//! DataFusion's physical planner, with Flumen's own nodes.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::execution::SessionState;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use flumen_base::{Error, Result};
use flumen_exec::{
    CacheWriteExec, ExecutionPlanRef, IntoFlumenResult, OperatorExec, PartialTopNExec, is_operator,
};
use flumen_tables::ReportDir;

use crate::logical::OperatorNode;

/// Plans an [`OperatorNode`], whose inputs DataFusion has planned.
struct OperatorNodePlanner;

#[async_trait]
impl ExtensionPlanner for OperatorNodePlanner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical_inputs: &[&LogicalPlan],
        inputs: &[ExecutionPlanRef],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> datafusion::common::Result<Option<ExecutionPlanRef>> {
        let Some(node) = node.as_any().downcast_ref::<OperatorNode>() else {
            return Ok(None);
        };
        let Some(operator) = node.operator() else {
            return Ok(node.physical_plan().cloned());
        };
        let mut exprs = Vec::new();
        for expr in node.exprs() {
            exprs.push(planner.create_physical_expr(
                expr,
                logical_inputs[0].schema(),
                session,
                context,
            )?);
        }
        Ok(Some(OperatorExec::build(
            Arc::clone(operator),
            inputs.to_vec(),
            exprs,
            Vec::new(),
        )))
    }
}

/// The physical operators of a plan whose leaves have been planned. No rule has run on them yet.
pub(super) fn physical_operators(
    plan: &LogicalPlan,
    session: &SessionState,
) -> Result<ExecutionPlanRef> {
    let planner =
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(OperatorNodePlanner)]);
    // The call is async for the sake of catalogs that do I/O. These leaves do none.
    futures::executor::block_on(planner.create_physical_plan(plan, session)).into_flumen()
}

/// Puts a `CacheWriteExec` between the two steps of a mergeable operator: above its partial
/// results, and below their merge.
pub(super) fn with_cache_write(
    plan: ExecutionPlanRef,
    reports: ReportDir,
) -> Result<ExecutionPlanRef> {
    let cached = |partial| OperatorExec::over(CacheWriteExec { reports }, partial);
    // The window above this operator is what merges its results.
    if is_operator::<PartialTopNExec>(&plan) {
        return Ok(cached(plan));
    }
    let partial = match plan.downcast_ref::<SortExec>() {
        Some(sort) => first_rows_of_each_partition(sort, Arc::clone(sort.input())),
        None => partial_aggregate_of(&plan)?,
    };
    let mut partials = cached(Arc::clone(&partial));
    if let Some(total) = total_of_no_rows(partial)? {
        partials = UnionExec::try_new(vec![partials, total]).into_flumen()?;
    }
    replace_children_if_necessary(plan, vec![partials]).into_flumen()
}

/// The same partial step over no rows, if it has an empty grouping set. That set has a row even for
/// no input. Only a partial step yields it, and that runs once for each segment, so perhaps never.
fn total_of_no_rows(partial: ExecutionPlanRef) -> Result<Option<ExecutionPlanRef>> {
    let Some(aggregate) = partial.downcast_ref::<AggregateExec>() else {
        return Ok(None);
    };
    let keys = aggregate.group_expr();
    let is_empty = |nulled: &Vec<bool>| nulled.iter().all(|&is_null| is_null);
    if !keys.has_grouping_set() || !keys.groups().iter().any(is_empty) {
        return Ok(None);
    }
    let nothing = Arc::new(EmptyExec::new(aggregate.input().schema()));
    let total = replace_children_if_necessary(partial, vec![nothing]);
    total.map(Some).into_flumen()
}

/// The partial step of the aggregate whose final step is `merge`.
pub(super) fn partial_aggregate_of(merge: &ExecutionPlanRef) -> Result<ExecutionPlanRef> {
    match merge.downcast_ref::<AggregateExec>() {
        Some(merge) if is_partial_aggregate(merge.input()) => Ok(Arc::clone(merge.input())),
        _ => Err(Error::internal(format!(
            "`{}` has no partial step",
            merge.name()
        ))),
    }
}

/// The partial step of a sort that keeps only its first rows.
pub(super) fn first_rows_of_each_partition(
    sort: &SortExec,
    input: ExecutionPlanRef,
) -> ExecutionPlanRef {
    let partial = SortExec::new(sort.expr().clone(), input).with_preserve_partitioning(true);
    Arc::new(partial.with_fetch(sort.fetch()))
}

pub(super) fn is_partial_aggregate(plan: &ExecutionPlanRef) -> bool {
    plan.downcast_ref::<AggregateExec>()
        .is_some_and(|aggregate| *aggregate.mode() == AggregateMode::Partial)
}

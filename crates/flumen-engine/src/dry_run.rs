//! Attempts that stop short of building: for `check`, `explain` and `status`.

use flumen_exec::Explanation;
use flumen_graph::Flow;
use flumen_plan::{AttemptError, AttemptResult, BoundPlan, PlanContext};

use crate::execute::{Executor, bind_flows};
use crate::output::{Outputs, StagingPlace};
use crate::workload::{Workload, on_change, workload};

pub(crate) fn check(
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
) -> AttemptResult<()> {
    bind_unless_data_is_needed(executor, context).map(drop)
}

/// Plans a flow for the mistakes that only planning finds, and puts a placeholder in each of its
/// sinks. Returns whether it got that far.
pub(crate) fn plan_with_placeholders(
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
) -> AttemptResult<bool> {
    let Some((_, outputs)) = bind_unless_data_is_needed(executor, context)? else {
        return Ok(false);
    };
    executor.plan(&outputs.plans, context)?;
    for output in outputs.by_flow.iter().flatten() {
        context.catalog.add_placeholder(&output.definition)?;
    }
    Ok(true)
}

pub(crate) fn explain(
    flow: &Flow,
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
) -> AttemptResult<Explanation> {
    let (bound, outputs) = bind_with_outputs(executor, context)?;
    executor.plan(&outputs.plans, context)?;
    let on_change = on_change(&bound, executor);
    Ok(Explanation::new(
        flow,
        executor.planned_phases(),
        on_change,
    )?)
}

pub(crate) fn estimate(
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
) -> AttemptResult<Workload> {
    let mut bound = None;
    if let Some((plan, outputs)) = bind_unless_data_is_needed(executor, context)? {
        let jobs = executor.plan(&outputs.plans, context)?;
        executor.look_up(jobs, context)?;
        bound = Some(plan);
    }
    Ok(workload(
        &executor.graph.flows[0],
        bound.as_ref(),
        executor,
        context.catalog,
    ))
}

fn bind_with_outputs(
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
) -> AttemptResult<(BoundPlan, Outputs)> {
    let bound = bind_flows(executor, context)?;
    let outputs = Outputs::open(
        executor.graph,
        &bound,
        executor.inputs,
        context,
        StagingPlace::None,
    )?;
    Ok((bound, outputs))
}

/// None if binding stops at a step whose fields depend on data.
fn bind_unless_data_is_needed(
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
) -> AttemptResult<Option<(BoundPlan, Outputs)>> {
    match bind_with_outputs(executor, context) {
        Err(AttemptError::NeedsData) => Ok(None),
        bound => bound.map(Some),
    }
}

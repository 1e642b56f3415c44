//! Binds the steps of a graph in turn, and then the ends of each flow.

use std::collections::{BTreeSet, HashSet};

use flumen_exec::hidden::HiddenNames;
use flumen_graph::Step;
use flumen_tables::BadRowPolicy;
use index_vec::IndexVec;

use super::binder::{Binder, CurrentStep};
use super::diagnose::diagnose;
use super::outputs::{bind_loose_end, bind_sink};
use super::primitives::share;
use super::relation::Relation;
use super::steps::{LoweredStep, lower_step};
use crate::bound::{BoundFlow, BoundPlan, BoundStep};
use crate::context::PlanContext;
use crate::evaluator::Evaluator;
use crate::graph::{FlowSteps, StepGraph, StepId};
use crate::inputs::BindInputs;
use crate::restart::{AttemptError, AttemptResult};
use crate::wide_columns::wide_columns_of_step;

/// Lowers every step of a graph to DataFusion's logical plans, under Flumen's rules for names,
/// types and order.
///
/// Binding itself runs nothing and writes nothing. Where a step's fields depend on data, it asks
/// the `evaluator`.
pub fn bind(
    graph: &StepGraph,
    inputs: BindInputs<'_>,
    context: &mut PlanContext<'_>,
    evaluator: &mut dyn Evaluator,
) -> AttemptResult<BoundPlan> {
    let mut binder = Binder {
        graph,
        inputs,
        context,
        evaluator,
        current: CurrentStep::new(StepId::new(0), BadRowPolicy::Fail),
        persisted: Vec::new(),
        hidden_names: HiddenNames::default(),
        auxiliary_columns: HashSet::new(),
    };
    let mut bound = BoundSoFar::default();
    for step in graph.steps.indices() {
        bind_step(&mut binder, step, &mut bound)?;
    }
    let mut flows = Vec::new();
    for flow in &graph.flows {
        flows.push(bind_flow(&mut binder, flow, &bound)?);
    }
    Ok(BoundPlan {
        flows,
        steps: bound.steps,
        persisted: binder.persisted,
    })
}

#[derive(Default)]
struct BoundSoFar {
    rows: IndexVec<StepId, Relation>,
    steps: IndexVec<StepId, BoundStep>,
}

fn bind_step(binder: &mut Binder, step: StepId, bound: &mut BoundSoFar) -> AttemptResult<()> {
    let node = &binder.graph.steps[step];
    let bad_row_policy = if node.is_trapped {
        BadRowPolicy::Collect
    } else if binder.inputs.hints.track_origins || node.feeds_row_function {
        BadRowPolicy::Stop
    } else {
        BadRowPolicy::Fail
    };
    binder.current = CurrentStep::new(step, bad_row_policy);

    let own_source = binder.inputs.sources.get(&step).copied();
    let sources = sorted_union(
        own_source,
        node.inputs.iter().map(|&input| &bound.steps[input].sources),
    );
    let inputs: Vec<&Relation> = node
        .inputs
        .iter()
        .map(|&input| &bound.rows[input])
        .collect();
    let lowered = lower_step(binder, inputs.iter().copied().cloned().collect());
    let LoweredStep {
        mut rows,
        unaggregated_inputs,
        own_inputs,
    } = match lowered {
        Err(AttemptError::Failed(error)) => return Err(diagnose(binder, error, &sources, &inputs)),
        other => other?,
    };
    let wide_columns = if binder.current.wide_operators.is_empty() {
        Vec::new()
    } else {
        wide_columns_of_step(
            &rows.plan,
            &Vec::from_iter(inputs.iter().map(|it| &it.plan)),
        )
    };
    if node.readers > 1 {
        rows = share(binder, rows)?;
    }

    let unaggregated = unaggregated_inputs
        .iter()
        .map(|&input| &bound.steps[input].unaggregated_sources);
    let unaggregated_sources = sorted_union(own_source, unaggregated);
    let own = own_inputs
        .iter()
        .map(|&input| &bound.steps[input].own_sources);
    let own_sources = sorted_union(own_source, own);
    let starts = own_inputs
        .iter()
        .map(|&input| &bound.steps[input].own_starts);
    let own_starts = sorted_union(node.inputs.is_empty().then_some(step), starts);
    bound.rows.push(rows);
    bound.steps.push(BoundStep {
        sources,
        own_sources,
        own_starts,
        unaggregated_sources,
        wide_operators: std::mem::take(&mut binder.current.wide_operators),
        wide_columns,
        notes: std::mem::take(&mut binder.current.notes),
    });
    Ok(())
}

fn sorted_union<'a, Id: Copy + Ord + 'a>(
    own: Option<Id>,
    of_inputs: impl Iterator<Item = &'a Vec<Id>>,
) -> Vec<Id> {
    let ids: BTreeSet<Id> = of_inputs.flatten().copied().chain(own).collect();
    ids.into_iter().collect()
}

fn bind_flow(
    binder: &mut Binder,
    flow: &FlowSteps,
    bound: &BoundSoFar,
) -> AttemptResult<BoundFlow> {
    let graph = binder.graph;
    let mut sinks = Vec::new();
    for &step in &flow.steps {
        if let Step::Write(sink) = graph.step(step) {
            let rows = bound.rows[step].clone();
            let sink = bind_sink(binder, step, sink, rows, &bound.steps[step].sources);
            sinks.push(sink.map_err(|error| error.at(graph.steps[step].pipe.location()))?);
        }
    }
    let mut loose_ends = Vec::new();
    for &step in &flow.loose_ends {
        loose_ends.push(bind_loose_end(binder, step, bound.rows[step].clone())?);
    }
    Ok(BoundFlow { sinks, loose_ends })
}

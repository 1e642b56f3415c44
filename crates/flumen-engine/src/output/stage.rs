//! Adds up one flow's reports, and stages its sinks and traps.

use std::collections::BTreeMap;

use flumen_base::{Error, Result};
use flumen_graph::{Flow, Pipe, Step};
use flumen_plan::{BoundPlan, FlowSteps, PlanContext};
use flumen_tables::{Provenance, TaskFiles};

use super::built::{StagedSink, Summary};
use super::open::FlowOutput;
use super::trap::TrapWriter;
use crate::execute::{Executor, StepReports};

pub(crate) fn stage_flow(
    flow: &Flow,
    steps: &FlowSteps,
    outputs: Vec<FlowOutput>,
    bound: &BoundPlan,
    executor: &Executor<'_>,
    context: &PlanContext<'_>,
) -> Result<(Vec<StagedSink>, Summary)> {
    let mut reports: Vec<StepReports<'_>> = executor
        .reports
        .of_steps(context)
        .filter(|reports| steps.steps.contains(&reports.step))
        .collect();
    reports.sort_by_key(|reports| reports.step);
    // A step that is shared with another flow sets its bad rows aside if that flow has a trap. For
    // this flow they are still errors.
    let mut uncaught = reports
        .iter()
        .filter(|reports| !steps.caught_by.contains_key(&reports.step));
    if let Some(row) = uncaught.find_map(StepReports::first_bad_row) {
        return Err(executor.reports.error_for(row, context.catalog));
    }

    let mut summary = Summary {
        counters: counters(&reports),
        notes: notes(steps, bound, executor, context),
        ..Summary::default()
    };
    let mut sinks = Vec::new();
    for output in outputs {
        let pipe = &executor.graph.steps[output.step].pipe;
        let staged = stage_output(output, flow, steps, &reports, bound, executor, context)
            .map_err(|error| error.at(pipe.location()))?;
        match pipe.step() {
            Step::Trap(_) => summary.rows_trapped += staged.table.rows(),
            _ => summary.rows_written += staged.table.rows(),
        }
        summary.notes.extend(staged.table.notes());
        sinks.push(staged);
    }
    Ok((sinks, summary))
}

fn stage_output(
    output: FlowOutput,
    flow: &Flow,
    steps: &FlowSteps,
    reports: &[StepReports<'_>],
    bound: &BoundPlan,
    executor: &Executor<'_>,
    context: &PlanContext<'_>,
) -> Result<StagedSink> {
    let FlowOutput {
        step, definition, ..
    } = output;
    let sink = output
        .sink
        .ok_or_else(|| Error::internal("a sink was not opened"))?;
    let pipe = &executor.graph.steps[step].pipe;
    let tasks = match (&output.reports, pipe.step()) {
        (Some(dir), _) => executor.files_written(dir)?,
        (None, Step::Trap(trap)) => {
            let is_caught =
                |reports: &&StepReports<'_>| steps.caught_by.get(&reports.step) == Some(&step);
            let writer = TrapWriter {
                executor,
                catalog: context.catalog,
                caught: reports.iter().filter(is_caught).collect(),
            };
            vec![TaskFiles {
                files: vec![writer.write(trap, sink.target())?],
                input: None,
            }]
        }
        (None, _) => return Err(Error::internal("a sink has no tasks")),
    };
    let provenance = Provenance {
        sources: context.catalog.sources(),
        inputs: &bound.steps[step].sources,
        copied: &bound.steps[step].unaggregated_sources,
        params: params(flow, pipe),
    };
    Ok(StagedSink {
        definition,
        table: sink.stage(tasks, &provenance)?,
    })
}

fn counters(reports: &[StepReports<'_>]) -> BTreeMap<String, u64> {
    let mut counters = BTreeMap::new();
    for report in reports.iter().flat_map(StepReports::iter) {
        for (name, amount) in &report.counters {
            *counters.entry(name.clone()).or_default() += amount;
        }
    }
    counters
}

/// What the flow's sources have to say, and then its steps.
fn notes(
    steps: &FlowSteps,
    bound: &BoundPlan,
    executor: &Executor<'_>,
    context: &PlanContext<'_>,
) -> Vec<String> {
    let sources = steps
        .steps
        .iter()
        .filter_map(|step| executor.inputs.sources.get(step));
    let of_sources = sources.flat_map(|&source| &context.catalog[source].schema().notes);
    let of_steps = steps
        .steps
        .iter()
        .flat_map(|&step| &bound.steps[step].notes);
    of_sources.chain(of_steps).cloned().collect()
}

/// The parameters of a flow, and any that were bound only in the pipes above `sink`, as text.
fn params(flow: &Flow, sink: &Pipe) -> BTreeMap<String, String> {
    let texts = Pipe::upstream([sink], |_| false)
        .into_iter()
        .flat_map(|pipe| pipe.step().sql());
    let in_pipes = texts.flat_map(|text| text.params().clone());
    in_pipes
        .chain(flow.params().clone())
        .map(|(name, value)| (name, value.to_string()))
        .collect()
}

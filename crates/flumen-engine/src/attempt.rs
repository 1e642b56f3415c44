//! One attempt at building some flows, from their steps to their staged sinks.

use flumen_base::Result;
use flumen_graph::{Flow, Step};
use flumen_plan::{AttemptResult, BoundPlan, PlanContext};

use crate::execute::{Executor, bind_flows};
use crate::output::{Batches, Built, Outputs, StagingPlace, stage_flow};
use crate::workload::workload;

/// What an attempt has built.
pub(crate) struct BuiltFlows {
    /// One for each flow. A flow can still fail alone, at a trap's limit or over a folder's
    /// history.
    pub(crate) flows: Vec<Result<Built>>,
    /// The rows of an action that collects them.
    pub(crate) rows: Option<Batches>,
}

pub(crate) fn build(
    flows: &[&Flow],
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
) -> AttemptResult<BuiltFlows> {
    let graph = executor.graph;
    let bound = bind_flows(executor, context)?;
    let outputs = Outputs::open(
        graph,
        &bound,
        executor.inputs,
        context,
        StagingPlace::BesideSinks,
    )?;
    let jobs = executor.plan(&outputs.plans, context)?;
    let rows = outputs.collected_rows(&jobs, executor);
    executor.run(jobs, context)?;

    // Every guess has held, so the tasks' files and reports can be believed.
    fingerprint_inputs_of_folders(executor, &bound, context)?;
    let mut built = Vec::new();
    for ((flow, steps), outputs) in flows.iter().zip(&graph.flows).zip(outputs.by_flow) {
        let staged = stage_flow(flow, steps, outputs, &bound, executor, context);
        built.push(staged.map(|(sinks, summary)| Built {
            sinks,
            summary,
            workload: workload(steps, Some(&bound), executor, context.catalog),
        }));
    }

    if let Err(error) = executor.save_work(flows, context)
        && let Some(built) = built.iter_mut().flatten().next()
    {
        let note = format!(
            "the next run cannot reuse this one's work: {}",
            error.message()
        );
        built.summary.notes.push(note);
    }
    if built.iter().all(Result::is_ok) {
        for persisted in bound.persisted {
            persisted.commit();
        }
    }
    Ok(BuiltFlows { flows: built, rows })
}

/// A folder's manifest lists all its inputs by content, even those that no scan has read in full.
fn fingerprint_inputs_of_folders(
    executor: &Executor<'_>,
    bound: &BoundPlan,
    context: &mut PlanContext<'_>,
) -> Result<()> {
    for (step, facts) in bound.steps.iter_enumerated() {
        if matches!(executor.graph.step(step), Step::Write(sink) if sink.is_folder()) {
            for &source in &facts.sources {
                context.catalog[source].complete_fingerprints()?;
            }
        }
    }
    Ok(())
}

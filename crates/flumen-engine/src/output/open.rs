//! Opens the sinks and traps of bound flows, and ends each logical plan in its writer.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use flumen_base::Result;
use flumen_exec::{SpoolExec, WriteExec};
use flumen_graph::Step;
use flumen_plan::{
    BindInputs, BoundFlow, BoundPlan, BoundSink, FlowSteps, Jobs, OperatorNode, PlanContext,
    Spooled, StepGraph, StepId,
};
use flumen_tables::{Catalog, ReportDir, SinkDefinition, TableSink, sink_place};
use flumen_taps::Address;

use super::built::Batches;
use super::place::check_place;
use super::trap::trap_definition;
use super::workbook::{are_sheets_of_one_workbook, join_workbook};
use crate::execute::Executor;

/// An action's rows stay in memory up to this fraction of the engine's. The rest wait on disk.
const COLLECTED_SHARE: usize = 4;

/// Where the files of sinks would be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StagingPlace {
    /// In a hidden folder beside each sink, from where a commit can rename them.
    BesideSinks,
    /// Nowhere, because no sink is run. Nothing is made beside the sinks.
    None,
}

pub(crate) struct Outputs {
    /// What there is to run: the plan of each sink and each loose end.
    pub(crate) plans: Vec<LogicalPlan>,
    pub(crate) by_flow: Vec<Vec<FlowOutput>>,
    collected: Option<CollectedRows>,
}

/// A `write` or a `trap` of one flow.
pub(crate) struct FlowOutput {
    pub(super) step: StepId,
    pub(crate) definition: SinkDefinition,
    /// Where the tasks of a `write` report their files. The driver writes a trap itself.
    pub(super) reports: Option<ReportDir>,
    /// None under [`StagingPlace::None`].
    pub(super) sink: Option<Box<dyn TableSink>>,
}

/// The spool in which an action's rows wait for the program.
struct CollectedRows {
    /// The index of its plan.
    plan: usize,
    schema: SchemaRef,
    folder: Address,
}

impl Outputs {
    pub(crate) fn open(
        graph: &StepGraph,
        bound: &BoundPlan,
        inputs: BindInputs<'_>,
        context: &mut PlanContext<'_>,
        staging: StagingPlace,
    ) -> Result<Self> {
        let mut outputs = Self {
            plans: Vec::new(),
            by_flow: Vec::new(),
            collected: None,
        };
        for (flow, bound) in graph.flows.iter().zip(&bound.flows) {
            let mut opener = FlowOpener {
                graph,
                flow,
                bound,
                inputs,
                staging,
                opened: Vec::new(),
            };
            for &step in &flow.steps {
                let plan = opener.open(step, context);
                outputs
                    .plans
                    .extend(plan.map_err(|error| error.at(graph.steps[step].pipe.location()))?);
            }
            outputs.by_flow.push(opener.opened);

            for end in &bound.loose_ends {
                let folder = context.scratch.spool_folder();
                if let Some(schema) = &end.collected {
                    let plan = outputs.plans.len();
                    outputs.collected = Some(CollectedRows {
                        plan,
                        schema: Arc::clone(schema),
                        folder: folder.clone(),
                    });
                }
                let spool = SpoolExec {
                    folder,
                    requirement: end.requirement.clone(),
                };
                outputs
                    .plans
                    .push(OperatorNode::sink(end.step, spool, end.input.clone()));
            }
        }
        Ok(outputs)
    }

    /// What will read an action's rows, once `jobs` have run.
    pub(crate) fn collected_rows(&self, jobs: &Jobs, executor: &Executor<'_>) -> Option<Batches> {
        let collected = self.collected.as_ref()?;
        let spooled = Spooled {
            folder: collected.folder.clone(),
            properties: jobs.sink_inputs[collected.plan].clone(),
            scratch: Some(executor.submitter.scratch().clone()),
        };
        let held_rows = executor.submitter.held_rows.clone();
        let room = executor.inputs.settings.memory / COLLECTED_SHARE;
        held_rows.make_room(collected.folder.clone(), room);
        Some(Batches::new(
            &executor.inputs.services.taps,
            held_rows,
            Arc::clone(&collected.schema),
            spooled,
        ))
    }
}

struct FlowOpener<'a> {
    graph: &'a StepGraph,
    flow: &'a FlowSteps,
    bound: &'a BoundFlow,
    inputs: BindInputs<'a>,
    staging: StagingPlace,
    opened: Vec<FlowOutput>,
}

impl FlowOpener<'_> {
    /// Opens a step if it is a `write` or a `trap`. Returns the plan of a `write`.
    fn open(&mut self, step: StepId, context: &mut PlanContext<'_>) -> Result<Option<LogicalPlan>> {
        let write = self.bound.sinks.iter().find(|sink| sink.step == step);
        let mut definition = match (write, self.graph.step(step)) {
            (Some(write), _) => write_definition(write, self.inputs, context.catalog)?,
            (None, Step::Trap(trap)) => trap_definition(trap, self.inputs)?,
            (None, _) => return Ok(None),
        };
        join_workbook(&mut definition, &self.bound.sinks)?;
        let is_other_file =
            |output: &&FlowOutput| !are_sheets_of_one_workbook(&output.definition, &definition);
        let earlier = self.opened.iter().filter(is_other_file).map(|output| {
            (
                &output.definition.address,
                self.graph.steps[output.step].pipe.location(),
            )
        });
        let read = self
            .flow
            .steps
            .iter()
            .filter_map(|step| self.inputs.sources.get(step));
        let read = read.map(|&source| &context.catalog[source]);
        check_place(&definition, earlier, read, &self.inputs.services.taps)?;

        let sink = match self.staging {
            StagingPlace::BesideSinks => Some(context.catalog.open_sink(definition.clone())?),
            StagingPlace::None => None,
        };
        let reports = write.map(|_| context.scratch.report_dir());
        let plan = write.zip(reports.clone()).map(|(write, reports)| {
            let target = match &sink {
                Some(sink) => sink.target().clone(),
                None => definition.target(context.scratch.folder()),
            };
            let operator = WriteExec {
                reports,
                target,
                requirement: write.requirement.clone(),
            };
            OperatorNode::sink(step, operator, write.input.clone())
        });
        self.opened.push(FlowOutput {
            step,
            definition,
            reports,
            sink,
        });
        Ok(plan)
    }
}

fn write_definition(
    write: &BoundSink,
    inputs: BindInputs<'_>,
    catalog: &Catalog,
) -> Result<SinkDefinition> {
    Ok(SinkDefinition {
        sink: write.sink.clone(),
        address: sink_place(&write.sink, &inputs.settings.folder)?,
        table: catalog.table_of(&write.sink)?,
        written: write.written.clone(),
        fields: Arc::clone(&write.fields),
        partition_by: write.partition_by.clone(),
        fragments: write.is_fragmented,
        is_ordered: write.is_ordered,
    })
}

//! Adds up one flow's reports, and stages its sinks and traps.

use std::collections::{BTreeMap, VecDeque};

use flumen_base::{Error, Result, digest};
use flumen_graph::{Flow, Old, Pipe, Step};
use flumen_plan::{BoundPlan, FlowSteps, PlanContext, StepId, step_facts};
use flumen_tables::{Provenance, TaskFiles};

use super::built::{StagedSink, Summary};
use super::open::FlowOutput;
use super::params::SinkParams;
use super::trap::TrapWriter;
use super::workbook::{WaitingSheets, are_sheets_of_one_workbook};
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
    let stager = OutputStager {
        flow,
        steps,
        reports: &reports,
        bound,
        executor,
        context,
    };
    // A trap keeps the bad rows of the files that a folder keeps, so folders are staged first.
    let (writes, traps): (Vec<_>, Vec<_>) = outputs
        .into_iter()
        .partition(|output| output.reports.is_some());
    let mut sinks = Vec::new();
    let mut sheets = WaitingSheets::default();
    let mut outputs = VecDeque::from_iter(writes.into_iter().chain(traps));
    while let Some(mut output) = outputs.pop_front() {
        let is_beside =
            |later: &FlowOutput| are_sheets_of_one_workbook(&later.definition, &output.definition);
        if outputs.iter().any(is_beside)
            && let Some((dir, sink)) = output.reports.as_ref().zip(output.sink.take())
        {
            sheets.add(output.definition, sink, executor.files_written(dir)?);
            continue;
        }
        let other_sheets = sheets.take_beside(&output.definition);
        let location = executor.graph.steps[output.step].pipe.location();
        let staged = stager.stage(output, other_sheets, &sinks, &mut summary);
        sinks.push(staged.map_err(|error| error.at(location))?);
    }
    Ok((sinks, summary))
}

/// Stages the sinks and traps of one flow.
struct OutputStager<'a> {
    flow: &'a Flow,
    steps: &'a FlowSteps,
    reports: &'a [StepReports<'a>],
    bound: &'a BoundPlan,
    executor: &'a Executor<'a>,
    context: &'a PlanContext<'a>,
}

impl OutputStager<'_> {
    /// Stages an output after the `earlier` ones, and counts its rows in `summary`.
    fn stage(
        &self,
        output: FlowOutput,
        other_sheets: Vec<TaskFiles>,
        earlier: &[StagedSink],
        summary: &mut Summary,
    ) -> Result<StagedSink> {
        let FlowOutput {
            step, definition, ..
        } = output;
        let sink = output
            .sink
            .ok_or_else(|| Error::internal("a sink was not opened"))?;
        let mut tasks = match (&output.reports, self.executor.graph.step(step)) {
            (Some(dir), _) => self.executor.files_written(dir)?,
            (None, Step::Trap(trap)) => {
                let caught_by = &self.steps.caught_by;
                let is_caught =
                    |reports: &&StepReports<'_>| caught_by.get(&reports.step) == Some(&step);
                let tables = earlier.iter().map(|sink| &*sink.table);
                let writer = TrapWriter {
                    executor: self.executor,
                    catalog: self.context.catalog,
                    caught: self.reports.iter().filter(is_caught).collect(),
                    archives: tables.filter(|table| table.has_history()).collect(),
                };
                summary.rows_trapped += writer.bad_rows();
                vec![TaskFiles {
                    files: vec![writer.write(trap, &definition, sink.target())?],
                    input: None,
                    number: None,
                }]
            }
            (None, _) => return Err(Error::internal("a sink has no tasks")),
        };
        tasks.extend(other_sheets);
        let table = sink.stage(tasks, &self.provenance(step)?)?;
        if output.reports.is_some() {
            summary.rows_written += table.rows();
        }
        summary.notes.extend(table.notes());
        Ok(StagedSink { definition, table })
    }

    fn provenance(&self, sink: StepId) -> Result<Provenance<'_>> {
        let inputs = self.executor.inputs;
        let above = Pipe::upstream([&self.executor.graph.steps[sink].pipe], |_| false);
        let params = SinkParams::new(self.flow, &above, inputs)?;
        let mut steps = Vec::new();
        let mut crosses_partitions = false;
        for step in above.iter().map(|pipe| pipe.step()) {
            steps.push(match step {
                // These serialise to a memory address.
                Step::Rows(_) | Step::Persist(_) => digest(&step.name())?,
                _ => digest(step)?,
            });
            crosses_partitions |= step_facts(step, &inputs.services.operations).calls_window
                || matches!(
                    step,
                    Step::Buffer { .. } | Step::Command(_) | Step::Limit(_)
                )
                || matches!(step, Step::Python(python) if python.by.is_some());
        }
        let bound = &self.bound.steps[sink];
        let pipe_of = |step: StepId| &self.executor.graph.steps[step].pipe;
        let starts: Vec<&Pipe> = bound.own_starts.iter().copied().map(pipe_of).collect();
        check_keepable(pipe_of(sink), &starts, &params)?;
        let mut sinks = self.bound.flows.iter().flat_map(|flow| &flow.sinks);
        let bound_sink = sinks.find(|bound| bound.step == sink);
        Ok(Provenance {
            sources: self.context.catalog.sources(),
            inputs: &bound.sources,
            own: &bound.own_sources,
            copied: &bound.unaggregated_sources,
            params: params.plain,
            secret_params: params.secret,
            stamps: params.stamps,
            flow: self.flow.name(),
            pipeline: &self.context.catalog.pipeline,
            steps: digest(&steps)?,
            crosses_partitions,
            keys: bound_sink.map_or(&[], |bound| &bound.keys),
        })
    }
}

/// Refuses `old: keep` for a folder with rows that come from no file. Its history could not tell
/// this run's rows from the last run's, and so would replace those.
fn check_keepable(write: &Pipe, starts: &[&Pipe], params: &SinkParams) -> Result<()> {
    let keeps = matches!(write.step(), Step::Write(sink) if sink.is_folder() && sink.options.old == Some(Old::Keep));
    let is_untracked = |pipe: &&&Pipe| match pipe.step() {
        Step::Python(_) => true,
        // Parameters may say which partitions a program's rows are for.
        Step::Rows(_) => params.plain.is_empty(),
        _ => false,
    };
    match starts.iter().find(is_untracked) {
        Some(source) if keeps => {
            let message = format!(
                "`old: keep` follows input files, and `{}` reads none",
                source.step()
            );
            let hint = "write each run's rows to a file with a new name, and archive those files";
            Err(Error::mistake(message).with_hint(hint).at(write.location()))
        }
        _ => Ok(()),
    }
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

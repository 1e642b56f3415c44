//! `flumen verify`: compares the published outputs with a build from scratch.

use flumen_base::{Error, Result};

use flumen_engine::StagedSink;
use flumen_graph::Flow;
use serde::Serialize;

use crate::fingerprint::{always_stale_reasons, is_volatile};
use crate::inputs::reads_standard_input;
use crate::selection::SelectedFlows;
use crate::staleness::StalenessChecker;

/// How the outputs compare with a clean run's. `flumen verify --json` prints its serialised form.
#[derive(Clone, Debug, Default, Serialize)]
#[must_use = "an output may differ"]
pub struct Verification {
    /// The selected flows, each after the flows that it needs.
    pub flows: Vec<FlowVerdict>,
}

/// How one flow's outputs compare with what the flow makes of its present inputs.
#[derive(Clone, Debug, Serialize)]
pub struct FlowVerdict {
    /// The flow's name.
    pub name: String,
    /// The result of the comparison.
    pub state: Verdict,
    /// What differs, or why the flow was skipped or failed.
    pub reasons: Vec<String>,
    /// The error, if the flow could not be built.
    #[serde(skip)]
    pub error: Option<Error>,
}

impl FlowVerdict {
    fn new(flow: &Flow, state: Verdict, reasons: Vec<String>) -> Self {
        Self {
            name: flow.name().into(),
            state,
            reasons,
            error: None,
        }
    }

    fn failed(flow: &Flow, error: Error) -> Self {
        let reasons = vec![error.to_string()];
        Self {
            error: Some(error),
            ..Self::new(flow, Verdict::Failed, reasons)
        }
    }
}

/// The result of verifying a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The outputs have the rows of a clean run.
    Same,
    /// The outputs have other rows, or were changed after they were written.
    Different,
    /// The flow was not compared, because no two of its runs need agree.
    Skipped,
    /// The flow could not be built.
    Failed,
}

pub(crate) fn verify(selected: &SelectedFlows<'_>) -> Result<Verification> {
    // This run is given no saved work, so it reuses nothing.
    let run = selected.state.start_run(selected.engine);
    let mut checker = StalenessChecker::new(run, &selected.state, selected.engine.settings())?;
    let mut flows = Vec::new();
    for &id in &selected.ids {
        let flow = selected.flow(id);
        let verdict = verify_flow(&mut checker, flow);
        flows.push(verdict.unwrap_or_else(|error| FlowVerdict::failed(flow, error)));
    }
    Ok(Verification { flows })
}

/// Builds a flow without publishing it, and compares the staged sinks with the published ones.
///
/// The flow reads the published outputs of its dependencies, which are verified separately.
fn verify_flow(checker: &mut StalenessChecker<'_>, flow: &Flow) -> Result<FlowVerdict> {
    let mut edits = Vec::new();
    if let Some(mut record) = checker.state.read_record(flow.name())? {
        checker.register_output_types(&record.outputs)?;
        checker.check_outputs(&mut record, &mut edits)?;
    }
    if reads_standard_input(flow) || is_volatile(flow, checker.settings) {
        let reasons = always_stale_reasons(flow, checker.settings);
        return Ok(FlowVerdict::new(flow, Verdict::Skipped, reasons));
    }

    let mut differences = Vec::new();
    for built in checker.run.build(&[flow]) {
        for StagedSink { definition, table } in built?.sinks {
            differences.extend(table.difference()?);
            if !definition.sink.is_folder() && definition.table.is_none() {
                checker
                    .run
                    .expect_written(definition.address, &definition.written)?;
            }
        }
    }
    // Comparing rows misses an edit to the last digits of a float, or to a part that is kept as
    // history. The hashes in the record catch those.
    if differences.is_empty() {
        differences = edits;
    }
    let verdict = if differences.is_empty() {
        Verdict::Same
    } else {
        Verdict::Different
    };
    Ok(FlowVerdict::new(flow, verdict, differences))
}

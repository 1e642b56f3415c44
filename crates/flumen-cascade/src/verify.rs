//! Checks outputs against a build from scratch.

use flumen_engine::Content;
use flumen_graph::{Error, Flow, Result};
use serde::Serialize;

use crate::cascade::Selection;
use crate::inputs::reads_standard_input;
use crate::plan::Plan;
use crate::staleness::Judge;

/// How the outputs compare with a clean run's. It serialises to what `flumen verify --json` prints.
#[derive(Clone, Debug, Default, Serialize)]
#[must_use = "an output may differ"]
pub struct Verification {
    /// Each flow, after those that it needs.
    pub flows: Vec<FlowVerdict>,
}

/// How one flow's outputs compare with what it makes of its present inputs.
#[derive(Clone, Debug, Serialize)]
pub struct FlowVerdict {
    /// Its name.
    pub name: String,
    /// What was found.
    pub state: Verdict,
    /// In more words.
    pub reasons: Vec<String>,
    /// Why it failed.
    #[serde(skip)]
    pub error: Option<Error>,
}

/// What `verify` found of a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Its outputs have the rows of a clean run.
    Same,
    /// They do not.
    Different,
    /// No two of its runs need agree.
    Skipped,
    /// It could not be built.
    Failed,
}

pub(crate) fn verify(selection: &Selection<'_>) -> Result<Verification> {
    let Selection { engine, store, .. } = selection;
    let mut judge = Judge::new(store.start(engine), store, engine.settings())?;
    let flows = selection.flows.iter().map(|&number| {
        let flow = selection.flow(number);
        let ((state, reasons), error) = match compare(flow, &mut judge) {
            Ok(found) => (found, None),
            Err(error) => ((Verdict::Failed, vec![error.to_string()]), Some(error)),
        };
        FlowVerdict {
            name: flow.name().into(),
            state,
            reasons,
            error,
        }
    });
    Ok(Verification {
        flows: flows.collect(),
    })
}

/// A flow is built from the outputs of those above it as they are, each of which has had its own turn.
fn compare(flow: &Flow, judge: &mut Judge<'_>) -> Result<(Verdict, Vec<String>)> {
    let (mut record, mut edits) = (judge.store.record(flow.name())?, Vec::new());
    if let Some(record) = &mut record {
        judge.expect(&record.outputs)?;
        judge.compare_outputs(record, &mut edits)?;
    }
    let never_fresh = Plan::of(flow, judge.settings)?.never_fresh;
    if reads_standard_input(flow)
        || flow
            .pipes()
            .iter()
            .flat_map(|pipe| pipe.step().sql())
            .any(|text| text.is_volatile())
    {
        return Ok((Verdict::Skipped, never_fresh));
    }
    let mut differences = Vec::new();
    for built in judge.run.build(&[flow]) {
        for sink in built?.sinks {
            differences.extend(sink.difference(&judge.settings.services)?);
            if let Content::File(_) = sink.content {
                judge.run.expect(sink.address, sink.written);
            }
        }
    }
    // Comparing rows would miss an edit to the last digits of a float, or to a part that is kept as history.
    let reasons = if differences.is_empty() {
        edits
    } else {
        differences
    };
    Ok((
        if reasons.is_empty() {
            Verdict::Same
        } else {
            Verdict::Different
        },
        reasons,
    ))
}

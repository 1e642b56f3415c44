//! `flumen status`: says which flows are stale and why, without building anything.

use std::collections::HashSet;

use flumen_base::Result;
use flumen_engine::Workload;
use flumen_graph::Flow;
use serde::Serialize;

use crate::fingerprint::FlowFingerprint;
use crate::inputs::reads_standard_input;
use crate::selection::SelectedFlows;
use crate::staleness::StalenessChecker;

/// What a run would do. `flumen status --json` prints its serialised form.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    /// The selected flows, each after the flows that it needs.
    pub flows: Vec<FlowStatus>,
}

/// What a run would do with one flow.
#[derive(Clone, Debug, Serialize)]
pub struct FlowStatus {
    /// The flow's name.
    pub name: String,
    /// Whether the flow is up to date.
    pub state: Freshness,
    /// Why the flow is stale.
    pub reasons: Vec<String>,
    /// The bytes of sources that a build would parse. The number is unknown until the flows that
    /// this one needs are up to date.
    pub bytes_to_read: Option<u64>,
    /// The bytes of sources that a build would not parse, because the work on them is saved.
    pub bytes_reused: Option<u64>,
}

/// Whether a flow is up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    /// A run would skip the flow.
    Fresh,
    /// A run would build the flow, or a flow that it needs.
    Stale,
}

pub(crate) fn status(selected: &SelectedFlows<'_>) -> Result<Status> {
    let state = &selected.state;
    let settings = selected.engine.settings();
    let saved_work = state.saved_work(selected.definition)?;
    let run = selected.engine.start().with_saved_work(saved_work);
    let mut checker = StalenessChecker::new(run, state, settings)?;

    let mut stale = HashSet::new();
    let mut flows = Vec::new();
    for &id in &selected.ids {
        let flow = selected.flow(id);
        // A record from a newer Flumen fails the whole command, rather than making one flow stale.
        let record = state.read_record(flow.name())?;
        let mut upstream_reasons = Vec::new();
        for &dependency in selected.graph.dependencies(id) {
            if stale.contains(&dependency) {
                let name = selected.flow(dependency).name();
                upstream_reasons.push(format!("it needs `{name}`, which is stale"));
            }
        }

        // The inputs cannot be looked at if they are about to be rebuilt, or can be read only once.
        let mut reasons = Vec::new();
        let mut workload = None;
        if upstream_reasons.is_empty() && !reads_standard_input(flow) {
            let is_forced = selected.definition.is_forced;
            match check_and_estimate(&mut checker, flow, is_forced, &mut reasons) {
                Ok(estimate) => workload = Some(estimate),
                Err(error) => reasons.push(format!("it would fail: {}", error.message())),
            }
        } else {
            let fingerprint = FlowFingerprint::new(flow, settings)?;
            reasons = checker.check_definition(flow, &fingerprint, record.as_ref());
            reasons.extend(upstream_reasons);
        }

        let freshness = if reasons.is_empty() {
            Freshness::Fresh
        } else {
            stale.insert(id);
            Freshness::Stale
        };
        // A first run could not reuse anything, so an obstacle to reuse matters only after one.
        if record.is_some()
            && let Some(workload) = &workload
        {
            reasons.extend(workload.explanations().cloned());
        }
        flows.push(FlowStatus {
            name: flow.name().into(),
            state: freshness,
            reasons,
            bytes_to_read: workload.as_ref().map(|workload| workload.bytes_to_read),
            bytes_reused: workload.as_ref().map(|workload| workload.bytes_reused),
        });
    }
    Ok(Status { flows })
}

/// Adds the reasons why a flow is stale, and estimates what building it would take. The reasons are
/// added even if the estimate then fails.
fn check_and_estimate(
    checker: &mut StalenessChecker<'_>,
    flow: &Flow,
    is_forced: bool,
    reasons: &mut Vec<String>,
) -> Result<Workload> {
    let check = checker.check(flow, is_forced)?;
    if !check.is_stale()
        && let Some(record) = &check.record
    {
        checker.register_output_types(&record.outputs)?;
        return Ok(Workload::default());
    }
    reasons.extend(check.reasons);
    checker.run.estimate(flow)
}

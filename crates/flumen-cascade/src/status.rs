//! What a run would do.

use std::collections::HashSet;

use flumen_engine::Workload;
use flumen_graph::{Flow, Result};
use serde::Serialize;

use crate::cascade::Selection;
use crate::inputs::reads_standard_input;
use crate::plan::Plan;
use crate::staleness::Judge;

/// What a run would do. It serialises to what `flumen status --json` prints.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    /// Each flow, after those that it needs.
    pub flows: Vec<FlowStatus>,
}

/// What a run would do with one flow.
#[derive(Clone, Debug, Serialize)]
pub struct FlowStatus {
    /// Its name.
    pub name: String,
    /// Whether it is up to date.
    pub state: Freshness,
    /// Why not.
    pub reasons: Vec<String>,
    /// The bytes of its sources that a build would parse. Unknown until the flows that it needs are up to date.
    pub bytes_to_read: Option<u64>,
    /// The bytes that it would not, because the work on them is saved.
    pub bytes_reused: Option<u64>,
}

/// Whether a flow is up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    /// It is.
    Fresh,
    /// It is not, or it needs a flow that is not.
    Stale,
}

pub(crate) fn status(selection: &Selection<'_>) -> Result<Status> {
    let Selection {
        cascade,
        engine,
        store,
        order,
        ..
    } = selection;
    let run = engine.start().with_saved_work(store.saved_work(cascade)?);
    let (mut judge, mut stale, mut flows) = (
        Judge::new(run, store, engine.settings())?,
        HashSet::new(),
        Vec::new(),
    );
    for &number in &selection.flows {
        let flow = selection.flow(number);
        // A record from a newer Flumen is an error here too.
        let record = store.record(flow.name())?;
        let awaited = order
            .needs(number)
            .iter()
            .filter(|need| stale.contains(*need));
        let awaited: Vec<String> = awaited
            .map(|&need| format!("it needs `{}`, which is stale", selection.flow(need).name()))
            .collect();
        let (mut reasons, workload) = if awaited.is_empty() && !reads_standard_input(flow) {
            look_at(flow, &mut judge, cascade.is_forced)
        } else {
            (
                [
                    Judge::of_plan(&Plan::of(flow, engine.settings())?, record.as_ref()),
                    awaited,
                ]
                .concat(),
                None,
            )
        };
        let state = if reasons.is_empty() {
            Freshness::Fresh
        } else {
            Freshness::Stale
        };
        stale.extend((state == Freshness::Stale).then_some(number));
        reasons.extend(
            workload
                .as_ref()
                .and_then(|workload| workload.obstacle.clone())
                .filter(|_| record.is_some()),
        );
        let (bytes_to_read, bytes_reused) = workload
            .map(|workload| (workload.bytes_to_read, workload.bytes_reused))
            .unzip();
        flows.push(FlowStatus {
            name: flow.name().into(),
            state,
            reasons,
            bytes_to_read,
            bytes_reused,
        });
    }
    Ok(Status { flows })
}

/// Why a flow is stale, and what it would take to build. That it would fail is one more reason.
fn look_at(flow: &Flow, judge: &mut Judge<'_>, is_forced: bool) -> (Vec<String>, Option<Workload>) {
    let mut reasons = Vec::new();
    let workload = judge.assess(flow, is_forced).and_then(|assessment| {
        reasons = assessment.reasons;
        match assessment.record.filter(|_| reasons.is_empty()) {
            Some(record) => judge.expect(&record.outputs).map(|()| Workload::default()),
            None => judge.run.forecast(flow),
        }
    });
    reasons.extend(
        workload
            .as_ref()
            .err()
            .map(|error| format!("it would fail: {}", error.message())),
    );
    (reasons, workload.ok())
}

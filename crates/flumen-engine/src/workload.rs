//! Reports how many bytes a flow reads, which keys it redoes, and which step prevents reuse.

use flumen_graph::Step;
use flumen_incremental::OnChange;
use flumen_plan::{BoundPlan, FlowSteps, StepId, WideNode};
use flumen_tables::Catalog;
use serde::{Deserialize, Serialize};

use crate::execute::{Executor, KeyedWork, KeysRedone};

/// Reading one file that is smaller than this again is not worth a remark.
const MIN_NOTABLE_BYTES: u64 = 1 << 20;
const BLOCKED_BY_SIBLING: &str = "another step or flow that shares its scan needs all the rows";

/// What it takes to build a flow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    /// The bytes of its sources that are parsed.
    pub bytes_to_read: u64,
    /// The bytes that are not, because the work on them was saved.
    pub bytes_reused: u64,
    /// Why it reads all of a source whatever has changed, if it does and that matters.
    pub obstacle: Option<String>,
    /// For each step that is redone by key, a line that says for which keys and why.
    pub redone: Vec<String>,
}

impl Workload {
    /// The lines that say what is redone and why.
    pub fn explanations(&self) -> impl Iterator<Item = &String> {
        self.obstacle.iter().chain(&self.redone)
    }
}

/// The workload of a flow whose jobs have been assigned. Of several obstacles, that of the largest
/// source is named.
pub(crate) fn workload(
    flow: &FlowSteps,
    bound: Option<&BoundPlan>,
    executor: &Executor<'_>,
    catalog: &Catalog,
) -> Workload {
    let mut workload = Workload::default();
    let mut largest_blocked = 0;
    for step in &flow.steps {
        let Some(&source) = executor.inputs.sources.get(step) else {
            continue;
        };
        let source = &catalog[source];
        if !source.is_durable() {
            continue;
        }
        let size = source.size();
        let reuse = executor.reuse_of(*step, flow);
        workload.bytes_to_read += size - reuse.bytes_reused;
        workload.bytes_reused += reuse.bytes_reused;

        for work in &reuse.keyed {
            let own = work.node.step(executor.graph, bound, flow, *step);
            let line = own.map(|own| describe_keyed(executor.graph.step(own), work));
            // One step may be planned as several, as a distinct count is.
            let line = line.filter(|line| !workload.redone.contains(line));
            workload.redone.extend(line);
        }

        let is_notable = source.segment_count() > 1 || size >= MIN_NOTABLE_BYTES;
        let mut blockers = reuse.blocked_by.iter();
        let reason = blockers
            .find_map(|blocker| blocker.explain(executor.graph, bound, flow, *step))
            .or_else(|| (!reuse.blocked_by.is_empty()).then(|| BLOCKED_BY_SIBLING.into()))
            .or(reuse.changed_type);
        if let Some(reason) = reason
            && is_notable
            && size > largest_blocked
        {
            let name = source.name();
            workload.obstacle = Some(format!("all of `{name}` is read, because {reason}"));
            largest_blocked = size;
        }
    }
    workload
}

/// For `explain`: a line for each wide step, that says what it does when one file has changed.
pub(crate) fn on_change(bound: &BoundPlan, executor: &Executor<'_>) -> Vec<String> {
    let graph = executor.graph;
    let flow = &graph.flows[0];
    let describe = |(read, node, cost): &(StepId, WideNode, OnChange)| {
        let subject = subject(
            graph.step(node.step(graph, Some(bound), flow, *read)?),
            node,
        );
        let why = node.explain(graph, Some(bound), flow, *read)?;
        Some(match cost {
            OnChange::RedoKeys => format!("{subject} is redone for the keys in that file"),
            OnChange::MergeAgain => format!("{subject} merges what it has kept of each file"),
            OnChange::RedoOverSavedRows => {
                format!("{why}, so the other files are read too unless their rows are few")
            }
            OnChange::ReadEverything => format!("{why}, so the other files are read too"),
        })
    };
    let mut lines = Vec::from_iter(executor.on_change.iter().filter_map(describe));
    lines.dedup();
    lines
}

fn subject(step: &Step, node: &WideNode) -> String {
    match step {
        Step::Sql { .. } => format!("the {} in `{step}`", node.noun()),
        _ => format!("`{step}`"),
    }
}

fn describe_keyed(step: &Step, work: &KeyedWork) -> String {
    let subject = subject(step, &work.node);
    let keys = match work.keys {
        KeysRedone::All(reason) => {
            return format!("{subject} is redone in full, because {}", reason.reason());
        }
        KeysRedone::Changed(0) => return format!("{subject} is not redone: no key has changed"),
        KeysRedone::Changed(1) => "the one key".into(),
        KeysRedone::Changed(count) => format!("the {count} keys"),
        KeysRedone::ToBeFound => "the keys".into(),
    };
    let line = format!("{subject} is redone for {keys} in the input that changed");
    match (work.rereads, work.keys) {
        (false, _) if work.only_folds => line + ", from its last result and the new rows",
        (false, _) => line,
        (true, KeysRedone::ToBeFound) => line + ", and any other file that has one is read too",
        (true, _) => line + ", and other files that have one are read too",
    }
}

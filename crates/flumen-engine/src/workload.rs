//! How much a flow has to read, and which step is to blame if that is everything.

use flumen_plan::{BoundPlan, FlowSteps};
use flumen_tables::Catalog;
use serde::{Deserialize, Serialize};

use crate::execute::Executor;

/// Reading one file that is smaller than this again is not worth a remark.
const MIN_NOTABLE_BYTES: u64 = 1 << 20;

/// What it takes to build a flow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    /// The bytes of its sources that are parsed.
    pub bytes_to_read: u64,
    /// The bytes that are not, because the work on them was saved.
    pub bytes_reused: u64,
    /// Why it reads all of a source whatever has changed, if it does and that matters.
    pub obstacle: Option<String>,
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
        let reuse = executor.reuse_of(*step);
        workload.bytes_to_read += size - reuse.bytes_reused;
        workload.bytes_reused += reuse.bytes_reused;

        let is_notable = source.segment_count() > 1 || size >= MIN_NOTABLE_BYTES;
        if !reuse.blocked_by.is_empty() && is_notable && size > largest_blocked {
            let mut reasons = reuse
                .blocked_by
                .iter()
                .filter_map(|blocker| blocker.explain(executor.graph, bound, flow, *step));
            let reason = reasons
                .next()
                .unwrap_or("another step or flow that shares its scan needs all the rows".into());
            workload.obstacle = Some(format!(
                "all of `{}` is read, because {reason}",
                source.name()
            ));
            largest_blocked = size;
        }
    }
    workload
}

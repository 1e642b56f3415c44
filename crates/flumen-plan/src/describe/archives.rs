//! The joins whose rows go straight into the parts of a folder.
//!
//! A folder's history follows the left input of a join, and can only keep a file's rows if they
//! have parts of their own. So there the left side streams, even where it is the smaller.

use std::collections::HashMap;

use datafusion::logical_expr::LogicalPlan;
use flumen_base::Result;
use flumen_graph::{Old, Step};
use flumen_incremental::NodeId;

use crate::context::PlanContext;
use crate::graph::StepGraph;
use crate::logical::OperatorNode;
use crate::optimize::OptimizedPlan;
use crate::scan::SourceScan;

/// Each such join whose left side reads files that come and go, and whether the folder has
/// `old: keep`.
pub(super) fn archived_joins(
    plan: &OptimizedPlan,
    graph: &StepGraph,
    context: &PlanContext<'_>,
) -> Result<HashMap<NodeId, bool>> {
    let mut joins = HashMap::new();
    for &sink in &plan.sinks {
        let step = OperatorNode::of(&plan.nodes[sink].plan).and_then(OperatorNode::step);
        let Some(Step::Write(folder)) = step.map(|step| graph.step(step)) else {
            continue;
        };
        if !folder.is_folder() || folder.options.old == Some(Old::Drop) {
            continue;
        }
        let mut pending = vec![(sink, Vec::new())];
        while let Some((id, mut passed)) = pending.pop() {
            let node = &plan.nodes[id];
            let mut inputs = &node.inputs[..];
            match &node.plan {
                _ if node.is_shared => {}
                LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Sort(_) => {
                    continue;
                }
                LogicalPlan::Join(_) => {
                    passed.push(id);
                    inputs = &inputs[..1];
                }
                other => {
                    let scan = SourceScan::of(other, context)?;
                    if scan.is_some_and(|scan| context.catalog[scan.source].is_open_ended()) {
                        for &join in &passed {
                            *joins.entry(join).or_default() |= folder.options.old.is_some();
                        }
                    }
                }
            }
            pending.extend(inputs.iter().map(|&input| (input, passed.clone())));
        }
    }
    Ok(joins)
}

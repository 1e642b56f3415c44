//! The row estimate of each node of an optimised plan.

use datafusion::execution::SessionState;
use flumen_base::Result;
use flumen_exec::RowEstimate;
use flumen_incremental::NodeId;
use index_vec::IndexVec;

use crate::context::PlanContext;
use crate::estimate::estimate_node;
use crate::optimize::OptimizedPlan;

pub(super) fn estimate_rows(
    plan: &OptimizedPlan,
    context: &PlanContext<'_>,
    session: &SessionState,
) -> Result<IndexVec<NodeId, RowEstimate>> {
    let mut estimates: IndexVec<NodeId, RowEstimate> = IndexVec::new();
    for node in &plan.nodes {
        let inputs: Vec<RowEstimate> = node.inputs.iter().map(|&input| estimates[input]).collect();
        estimates.push(match inputs[..] {
            [input] if node.is_shared => input,
            _ => estimate_node(&node.plan, &inputs, context, session)?,
        });
    }
    Ok(estimates)
}

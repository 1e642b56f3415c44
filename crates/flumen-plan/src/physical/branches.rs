//! Which operators may run in a branch of a shared subplan.

use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use flumen_exec::{
    CoGroupExec, ExecutionPlanRef, OperatorExec, PartitionExec, SharedId, WriteExec, is_operator,
    operator_of,
};

use super::lower::is_partial_aggregate;

/// A physical plan, and where and when it runs.
pub(super) struct PlacedPlan {
    pub(super) plan: ExecutionPlanRef,
    /// The shared subplan that it is a branch of. If there is none, it is a job or a part of one.
    pub(super) branch_of: Option<SharedId>,
    /// The first phase in which all that it reads is ready.
    pub(super) phase: usize,
}

/// A shared subplan, with the branches of the readers that have been planned so far.
pub(super) struct Trunk {
    pub(super) placed: PlacedPlan,
    pub(super) branches: Vec<ExecutionPlanRef>,
}

/// Whether an operator takes each partition as it comes. Only such operators can be in a branch,
/// because a branch runs inside one task of its trunk and can wait for no other.
pub(super) fn is_narrow(plan: &ExecutionPlanRef) -> bool {
    if is_operator::<PartitionExec>(plan) || is_operator::<CoGroupExec>(plan) {
        return false;
    }
    if let Some(node) = plan.downcast_ref::<OperatorExec>() {
        // A writer of parts may sort, but only within its partition.
        let writes_parts = operator_of(plan).is_some_and(WriteExec::makes_parts);
        return writes_parts || node.operator().requirement(0).is_free();
    }
    if is_partial_aggregate(plan) {
        return plan.required_input_ordering().iter().all(Option::is_none);
    }
    plan.is::<ProjectionExec>() || plan.is::<FilterExec>()
}

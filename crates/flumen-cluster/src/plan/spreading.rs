//! Finds the joins whose hot keys the scheduler may spread over several tasks.
//!
//! The rows of such a join are then no longer partitioned by its keys. So it must be safe to join
//! any part of the probe side by itself, and no later operator of the stage may mind.

use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{Distribution, InputOrderMode};
use flumen_exec::fast_path::can_broadcast;
use flumen_exec::{
    EachExec, ExecutionPlanRef, InstrumentExec, PartialTopNExec, PropertyFenceExec, WriteExec,
    is_operator,
};

/// Whether `plan` is a join of two shuffles, in which no row's fate depends on other probe rows.
pub(super) fn is_spreadable_join(plan: &ExecutionPlanRef) -> bool {
    plan.downcast_ref::<HashJoinExec>().is_some_and(|join| {
        join.mode == PartitionMode::Partitioned
            && can_broadcast(*join.join_type())
            && !join.null_aware
            && is_shuffle(join.left())
            && is_shuffle(join.right())
    })
}

fn is_shuffle(plan: &ExecutionPlanRef) -> bool {
    plan.is::<RepartitionExec>() || (keeps_every_row(plan) && is_shuffle(plan.children()[0]))
}

fn keeps_every_row(plan: &ExecutionPlanRef) -> bool {
    plan.is::<ProjectionExec>()
        || is_operator::<InstrumentExec>(plan)
        || is_operator::<PropertyFenceExec>(plan)
}

/// Whether the operator at the top of `plan` is known not to mind which partition of this input a
/// row is in.
pub(super) fn ignores_partitioning(plan: &ExecutionPlanRef, input: usize) -> bool {
    let is_known = if let Some(group) = plan.downcast_ref::<AggregateExec>() {
        *group.mode() == AggregateMode::Partial
            && *group.input_order_mode() == InputOrderMode::Linear
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        join.mode == PartitionMode::CollectLeft
    } else {
        keeps_every_row(plan)
            || plan.is::<FilterExec>()
            || plan.is::<SortExec>()
            || plan.is::<UnionExec>()
            || is_operator::<EachExec>(plan)
            || is_operator::<PartialTopNExec>(plan)
            || is_operator::<WriteExec>(plan)
    };
    let requirements = plan.input_distribution_requirements();
    let distribution = requirements.per_child_distributions().nth(input);
    is_known && matches!(distribution, Some(Distribution::UnspecifiedDistribution))
}

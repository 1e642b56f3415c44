//! Which parts of a plan can run once for each unit.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};
use flumen_graph::Result;

use crate::error::Ours;
use crate::exec::{Operator, OperatorExec, Plan, Scan};

/// Whether a node makes a partial result, of which those of any pieces of its input can be merged.
pub(super) fn is_partial(plan: &Plan) -> bool {
    match plan.downcast_ref::<AggregateExec>() {
        // What follows an aggregate whose rows are sorted may count on that.
        Some(aggregate) => {
            *aggregate.mode() == AggregateMode::Partial && plan.output_ordering().is_none()
        }
        None if plan.is::<SortExec>() => plan.fetch().is_some(),
        None => matches!(OperatorExec::operator_of(plan), Some(Operator::Prune(_))),
    }
}

pub(super) fn makes_parts(plan: &Plan) -> bool {
    matches!(OperatorExec::operator_of(plan), Some(Operator::Write(write)) if write.makes_parts())
}

pub(super) fn is_fanout(plan: &Plan) -> bool {
    matches!(OperatorExec::operator_of(plan), Some(Operator::Fanout(_)))
}

/// The join that a node is, if each row of its right side meets the whole left side and no other row matters.
pub(super) fn broadcast_join(plan: &Plan) -> Option<&HashJoinExec> {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    plan.downcast_ref::<HashJoinExec>().filter(|join| {
        *join.partition_mode() == PartitionMode::CollectLeft
            && matches!(
                join.join_type(),
                Inner | Right | RightSemi | RightAnti | RightMark
            )
            && join.fetch().is_none()
    })
}

fn is_narrow(plan: &Plan) -> bool {
    let is_plain = plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<SortExec>();
    is_plain && plan.fetch().is_none()
        || broadcast_join(plan).is_some()
        || matches!(OperatorExec::operator_of(plan), Some(Operator::Each(_)))
}

/// The input whose rows stream through a node.
pub(super) fn streamed(plan: &Plan) -> Option<&Plan> {
    plan.children().pop()
}

/// A node with another input in place of the [`streamed`] one.
pub(super) fn streaming(plan: &Plan, input: Plan) -> Result<Plan> {
    let mut inputs: Vec<Plan> = plan.children().into_iter().cloned().collect();
    inputs.pop();
    inputs.push(input);
    replace_children_if_necessary(Arc::clone(plan), inputs).ours()
}

pub(super) fn scan_of(plan: &Plan) -> Option<&Scan> {
    match OperatorExec::operator_of(plan) {
        Some(Operator::Scan(scan)) => Some(scan),
        _ => scan_of(streamed(plan)?),
    }
}

/// A copy of `top` for each scan below it, with no union in between. None unless all that is below it is narrow.
pub(super) fn strands(top: &Plan) -> Option<Vec<Plan>> {
    below(streamed(top)?)?
        .into_iter()
        .map(|input| streaming(top, input).ok())
        .collect()
}

fn below(plan: &Plan) -> Option<Vec<Plan>> {
    if matches!(OperatorExec::operator_of(plan), Some(Operator::Scan(_))) {
        Some(vec![Arc::clone(plan)])
    } else if plan.is::<UnionExec>() {
        Some(
            plan.children()
                .into_iter()
                .map(below)
                .collect::<Option<Vec<_>>>()?
                .concat(),
        )
    } else {
        is_narrow(plan).then(|| strands(plan))?
    }
}

/// Where a strand ends: at its top, or at the top of each of its branches if that is a fanout.
pub(super) fn ends(strand: &Plan) -> Vec<&Plan> {
    match strand
        .downcast_ref::<OperatorExec>()
        .filter(|_| is_fanout(strand))
    {
        Some(fanout) => fanout.branches().iter().flat_map(ends).collect(),
        None => vec![strand],
    }
}

/// A strand with what `replace` makes of each of its [`ends`], in turn.
pub(super) fn with_ends(
    strand: &Plan,
    replace: &mut impl FnMut(&Plan) -> Result<Plan>,
) -> Result<Plan> {
    let Some(fanout) = strand
        .downcast_ref::<OperatorExec>()
        .filter(|_| is_fanout(strand))
    else {
        return replace(strand);
    };
    let branches = fanout
        .branches()
        .iter()
        .map(|branch| with_ends(branch, replace))
        .collect::<Result<_>>()?;
    OperatorExec::build(
        fanout.operator().clone(),
        strand.children().into_iter().cloned().collect(),
        Vec::new(),
        branches,
    )
}

/// Whether the rows at an end are a partial result.
pub(super) fn is_reduced(end: &Plan) -> bool {
    let is_write = matches!(OperatorExec::operator_of(end), Some(Operator::Write(_)));
    !is_write && std::iter::successors(Some(end), |plan| streamed(plan)).any(is_partial)
}

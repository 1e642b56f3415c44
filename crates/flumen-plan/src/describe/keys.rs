//! The keys of the operators that can be redone by key, as expressions.
//!
//! The strategy is chosen from these and the chunks are coded by them, so the two agree.

use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, GroupingSet, Join, LogicalPlan, when,
};
use flumen_exec::CoGroupExec;

use super::windows::window_keys;
use crate::logical::OperatorNode;

/// The keys of the rows of one input, over that input's columns. An aggregate's input is its
/// partial results, which start with its keys as its result does.
pub(crate) fn input_keys(operator: &LogicalPlan, input: usize) -> Result<Vec<Expr>> {
    match operator {
        LogicalPlan::Join(join) => {
            let of_side = |pair: &(Expr, Expr)| [&pair.0, &pair.1][input].clone();
            Ok(join.on.iter().map(of_side).collect())
        }
        _ if let Some(cogroup) = cogroup_of(operator) => {
            let columns = operator.inputs()[input].schema().columns();
            Ok(columns[cogroup.key_positions(input)]
                .iter()
                .cloned()
                .map(Expr::from)
                .collect())
        }
        _ => result_keys(operator),
    }
}

/// The keys of the rows that an operator yields, over their columns. There are none if it does not
/// treat keys apart.
pub(crate) fn result_keys(operator: &LogicalPlan) -> Result<Vec<Expr>> {
    let leading_columns = |count| {
        let columns = operator.schema().columns().into_iter();
        columns.take(count).map(Expr::from).collect()
    };
    Ok(match operator {
        LogicalPlan::Aggregate(aggregate) => leading_columns(group_keys(aggregate)),
        _ if let Some(cogroup) = cogroup_of(operator) => leading_columns(cogroup.keys),
        LogicalPlan::Window(window) => window_keys(window).into_iter().cloned().collect(),
        LogicalPlan::Join(join) if has_comparable_keys(join)? => join_result_keys(join)?,
        _ => Vec::new(),
    })
}

fn cogroup_of(plan: &LogicalPlan) -> Option<&CoGroupExec> {
    OperatorNode::of(plan)?.operator()?.downcast_ref()
}

/// How many of an aggregate's leading columns are keys. With an empty grouping set there are none,
/// since that set has a row even where no key is read.
pub(super) fn group_keys(aggregate: &Aggregate) -> usize {
    let has_empty_set = aggregate.group_expr.iter().any(|key| match key {
        Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => sets.iter().any(Vec::is_empty),
        other => matches!(other, Expr::GroupingSet(_)),
    });
    if has_empty_set {
        return 0;
    }
    aggregate.schema.fields().len() - aggregate.aggr_expr.len()
}

/// Equal keys have equal codes only if they have one type. And under `NOT IN`, a null on the right
/// changes the rows of every key.
fn has_comparable_keys(join: &Join) -> Result<bool> {
    for (left, right) in &join.on {
        if left.get_type(join.left.schema())? != right.get_type(join.right.schema())? {
            return Ok(false);
        }
    }
    Ok(!join.null_aware)
}

fn join_result_keys(join: &Join) -> Result<Vec<Expr>> {
    let pairs = join.on.iter().cloned();
    match join.join_type {
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
            Ok(pairs.map(|(_, right)| right).collect())
        }
        JoinType::Full if pairs.clone().all(|(a, b)| keeps_null(&a) && keeps_null(&b)) => {
            let either = |(left, right): (Expr, Expr)| {
                when(left.clone().is_not_null(), left).otherwise(right)
            };
            pairs.map(either).collect()
        }
        JoinType::Full => Ok(Vec::new()),
        _ => Ok(pairs.map(|(left, _)| left).collect()),
    }
}

/// Whether a key is null in the rows of a full join that have nothing from its side.
fn keeps_null(key: &Expr) -> bool {
    match key {
        Expr::Cast(cast) => keeps_null(&cast.expr),
        other => matches!(other, Expr::Column(_)),
    }
}

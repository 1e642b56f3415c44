//! Joins each row with the rows that a subquery has for it.

use datafusion::common::JoinType;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

use super::domain::Domain;
use super::lift::{lift, lift_total};
use super::nodes::{filtered, input_if_narrow, join_totals, joined, narrow_over, with_marker};
use super::ties::OuterRow;
use crate::bind::expr::check_condition;
use crate::bind::primitives::side_by_side;
use crate::bind::relation::Relation;
use crate::bind::sql::context::QueryBinder;
use crate::bound::WideOperator;
use crate::restart::AttemptResult;

/// An inner, left, semi or anti join whose `right` side may refer to the row of the `left`. The
/// result keeps the order and the origin of the left rows.
pub(in crate::bind::sql) fn dependent_join(
    query: &mut QueryBinder,
    left: Relation,
    right: Relation,
    join_type: JoinType,
    condition: Option<Expr>,
) -> AttemptResult<Relation> {
    let mut rows = side_by_side(&left, &right)?;
    let mut conditions = Vec::new();
    if let Some(condition) = condition {
        conditions.push(check_condition(query.binder, &rows, condition)?);
    }
    let outer = OuterRow::of(&left.plan);
    let is_narrow =
        join_type == JoinType::Inner && outer.ties(&right.plan) && has_no_table(&right.plan);
    rows.plan = if join_type == JoinType::Inner {
        filtered(conditions, apply(query, &outer, left.plan, &right.plan)?)?
    } else {
        join_untied(query, &outer, left.plan, &right.plan, join_type, conditions)?
    };
    if matches!(join_type, JoinType::LeftSemi | JoinType::LeftAnti) {
        rows.fields = left.fields;
        rows.order.keys.clone_from(&left.order.keys);
    }
    rows.origin = left.origin;
    rows.order.guarantee = left.order.guarantee;
    if !is_narrow {
        query.binder.record(WideOperator::Join);
        rows.order = rows.order.after_repartition();
    }
    Ok(rows)
}

/// Whether a plan makes its rows of the outer row alone, as `unnest(list)` does.
fn has_no_table(plan: &LogicalPlan) -> bool {
    input_if_narrow(plan).map_or_else(|| is_one_empty_row(plan), has_no_table)
}

fn is_one_empty_row(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::EmptyRelation(empty) if empty.produce_one_row)
}

/// The inner join. The narrow nodes at the top of the subquery are applied after it, where they
/// can read the outer columns themselves.
fn apply(
    query: &mut QueryBinder,
    outer: &OuterRow,
    left: LogicalPlan,
    right: &LogicalPlan,
) -> AttemptResult<LogicalPlan> {
    if is_one_empty_row(&left) {
        return Ok(right.clone());
    }
    if is_one_empty_row(right) {
        return Ok(left);
    }
    if outer.ties(right) {
        if let Some(input) = input_if_narrow(right) {
            let carried = left.schema().columns();
            let rows = apply(query, outer, left, input)?;
            let rebind = |expr| outer.resolve(expr);
            return Ok(narrow_over(right, rows, &carried, &rebind)?);
        }
        if let LogicalPlan::Aggregate(total) = right
            && total.group_expr.is_empty()
        {
            return apply_total(query, outer, left, total);
        }
    }
    join_untied(query, outer, left, right, JoinType::Inner, Vec::new())
}

fn apply_total(
    query: &mut QueryBinder,
    outer: &OuterRow,
    mut left: LogicalPlan,
    total: &Aggregate,
) -> AttemptResult<LogicalPlan> {
    let total = with_marker(query.binder, total)?;
    if let Some((groups, ties)) = lift_total(query.binder, outer, &total)? {
        return join_totals(query.binder, left, groups, resolved(outer, ties)?);
    }
    let subquery = LogicalPlan::Aggregate(total.clone());
    let domain = Domain::of(query, outer, &mut left, &subquery)?;
    let groups = domain.compute_groups(query.binder, &total)?;
    let is_own = domain.condition(&groups);
    join_totals(query.binder, left, groups.plan, vec![is_own])
}

fn join_untied(
    query: &mut QueryBinder,
    outer: &OuterRow,
    mut left: LogicalPlan,
    right: &LogicalPlan,
    join_type: JoinType,
    mut conditions: Vec<Expr>,
) -> AttemptResult<LogicalPlan> {
    let right = if let Some(lifted) = lift(query.binder, outer, right)? {
        conditions.extend(resolved(outer, lifted.conditions)?);
        lifted.plan
    } else {
        let domain = Domain::of(query, outer, &mut left, right)?;
        let rows = domain.compute(query.binder, right)?;
        conditions.push(domain.condition(&rows));
        rows.plan
    };
    Ok(joined(left, right, join_type, conditions)?)
}

fn resolved(outer: &OuterRow, ties: Vec<Expr>) -> datafusion::common::Result<Vec<Expr>> {
    ties.into_iter().map(|tie| outer.resolve(tie)).collect()
}

//! The joins of a query's plan, among them those that stand for `INTERSECT` and `EXCEPT`.

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};

use super::using_keys::is_merged;
use crate::bind::binder::Binder;
use crate::bind::primitives::{JoinSpec, join, number_rows, project};
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// Lowers a join, whose inputs have been lowered to `left` and `right`.
pub(super) fn lower_join(
    binder: &mut Binder,
    node: &Join,
    mut left: Relation,
    mut right: Relation,
) -> AttemptResult<Relation> {
    let mut on = node.on.clone();
    if is_set_operation_with_all(node) {
        // The second of some equal rows must match only a second one, so their numbers are a key.
        let (left_keys, right_keys) = on.iter().cloned().unzip();
        let (numbered_left, left_number) = number_rows(binder, left, left_keys)?;
        let (numbered_right, right_number) = number_rows(binder, right, right_keys)?;
        left = numbered_left;
        right = numbered_right;
        on.push((left_number, right_number));
    }
    let spec = JoinSpec {
        on,
        filter: node.filter.clone(),
        join_type: node.join_type,
        constraint: node.join_constraint,
        null_equality: node.null_equality,
    };
    let rows = join(binder, left, right, spec)?;
    match (node.join_constraint, node.join_type) {
        (JoinConstraint::Using, JoinType::Right | JoinType::Full) => {
            merge_keys(binder, rows, &node.on)
        }
        _ => Ok(rows),
    }
}

/// DataFusion plans `INTERSECT` and `EXCEPT` as semi and anti joins in which nulls match, and
/// without `ALL` it makes the left side distinct first.
fn is_set_operation_with_all(node: &Join) -> bool {
    node.null_equality == NullEquality::NullEqualsNull
        && matches!(node.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && !matches!(*node.left, LogicalPlan::Distinct(_))
}

/// Gives both columns of each merged key the value of whichever side has a row.
fn merge_keys(binder: &mut Binder, rows: Relation, on: &[(Expr, Expr)]) -> AttemptResult<Relation> {
    let references = &binder.current.query.key_references;
    let mut exprs = rows.exprs();
    for (left, right) in on {
        for (expr, field) in exprs.iter_mut().zip(&rows.fields) {
            if [left, right].contains(&&field.expr()) && is_merged(references, field.name())? {
                let either = coalesce(vec![left.clone(), right.clone()]);
                *expr = either.alias_qualified(field.column.relation.clone(), field.name());
            }
        }
    }
    project(binder, rows, exprs)
}

//! The joins of a query's plan, among them those that stand for `INTERSECT` and `EXCEPT`.

use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::{Join, LogicalPlan};

use crate::bind::binder::Binder;
use crate::bind::primitives::{JoinSpec, join, number_rows};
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
    join(binder, left, right, spec)
}

/// DataFusion plans `INTERSECT` and `EXCEPT` as semi and anti joins in which nulls match, and
/// without `ALL` it makes the left side distinct first.
fn is_set_operation_with_all(node: &Join) -> bool {
    node.null_equality == NullEquality::NullEqualsNull
        && matches!(node.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && !matches!(*node.left, LogicalPlan::Distinct(_))
}

//! Joins two relations.

use std::sync::Arc;

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::{Expr, Join, LogicalPlan};

use crate::bind::binder::Binder;
use crate::bind::expr::{check_condition, check_expr};
use crate::bind::order::{OrderGuarantee, RowOrder};
use crate::bind::relation::Relation;
use crate::bound::WideOperator;
use crate::restart::AttemptResult;

/// The arguments of DataFusion's join, besides its inputs.
pub(crate) struct JoinSpec {
    pub(crate) on: Vec<(Expr, Expr)>,
    pub(crate) filter: Option<Expr>,
    pub(crate) join_type: JoinType,
    pub(crate) constraint: JoinConstraint,
    pub(crate) null_equality: NullEquality,
}

/// The result has the fields of the sides whose rows come out, and their orders one after the
/// other. The columns of the two sides must have different names.
pub(crate) fn join(
    binder: &mut Binder,
    left: Relation,
    right: Relation,
    spec: JoinSpec,
) -> AttemptResult<Relation> {
    let left_plan = Arc::new(left.plan);
    let right_plan = Arc::new(right.plan);
    let plan = |on, filter, join_type| {
        let null_aware = false;
        Join::try_new(
            Arc::clone(&left_plan),
            Arc::clone(&right_plan),
            on,
            filter,
            join_type,
            spec.constraint,
            spec.null_equality,
            null_aware,
        )
        .map(LogicalPlan::Join)
    };

    // The conditions see the columns of both sides, even where the result has those of only one.
    let mut rows = Relation {
        plan: plan(Vec::new(), None, JoinType::Inner)?,
        fields: [left.fields, right.fields].concat(),
        order: RowOrder {
            keys: [left.order.keys, right.order.keys].concat(),
            guarantee: OrderGuarantee::Unordered,
        },
        origin: Vec::new(),
    };
    let mut on = spec.on;
    for (left_key, right_key) in &mut on {
        let equality = check_expr(binder, &rows, left_key.clone().eq(right_key.clone()))?;
        if let Expr::BinaryExpr(equality) = equality.unalias() {
            *left_key = *equality.left;
            *right_key = *equality.right;
        }
    }
    let filter = match spec.filter {
        Some(filter) => Some(check_condition(binder, &rows, filter)?),
        None => None,
    };

    binder.record(WideOperator::Join);
    rows.plan = plan(on, filter, spec.join_type)?;
    let schema = rows.plan.schema();
    rows.fields.retain(|field| schema.has_column(&field.column));
    rows.order.keys.retain(|key| schema.has_column(&key.column));
    Ok(rows)
}

//! Joins two relations.

use std::sync::Arc;

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder};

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

/// Every pair of rows.
pub(crate) fn side_by_side(left: &Relation, right: &Relation) -> AttemptResult<Relation> {
    let plan = LogicalPlanBuilder::from(left.plan.clone()).cross_join(right.plan.clone())?;
    Ok(Relation {
        plan: plan.build()?,
        fields: [&left.fields[..], &right.fields].concat(),
        order: RowOrder {
            keys: [&left.order.keys[..], &right.order.keys].concat(),
            guarantee: OrderGuarantee::Unordered,
        },
        origin: Vec::new(),
        outer_ambiguities: left.outer_ambiguities.clone(),
    })
}

/// The result has the fields of the sides whose rows come out, and their orders one after the
/// other. The columns of the two sides must have different names.
pub(crate) fn join(
    binder: &mut Binder,
    left: Relation,
    right: Relation,
    spec: JoinSpec,
) -> AttemptResult<Relation> {
    // The conditions see the columns of both sides, even where the result has those of only one.
    let mut rows = side_by_side(&left, &right)?;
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
    let null_aware = false;
    rows.plan = LogicalPlan::Join(Join::try_new(
        Arc::new(left.plan),
        Arc::new(right.plan),
        on,
        filter,
        spec.join_type,
        spec.constraint,
        spec.null_equality,
        null_aware,
    )?);
    let schema = rows.plan.schema();
    rows.fields.retain(|field| schema.has_column(&field.column));
    rows.order.keys.retain(|key| schema.has_column(&key.column));
    Ok(rows)
}

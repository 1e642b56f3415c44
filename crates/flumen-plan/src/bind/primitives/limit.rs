//! Keeps the first rows of a relation, or of each of its groups.

use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion::logical_expr::{Expr, Filter, Limit, LogicalPlan, Sort, lit};
use flumen_exec::PartialTopNExec;

use super::window::number_rows;
use crate::bind::binder::Binder;
use crate::bind::order::OrderGuarantee;
use crate::bind::relation::Relation;
use crate::bound::WideOperator;
use crate::logical::{FilterPushdown, OperatorNode};
use crate::restart::AttemptResult;

/// SQL's `OFFSET skip LIMIT fetch`, in the order of the rows.
pub(crate) fn limit(
    binder: &mut Binder,
    mut rows: Relation,
    skip: Option<Box<Expr>>,
    fetch: Option<Box<Expr>>,
) -> Relation {
    binder.record(WideOperator::Limit);
    if !rows.order.keys.is_empty() {
        rows.plan = LogicalPlan::Sort(Sort {
            expr: rows.order.sort_exprs(),
            input: Arc::new(rows.plan),
            fetch: None,
        });
    }
    rows.plan = LogicalPlan::Limit(Limit {
        skip,
        fetch,
        input: Arc::new(rows.plan),
    });
    rows.order.guarantee = OrderGuarantee::Sorted;
    rows
}

/// The first `count` rows of each group, in the order of the rows. With no keys, all the rows are
/// one group.
pub(crate) fn first_rows(
    binder: &mut Binder,
    mut rows: Relation,
    keys: Vec<Expr>,
    count: usize,
) -> AttemptResult<Relation> {
    let max_rows = lit(i64::try_from(count).unwrap_or(i64::MAX));
    if keys.is_empty() {
        return Ok(limit(binder, rows, None, Some(Box::new(max_rows))));
    }
    // Each task first drops the rows that cannot be among the first, so that few are exchanged. In a
    // subquery that refers to an outer row, not all the keys are known yet.
    if !rows.order.keys.is_empty() && rows.plan.all_out_ref_exprs().is_empty() {
        let operator = PartialTopNExec {
            count,
            keys: keys.len(),
            order: rows.order.keys.iter().map(|key| key.direction).collect(),
        };
        let exprs = [keys.clone(), rows.order.exprs()].concat();
        rows.plan = OperatorNode::extending(
            binder.current.id,
            operator,
            rows.plan,
            exprs,
            Fields::empty(),
            FilterPushdown::Blocked,
        )?;
    }
    let (mut rows, number) = number_rows(binder, rows, keys)?;
    rows.plan = LogicalPlan::Filter(Filter::try_new(
        number.lt_eq(max_rows),
        Arc::new(rows.plan),
    )?);
    Ok(rows)
}

//! The queries inside an expression. DataFusion's optimiser turns each into a join, and these
//! functions see to it that the join gives SQL's answer.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Subquery, col, lit};
use flumen_exec::Required;

use super::lower::lower_subquery;
use crate::bind::binder::Binder;
use crate::bound::WideOperator;
use crate::restart::AttemptResult;

/// Lowers the subquery that an expression node is, and returns any other node as it is.
pub(crate) fn lower_subquery_expr(binder: &mut Binder, mut node: Expr) -> AttemptResult<Expr> {
    match &mut node {
        Expr::ScalarSubquery(subquery) => *subquery = lower_scalar(binder, subquery)?,
        // The join would look for a row that matches, though a count of none is a row too.
        Expr::Exists(test) if always_has_a_row(&test.subquery.subquery) => {
            return Ok(lit(!test.negated));
        }
        Expr::Exists(test) => {
            test.subquery = lower_subquery(binder, &without_limit_one(&test.subquery))?;
        }
        Expr::InSubquery(test) => test.subquery = lower_members(binder, &test.subquery)?,
        _ => return Ok(node),
    }
    binder.record(WideOperator::Join);
    Ok(node)
}

/// The subquery of `IN`. Under `OR`, DataFusion fails on a column that has no table's name before
/// it, so the column is given one.
fn lower_members(binder: &mut Binder, subquery: &Subquery) -> AttemptResult<Subquery> {
    let lowered = lower_subquery(binder, subquery)?;
    let table = binder.hidden_names.fresh();
    let member = Expr::from(lowered.subquery.schema().qualified_field(0))
        .alias_qualified(Some(&*table), "member");
    let plan = LogicalPlanBuilder::from(Arc::clone(&lowered.subquery))
        .project([member])?
        .project([Column::new(Some(table), "member")])?
        .build()?;
    Ok(lowered.with_plan(Arc::new(plan)))
}

/// A subquery that stands for one value. The join would repeat the outer row for each row of the
/// subquery, so a second row is made an error.
fn lower_scalar(binder: &mut Binder, subquery: &Subquery) -> AttemptResult<Subquery> {
    let lowered = lower_subquery(binder, subquery)?;
    let plan = &subquery.subquery;
    // DataFusion allows only one aggregate above a reference to the outer row, and checks that its
    // keys leave a single row.
    let is_checked_by_datafusion = !subquery.outer_ref_columns.is_empty()
        && plan.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_))))?;
    if is_checked_by_datafusion || plan.max_rows().is_some_and(|rows| rows <= 1) {
        return Ok(lowered);
    }
    let value = Expr::from(lowered.subquery.schema().qualified_field(0));
    let first = binder.hidden_names.fresh();
    let rows = binder.hidden_names.fresh();
    let calls = [
        first_value(value, Vec::new()).alias(&first),
        count(lit(1)).alias(&rows),
    ];
    let only_value = Required::expr(
        col(first),
        col(rows).lt_eq(lit(1i64)),
        "a subquery that stands for one value has several rows",
    );
    binder.record(WideOperator::Aggregate);
    let plan = LogicalPlanBuilder::from(Arc::clone(&lowered.subquery))
        .aggregate(Vec::<Expr>::new(), calls)?
        .project([only_value.alias(binder.hidden_names.fresh())])?
        .build()?;
    Ok(lowered.with_plan(Arc::new(plan)))
}

fn always_has_a_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            always_has_a_row(plan.inputs()[0])
        }
        _ => false,
    }
}

/// `LIMIT 1` means nothing to `EXISTS`, but would keep it from becoming a join.
fn without_limit_one(subquery: &Subquery) -> Subquery {
    match &*subquery.subquery {
        LogicalPlan::Limit(limit)
            if limit.skip.is_none() && limit.fetch.as_deref() == Some(&lit(1i64)) =>
        {
            subquery.with_plan(Arc::clone(&limit.input))
        }
        _ => subquery.clone(),
    }
}

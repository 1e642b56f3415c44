//! The queries inside an expression. DataFusion's optimiser turns each into a join, and these
//! functions see to it that the join gives SQL's answer.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Subquery, col, lit};
use flumen_exec::Required;
use flumen_graph::Error;

use super::correlation::{Uncorrelated, is_correlated};
use super::lower::lower_subquery;
use super::total::Total;
use crate::bind::binder::Binder;
use crate::bound::WideOperator;
use crate::restart::AttemptResult;

/// Lowers the subquery that an expression node is, and returns any other node as it is.
pub(crate) fn lower_subquery_expr(binder: &mut Binder, node: Expr) -> AttemptResult<Expr> {
    let lowered = match node {
        Expr::ScalarSubquery(subquery) => lower_scalar(binder, &subquery)?,
        Expr::Exists(test) => lower_exists(binder, &test)?,
        Expr::InSubquery(test) => lower_in(binder, test)?,
        _ => return Ok(node),
    };
    binder.record(WideOperator::Join);
    Ok(lowered)
}

fn lower_exists(binder: &mut Binder, test: &Exists) -> AttemptResult<Expr> {
    let subquery = lower_subquery(binder, &only_for_existence(&test.subquery))?;
    if let Some(total) = correlated_total(&subquery)? {
        let has_row = total.has_row();
        let answer = if test.negated { !has_row } else { has_row };
        return value_of_total(binder, &subquery, total, answer);
    }
    let plan = Uncorrelated::of(&subquery.subquery, &mut binder.hidden_names)?.into_plan()?;
    let subquery = subquery.with_plan(Arc::new(plan));
    Ok(Expr::Exists(Exists::new(subquery, test.negated)))
}

/// Lowers an `IN` for which null and false come to the same. The others have been spelled out.
fn lower_in(binder: &mut Binder, mut test: InSubquery) -> AttemptResult<Expr> {
    let subquery = lower_subquery(binder, &test.subquery)?;
    let member = only_column(&subquery)?;
    if let Some(total) = correlated_total(&subquery)? {
        let value = total.value()?;
        return Ok(Expr::eq(
            *test.expr,
            value_of_total(binder, &subquery, total, value)?,
        ));
    }
    // Under `OR`, DataFusion fails on a column that has no table's name before it, so the column is
    // given one.
    let table = binder.hidden_names.fresh();
    let plan = Uncorrelated::of(&subquery.subquery, &mut binder.hidden_names)?.into_plan()?;
    let plan = LogicalPlanBuilder::from(plan)
        .project([member.alias_qualified(Some(&*table), "member")])?
        .project([Column::new(Some(table), "member")])?
        .build()?;
    test.subquery = subquery.with_plan(Arc::new(plan));
    Ok(Expr::InSubquery(test))
}

/// A subquery that stands for one value. The join would repeat the outer row for each row of the
/// subquery, so a second row is made an error.
fn lower_scalar(binder: &mut Binder, subquery: &Subquery) -> AttemptResult<Expr> {
    let has_one_row = subquery.subquery.max_rows().is_some_and(|rows| rows <= 1);
    let mut subquery = lower_subquery(binder, subquery)?;
    let value = only_column(&subquery)?;
    let is_safe = has_one_row && !is_correlated(&subquery.subquery);
    if !is_safe && Total::of(&subquery.subquery)?.is_none() {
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
        let plan = LogicalPlanBuilder::from(Arc::clone(&subquery.subquery))
            .aggregate(Vec::<Expr>::new(), calls)?
            .project([only_value.alias(binder.hidden_names.fresh())])?
            .build()?;
        subquery = subquery.with_plan(Arc::new(plan));
    }
    match correlated_total(&subquery)? {
        Some(total) => {
            let value = total.value()?;
            value_of_total(binder, &subquery, total, value)
        }
        None => Ok(Expr::ScalarSubquery(subquery)),
    }
}

fn only_column(subquery: &Subquery) -> AttemptResult<Expr> {
    let schema = subquery.subquery.schema();
    match schema.fields().len() {
        1 => Ok(schema.qualified_field(0).into()),
        count => {
            let message = format!("this subquery must have one field, and has {count}");
            Err(Error::mistake(message).into())
        }
    }
}

fn correlated_total(subquery: &Subquery) -> AttemptResult<Option<Total>> {
    if is_correlated(&subquery.subquery) {
        Total::of(&subquery.subquery)
    } else {
        Ok(None)
    }
}

/// An expression of the outer query for `value`, which is computed of the total's aggregate.
fn value_of_total(
    binder: &mut Binder,
    subquery: &Subquery,
    total: Total,
    value: Expr,
) -> AttemptResult<Expr> {
    if !value.any_column_refs() && !value.contains_outer() {
        return Ok(value);
    }
    let value = value.alias(binder.hidden_names.fresh());
    let plan = total.into_plan(vec![value], &mut binder.hidden_names)?;
    Ok(Expr::ScalarSubquery(subquery.with_plan(Arc::new(plan))))
}

/// Drops what cannot change whether a subquery has a row, but would restrict how it can be tied to
/// the outer row: its choice of columns, its order, `DISTINCT` and `LIMIT 1`.
fn only_for_existence(subquery: &Subquery) -> Subquery {
    let mut plan = &*subquery.subquery;
    loop {
        match plan {
            LogicalPlan::Projection(_) | LogicalPlan::Sort(_) | LogicalPlan::Distinct(_) => {}
            LogicalPlan::Limit(limit)
                if limit.skip.is_none() && limit.fetch.as_deref() == Some(&lit(1i64)) => {}
            _ => return subquery.with_plan(Arc::new(plan.clone())),
        }
        plan = plan.inputs()[0];
    }
}

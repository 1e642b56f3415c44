//! The queries inside an expression.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Subquery, col, lit};

use super::Binder;
use crate::exec::OnBad;
use crate::functions::Required;
use crate::run::Outcome;

impl Binder<'_, '_> {
    /// Lifts the plan inside an expression, if it has one.
    pub(super) fn lift_subquery(&mut self, mut expr: Expr) -> Outcome<Expr> {
        match &mut expr {
            Expr::ScalarSubquery(subquery) => *subquery = self.scalar_subquery(subquery)?,
            // DataFusion would look for a row that matches.
            Expr::Exists(test) if always_has_a_row(&test.subquery.subquery) => {
                return Ok(lit(!test.negated));
            }
            Expr::Exists(test) => test.subquery = self.subquery(&without_limit(&test.subquery))?,
            Expr::InSubquery(test) => test.subquery = self.members(&test.subquery)?,
            _ => {}
        }
        Ok(expr)
    }

    /// DataFusion turns a subquery into a join, which it could not do through an Each.
    pub(super) fn subquery(&mut self, subquery: &Subquery) -> Outcome<Subquery> {
        let on_bad = std::mem::replace(&mut self.on_bad, OnBad::Fail);
        let rows = self.lift(&subquery.subquery);
        self.on_bad = on_bad;
        Ok(subquery.with_plan(Arc::new(rows?.stripped()?)))
    }

    /// Under `OR`, DataFusion fails on a value that has no table's name before it.
    fn members(&mut self, subquery: &Subquery) -> Outcome<Subquery> {
        let (lifted, table) = (self.subquery(subquery)?, self.hidden());
        let value = Expr::from(lifted.subquery.schema().qualified_field(0))
            .alias_qualified(Some(&*table), "member");
        let plan = LogicalPlanBuilder::from(Arc::clone(&lifted.subquery)).project([value])?;
        Ok(lifted.with_plan(Arc::new(
            plan.project([Column::new(Some(table), "member")])?
                .build()?,
        )))
    }

    /// That join would repeat the outer row for each row of the subquery, so a second one is made an error.
    fn scalar_subquery(&mut self, subquery: &Subquery) -> Outcome<Subquery> {
        let (lifted, plan) = (self.subquery(subquery)?, &subquery.subquery);
        // It allows only one aggregate above a reference to the outer row, and checks the keys of that.
        let is_checked = !subquery.outer_ref_columns.is_empty()
            && plan.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_))))?;
        if is_checked || plan.max_rows().is_some_and(|most| most <= 1) {
            return Ok(lifted);
        }
        let (value, [first, rows]) = (
            lifted.subquery.schema().qualified_field(0),
            [self.hidden(), self.hidden()],
        );
        let calls = [
            first_value(value.into(), Vec::new()).alias(&first),
            count(lit(1)).alias(&rows),
        ];
        let only = Required::expr(
            col(first),
            col(rows).lt_eq(lit(1i64)),
            "a subquery that stands for one value has several rows",
        );
        let plan = LogicalPlanBuilder::from(Arc::clone(&lifted.subquery))
            .aggregate(Vec::<Expr>::new(), calls)?;
        Ok(lifted.with_plan(Arc::new(
            plan.project([only.alias(self.hidden())])?.build()?,
        )))
    }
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
fn without_limit(subquery: &Subquery) -> Subquery {
    match &*subquery.subquery {
        LogicalPlan::Limit(limit)
            if limit.skip.is_none() && limit.fetch.as_deref() == Some(&lit(1i64)) =>
        {
            subquery.with_plan(Arc::clone(&limit.input))
        }
        _ => subquery.clone(),
    }
}

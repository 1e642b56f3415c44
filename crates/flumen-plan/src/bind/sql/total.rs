//! A subquery whose result is computed from an aggregate with no keys.
//!
//! Such an aggregate has a row even where nothing matches, with a count of zero. A join finds no
//! row there, and DataFusion makes up for that only in a subquery for one value that is a single
//! projection of the aggregate. So every correlated total is brought into that shape.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{
    Aggregate, Expr, FetchType, LogicalPlan, Projection, SkipType, lit, when,
};
use flumen_exec::hidden::HiddenNames;

use super::correlation::{Uncorrelated, refusal};
use crate::restart::AttemptResult;

pub(super) struct Total {
    aggregate: Aggregate,
    /// The subquery's columns, as expressions over those of the aggregate.
    pub(super) values: Vec<Expr>,
    /// The condition under which the subquery has its row, as from `HAVING`.
    pub(super) condition: Option<Expr>,
}

impl Total {
    /// The total that a plan is, if it is one.
    pub(super) fn of(plan: &LogicalPlan) -> AttemptResult<Option<Self>> {
        let input = match (plan, &plan.inputs()[..]) {
            (LogicalPlan::Aggregate(aggregate), _) if aggregate.group_expr.is_empty() => {
                return Ok(Some(Self {
                    aggregate: aggregate.clone(),
                    values: plan
                        .schema()
                        .columns()
                        .into_iter()
                        .map(Expr::from)
                        .collect(),
                    condition: None,
                }));
            }
            (_, &[input]) => input,
            _ => return Ok(None),
        };
        let Some(mut total) = Self::of(input)? else {
            return Ok(None);
        };
        match plan {
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Sort(_) => {}
            LogicalPlan::Projection(node) => {
                total.values = total.substitute_all(&node.expr, input.schema())?;
            }
            // `DISTINCT`
            LogicalPlan::Aggregate(node)
                if node.aggr_expr.is_empty()
                    && !matches!(node.group_expr[0], Expr::GroupingSet(_)) =>
            {
                total.values = total.substitute_all(&node.group_expr, input.schema())?;
            }
            LogicalPlan::Filter(node) => {
                let condition = total.substitute(&node.predicate, input.schema())?;
                total.condition = Some(match total.condition {
                    Some(earlier) => earlier.and(condition),
                    None => condition,
                });
            }
            LogicalPlan::Limit(node)
                if matches!(node.get_skip_type()?, SkipType::Literal(0))
                    && matches!(node.get_fetch_type()?, FetchType::Literal(Some(1..))) => {}
            _ => return Ok(None),
        }
        Ok(Some(total))
    }

    /// The first column, or null if the subquery has no row.
    pub(super) fn value(&self) -> AttemptResult<Expr> {
        let value = self.values[0].clone();
        Ok(match self.condition.clone() {
            Some(condition) => when(condition, value).end()?,
            None => value,
        })
    }

    pub(super) fn has_row(&self) -> Expr {
        self.condition.clone().map_or(lit(true), Expr::is_true)
    }

    /// The plan that computes `exprs` of the aggregate.
    pub(super) fn into_plan(
        self,
        exprs: Vec<Expr>,
        names: &mut HiddenNames,
    ) -> AttemptResult<LogicalPlan> {
        if exprs.iter().any(Expr::contains_outer)
            || self.aggregate.aggr_expr.iter().any(Expr::contains_outer)
        {
            return Err(refusal("only in its `WHERE`").into());
        }
        let rows = Uncorrelated::of(&self.aggregate.input, names)?;
        rows.keys()?;
        let rows = Arc::new(rows.into_plan()?);
        let aggregate = Aggregate::try_new(rows, Vec::new(), self.aggregate.aggr_expr)?;
        let projection = Projection::try_new(exprs, Arc::new(LogicalPlan::Aggregate(aggregate)))?;
        Ok(LogicalPlan::Projection(projection))
    }

    fn substitute_all(&self, exprs: &[Expr], schema: &DFSchema) -> AttemptResult<Vec<Expr>> {
        let exprs = exprs.iter().map(|expr| self.substitute(expr, schema));
        exprs.collect()
    }

    /// Replaces each column of `schema` in an expression by its value.
    fn substitute(&self, expr: &Expr, schema: &DFSchema) -> AttemptResult<Expr> {
        let substituted = expr.clone().transform_up(|node| match node {
            Expr::Column(column) => {
                let value = &self.values[schema.index_of_column(&column)?];
                Ok(Transformed::yes(value.clone()))
            }
            Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
            _ => Ok(Transformed::no(node)),
        })?;
        Ok(substituted.data)
    }
}

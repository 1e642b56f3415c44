//! Puts a filter right above the operator whose rows it tests.
//!
//! The optimiser drops unneeded columns first, and with them often the keys. The filter could then
//! not be redone by key, and all the rows that it drops would be saved.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator, Projection, Window};

use crate::partial_top::upper_bound;

pub(super) fn filter_beside_keyed_operator(filter: &Filter) -> Result<Option<LogicalPlan>> {
    use LogicalPlan::{Aggregate, Join, Window};
    match &*filter.input {
        Window(_) => filtered(&filter.input, filter.predicate.clone()).map(Some),
        LogicalPlan::Projection(projection)
            if matches!(*projection.input, Window(_) | Aggregate(_) | Join(_))
                && projection.expr.iter().all(is_column) =>
        {
            let predicate = inlined(filter.predicate.clone(), projection)?;
            let mut projection = projection.clone();
            projection.input = Arc::new(filtered(&projection.input, predicate)?);
            Ok(Some(LogicalPlan::Projection(projection)))
        }
        _ => Ok(None),
    }
}

fn is_column(expr: &Expr) -> bool {
    matches!(expr.clone().unalias(), Expr::Column(_))
}

/// An expression over the columns of a projection, as one over those of its input.
pub(super) fn inlined(expr: Expr, projection: &Projection) -> Result<Expr> {
    let inlined = expr.transform_up(|node| match &node {
        Expr::Column(column) => {
            let value = &projection.expr[projection.schema.index_of_column(column)?];
            Ok(Transformed::yes(value.clone().unalias()))
        }
        _ => Ok(Transformed::no(node)),
    })?;
    Ok(inlined.data)
}

/// The condition that keeps the first ranks of a window gets a filter of its own, since only that
/// one lets new rows be folded into the result.
fn filtered(input: &Arc<LogicalPlan>, predicate: Expr) -> Result<LogicalPlan> {
    let is_top = |condition: &Expr| match &**input {
        LogicalPlan::Window(window) => keeps_first_ranks(window, condition),
        _ => false,
    };
    let conditions = split_conjunction_owned(predicate).into_iter();
    let (tops, others): (Vec<Expr>, Vec<Expr>) = conditions.partition(is_top);
    let mut plan = Arc::clone(input);
    for predicate in [tops, others].into_iter().filter_map(conjunction) {
        plan = Arc::new(LogicalPlan::Filter(Filter::try_new(predicate, plan)?));
    }
    Ok(Arc::unwrap_or_clone(plan))
}

/// Whether a window only ranks rows, and a condition holds for just the ranks up to some number.
pub(crate) fn keeps_first_ranks(window: &Window, condition: &Expr) -> bool {
    let ([call], Expr::BinaryExpr(comparison)) = (&window.window_expr[..], condition) else {
        return false;
    };
    let Expr::WindowFunction(call) = call.clone().unalias_nested().data else {
        return false;
    };
    let schema = &window.schema;
    let rank = Column::from(schema.qualified_field(schema.fields().len() - 1));
    let ranks = matches!(call.fun.name(), "row_number" | "rank" | "dense_rank");
    ranks
        && upper_bound(condition, &rank).is_some_and(|bound| match comparison.op {
            Operator::Or => false,
            Operator::Eq => bound == 1,
            _ => true,
        })
}

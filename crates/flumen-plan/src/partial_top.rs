//! Gives `row_number() <= k` the partial step that `top` has, however it is spelled.
//!
//! Each task then drops the rows that cannot be among the first of their group, so that few are
//! exchanged, and few are saved for the next run.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator, Window};
use flumen_exec::{PartialTopNExec, SortDirection};

use crate::logical::OperatorNode;

/// Beyond so many rows of each group, the partial step would hold most of its input.
const MAX_COUNT: usize = 1000;

/// The plan must have been optimised, which puts such a filter right above its window.
pub(crate) fn with_partial_tops(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up(|node| {
        if let LogicalPlan::Filter(filter) = &node
            && let LogicalPlan::Window(window) = &*filter.input
            && let Some(window) = thinned(window, &filter.predicate)?
        {
            let window = Arc::new(LogicalPlan::Window(window));
            let filter = Filter::try_new(filter.predicate.clone(), window)?;
            return Ok(Transformed::yes(LogicalPlan::Filter(filter)));
        }
        Ok(Transformed::no(node))
    })?;
    Ok(rewritten.data)
}

/// The window over a partial top, if it only numbers rows and `predicate` keeps only low numbers.
fn thinned(window: &Window, predicate: &Expr) -> Result<Option<Window>> {
    let [call] = &window.window_expr[..] else {
        return Ok(None);
    };
    let Expr::WindowFunction(call) = call.clone().unalias_nested().data else {
        return Ok(None);
    };
    let params = &call.params;
    let has_keys = !params.partition_by.is_empty() && !params.order_by.is_empty();
    if call.fun.name() != "row_number" || !has_keys || has_partial_top(&window.input) {
        return Ok(None);
    }
    let schema = &window.schema;
    let number = Column::from(schema.qualified_field(schema.fields().len() - 1));
    let conditions = split_conjunction(predicate).into_iter();
    let count = conditions.filter_map(|it| upper_bound(it, &number)).min();
    let Some(count) = count.filter(|count| (1..=MAX_COUNT).contains(count)) else {
        return Ok(None);
    };

    let order = params.order_by.iter();
    let exprs = params
        .partition_by
        .iter()
        .chain(order.clone().map(|key| &key.expr));
    if exprs.clone().any(Expr::is_volatile) {
        return Ok(None);
    }
    let directions = order.map(|key| SortDirection {
        descending: !key.asc,
        nulls_first: key.nulls_first,
    });
    let operator = PartialTopNExec {
        count,
        keys: params.partition_by.len(),
        order: directions.collect(),
    };
    let input = LogicalPlan::clone(&window.input);
    Ok(Some(Window {
        input: Arc::new(OperatorNode::inserted(
            operator,
            input,
            exprs.cloned().collect(),
        )?),
        ..window.clone()
    }))
}

fn has_partial_top(plan: &LogicalPlan) -> bool {
    if let LogicalPlan::Projection(projection) = plan {
        return has_partial_top(&projection.input);
    }
    let operator = OperatorNode::of(plan).and_then(OperatorNode::operator);
    operator.is_some_and(|operator| operator.downcast_ref::<PartialTopNExec>().is_some())
}

/// The greatest `number` that a condition can hold for, if it says.
pub(crate) fn upper_bound(condition: &Expr, number: &Column) -> Option<usize> {
    match condition {
        Expr::BinaryExpr(both) if both.op == Operator::Or => {
            Some(upper_bound(&both.left, number)?.max(upper_bound(&both.right, number)?))
        }
        Expr::BinaryExpr(comparison) => {
            let (operator, bound) = if is_column(&comparison.left, number) {
                (comparison.op, &comparison.right)
            } else if is_column(&comparison.right, number) {
                (comparison.op.swap()?, &comparison.left)
            } else {
                return None;
            };
            match operator {
                Operator::Eq | Operator::LtEq => whole_number(bound),
                Operator::Lt => whole_number(bound)?.checked_sub(1),
                _ => None,
            }
        }
        Expr::Between(range) if !range.negated && is_column(&range.expr, number) => {
            whole_number(&range.high)
        }
        Expr::InList(list) if !list.negated && is_column(&list.expr, number) => {
            let bounds: Option<Vec<usize>> = list.list.iter().map(whole_number).collect();
            bounds?.into_iter().max()
        }
        _ => None,
    }
}

fn is_column(expr: &Expr, column: &Column) -> bool {
    match expr {
        Expr::Cast(cast) => cast.field.data_type().is_numeric() && is_column(&cast.expr, column),
        Expr::Column(own) => own == column,
        _ => false,
    }
}

fn whole_number(expr: &Expr) -> Option<usize> {
    match expr.as_literal()? {
        ScalarValue::Int64(value) => (*value)?.try_into().ok(),
        ScalarValue::UInt64(value) => (*value)?.try_into().ok(),
        ScalarValue::Decimal128(value, _, 0) => (*value)?.try_into().ok(),
        _ => None,
    }
}

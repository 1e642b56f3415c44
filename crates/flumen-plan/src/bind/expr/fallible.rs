//! Tells which expressions can make a bad row, and keeps them from the rows that a `FILTER` leaves
//! out.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, when};

use crate::restart::AttemptResult;

/// Whether an expression can fail for some rows and not for others.
pub(crate) fn is_fallible(expr: &Expr) -> bool {
    has_node(expr, |node| can_fail(node) && node.any_column_refs())
}

/// DataFusion computes the arguments of a call for all rows, and only then applies its `FILTER`. So
/// one that can fail is computed only where the filter holds. A random condition is left out of
/// this guard, since a second draw would make nulls of rows that the filter keeps.
pub(crate) fn guard_arguments<'a>(
    filter: Option<&Expr>,
    arguments: impl IntoIterator<Item = &'a mut Expr>,
) -> AttemptResult<()> {
    let conditions = filter.into_iter().flat_map(split_conjunction);
    let steady = conditions.filter(|condition| !condition.is_volatile());
    if let Some(filter) = conjunction(steady.cloned()) {
        for argument in arguments.into_iter().filter(|value| is_fallible(value)) {
            *argument = when(filter.clone(), argument.clone()).end()?;
        }
    }
    Ok(())
}

fn has_node(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|node| Ok(test(node))).unwrap_or_default()
}

fn can_fail(node: &Expr) -> bool {
    match node {
        Expr::ScalarFunction(_)
        | Expr::Cast(_)
        | Expr::HigherOrderFunction(_)
        | Expr::Like(_)
        | Expr::SimilarTo(_) => true,
        Expr::BinaryExpr(binary) => {
            // DataFusion can swap the sides of comparisons alone.
            let is_comparison = binary.op.swap().is_some();
            !binary.op.is_logic_operator() && !is_comparison
        }
        _ => false,
    }
}

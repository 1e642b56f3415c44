//! Tells which expressions can make a bad row.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;

/// Whether an expression can fail for some rows and not for others, and can be computed apart to
/// find them. One with a subquery cannot be, since DataFusion must turn that into a join.
pub(crate) fn is_fallible(expr: &Expr) -> bool {
    has_node(expr, |node| can_fail(node) && node.any_column_refs()) && !has_node(expr, is_subquery)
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

fn is_subquery(node: &Expr) -> bool {
    matches!(
        node,
        Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_)
    )
}

//! Tells which expressions can make a bad row.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;

/// Whether an expression can fail for some rows and not for others.
pub(crate) fn is_fallible(expr: &Expr) -> bool {
    has_node(expr, |node| can_fail(node) && node.any_column_refs())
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

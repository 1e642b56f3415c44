//! Corrects the parser's precedence of `IS DISTINCT FROM`.
//!
//! The parser gives the operator all that follows it, so that `a IS DISTINCT FROM b AND c` becomes
//! `a IS DISTINCT FROM (b AND c)`. Once the `AND` has been rotated above it, a `NOT` or an `AND`
//! before it has too large an operand in the same way, and is corrected when its turn comes. Real
//! parentheses are nodes of their own, so they are never mistaken for this.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

/// If the last operand of `expr` has an operator that binds less tightly than that of `expr`, moves
/// `expr` down to the leftmost operand of that operator: `x OP (y AND z)` becomes `(x OP y) AND z`.
pub(super) fn fix_precedence(expr: &mut Expr) {
    use BinaryOperator::{And, Or};
    let looser: &[BinaryOperator] = if matches!(expr, Expr::BinaryOp { .. }) {
        &[Or]
    } else {
        &[And, Or]
    };
    let is_looser = |expr: &Expr| matches!(expr, Expr::BinaryOp { op, .. } if looser.contains(op));
    let Some(last) = last_operand(expr).filter(|last| is_looser(last)) else {
        return;
    };
    let mut new_root = std::mem::replace(last, Expr::value(Value::Null));
    let mut leftmost = &mut new_root;
    while is_looser(leftmost) {
        let Expr::BinaryOp { left, .. } = leftmost else {
            return;
        };
        leftmost = left;
    }
    // First `y` becomes the last operand of `expr`, and then `expr` takes the place of `y`.
    std::mem::swap(last, leftmost);
    std::mem::swap(leftmost, expr);
    *expr = new_root;
}

fn last_operand(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::IsDistinctFrom(_, last)
        | Expr::IsNotDistinctFrom(_, last)
        | Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: last,
        }
        | Expr::BinaryOp {
            op: BinaryOperator::And,
            right: last,
            ..
        } => Some(last),
        _ => None,
    }
}

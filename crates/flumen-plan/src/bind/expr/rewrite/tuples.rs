//! Spells out comparisons of several values at once, such as `(a, b) < (1, 2)`. As structs, they
//! would be compared without Flumen's rules for types, and with null equal to null.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};
use flumen_graph::{Error, Result};

pub(super) fn spell_out_tuples(expr: &mut Expr) -> Result<()> {
    let spelled = match &*expr {
        Expr::BinaryOp { left, op, right }
            if let (Expr::Tuple(left), Expr::Tuple(right)) = (&**left, &**right) =>
        {
            compare(left, op, right)?
        }
        Expr::InList {
            expr: value,
            list,
            negated,
        } if let Expr::Tuple(values) = &**value => {
            let tests = list.iter().map(|member| match member {
                Expr::Tuple(member) => compare(values, &BinaryOperator::Eq, member),
                _ => Err(uneven(values.len(), 1)),
            });
            let is_member = connect(tests.collect::<Result<_>>()?, &BinaryOperator::Or);
            if *negated { not(is_member) } else { is_member }
        }
        _ => return Ok(()),
    };
    *expr = spelled;
    Ok(())
}

fn compare(left: &[Expr], operator: &BinaryOperator, right: &[Expr]) -> Result<Expr> {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    if left.len() != right.len() {
        return Err(uneven(left.len(), right.len()));
    }
    let pair = |at: usize, operator| binary(left[at].clone(), operator, right[at].clone());
    let strict = match operator {
        Eq => {
            return Ok(connect(
                (0..left.len()).map(|at| pair(at, &Eq)).collect(),
                &And,
            ));
        }
        NotEq => return compare(left, &Eq, right).map(not),
        Lt | LtEq => &Lt,
        Gt | GtEq => &Gt,
        _ => return Err(Error::mistake(format!("`{operator}` cannot take tuples"))),
    };
    // The first pair that differs decides.
    let last = left.len() - 1;
    Ok((0..last).rfold(pair(last, operator), |rest, at| {
        binary(pair(at, strict), &Or, binary(pair(at, &Eq), &And, rest))
    }))
}

/// The tree is balanced, so that a long list does not make it deep.
fn connect(mut tests: Vec<Expr>, connective: &BinaryOperator) -> Expr {
    if tests.len() == 1 {
        return tests.remove(0);
    }
    let later = tests.split_off(tests.len() / 2);
    binary(
        connect(tests, connective),
        connective,
        connect(later, connective),
    )
}

fn binary(left: Expr, operator: &BinaryOperator, right: Expr) -> Expr {
    Expr::Nested(Box::new(Expr::BinaryOp {
        left: Box::new(left),
        op: operator.clone(),
        right: Box::new(right),
    }))
}

fn not(test: Expr) -> Expr {
    Expr::Nested(Box::new(Expr::UnaryOp {
        op: UnaryOperator::Not,
        expr: Box::new(test),
    }))
}

fn uneven(left: usize, right: usize) -> Error {
    Error::mistake(format!("{left} values cannot be compared with {right}"))
}

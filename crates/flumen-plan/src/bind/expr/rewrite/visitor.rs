//! Goes through a syntax tree, and decides which nodes to rewrite and which to refuse.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Query,
    TableFactor, Value, VisitMut, VisitorMut,
};
use flumen_graph::{Error, Operations, Result};

use super::precedence::fix_precedence;
use super::quantified::{compare_with_all, compare_with_any};
use super::template::fill_template;
use crate::functions::{Implementation, find_function};

/// Rewrites a tree in place. One of the `operations` hides a shorthand of the same name.
pub(crate) fn rewrite_syntax(tree: &mut impl VisitMut, operations: &Operations) -> Result<()> {
    let mut rewriter = SyntaxRewriter {
        operations,
        null_matters: vec![false],
    };
    match tree.visit(&mut rewriter) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(error) => Err(error),
    }
}

struct SyntaxRewriter<'a> {
    operations: &'a Operations,
    /// For each node on the way down, whether it tells a null operand from a false one. A `WHERE`
    /// does not, even through `AND` and `OR`, but `NOT` does.
    null_matters: Vec<bool>,
}

impl VisitorMut for SyntaxRewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.null_matters.push(false);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.null_matters.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        let (what, hint) = match table {
            TableFactor::Table {
                sample: Some(_), ..
            }
            | TableFactor::Derived {
                sample: Some(_), ..
            } => ("TABLESAMPLE", "use the step `sample`"),
            TableFactor::Pivot { .. } => ("PIVOT", "use the step `crosstab`"),
            TableFactor::Unpivot { .. } => ("UNPIVOT", "use the step `unpivot`"),
            _ => return ControlFlow::Continue(()),
        };
        ControlFlow::Break(Error::mistake(format!("a query cannot hold `{what}`")).with_hint(hint))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let is_connective = matches!(
            expr,
            Expr::Nested(_)
                | Expr::BinaryOp {
                    op: BinaryOperator::And | BinaryOperator::Or,
                    ..
                }
        );
        self.null_matters
            .push(!is_connective || self.null_matters_here());
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.null_matters.pop();
        fix_precedence(expr);
        match self.replacement(expr) {
            Ok(Some(replacement)) => *expr = replacement,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

impl SyntaxRewriter<'_> {
    fn null_matters_here(&self) -> bool {
        self.null_matters.last() == Some(&true)
    }

    fn replacement(&self, expr: &Expr) -> Result<Option<Expr>> {
        match expr {
            Expr::BinaryOp {
                op: BinaryOperator::BitwiseXor,
                ..
            } => Err(Error::mistake("`^` may mean a power or an exclusive or")
                .with_hint("write `power(a, b)`, or `(a | b) - (a & b)`")),
            Expr::BinaryOp {
                op: BinaryOperator::PGBitwiseShiftLeft,
                ..
            } => Err(Error::mistake("`<<` would drop the bits that overflow")
                .with_hint("multiply instead")),
            // DataFusion would read a number with an exponent as a decimal, like any other.
            Expr::Value(value)
                if let Value::Number(number, _) = &value.value
                    && number.contains(['e', 'E']) =>
            {
                fill_template(&format!("CAST('{number}' AS DOUBLE)"), &[], None).map(Some)
            }
            Expr::InSubquery {
                expr: value,
                subquery,
                negated,
            } if *negated || self.null_matters_here() => {
                compare_with_any(value, &BinaryOperator::Eq, subquery, *negated)
            }
            Expr::AnyOp {
                left,
                compare_op,
                right,
                ..
            } if let Expr::Subquery(subquery) = &**right => {
                compare_with_any(left, compare_op, subquery, false)
            }
            Expr::AllOp {
                left,
                compare_op,
                right,
            } if let Expr::Subquery(subquery) = &**right => {
                compare_with_all(left, compare_op, subquery)
            }
            Expr::Function(call) => self.expand_shorthand(call),
            _ => Ok(None),
        }
    }

    fn expand_shorthand(&self, call: &Function) -> Result<Option<Expr>> {
        let Some(function) = find_function(&call.name.to_string()) else {
            return Ok(None);
        };
        if let Implementation::Template { arity, sql } = function.implementation
            && call.over.is_none()
            && self.operations.names().all(|name| name != function.name)
            && let Some(arguments) = positional_arguments(call)
            && arguments.len() == arity
        {
            return fill_template(sql, &arguments, None).map(Some);
        }
        Ok(None)
    }
}

/// The arguments of a call, unless one of them has a name or is a wildcard.
fn positional_arguments(call: &Function) -> Option<Vec<Expr>> {
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    let positional = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    list.args.iter().map(positional).collect()
}

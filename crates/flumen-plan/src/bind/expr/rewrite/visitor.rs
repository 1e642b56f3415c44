//! Goes through a syntax tree, and decides which nodes to rewrite and which to refuse.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Query, Select,
    SetExpr, TableFactor, Value, VisitMut, VisitorMut,
};
use flumen_graph::{Error, Operations, Result};

use super::clauses::{lift_null_treatment, spell_out_fetch, spell_out_path, spell_out_select};
use super::modifiers::{check_modifiers, name_of_call};
use super::named_windows::resolve_windows;
use super::precedence::fix_precedence;
use super::quantified::{compare_with_all, compare_with_any};
use super::template::fill_template;
use super::unsupported::{check_expr_syntax, check_query, check_select, check_table};
use crate::functions::{Implementation, find_function};
use crate::syntax::call_of;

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

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.null_matters.push(false);
        spell_out_fetch(query);
        if let SetExpr::Select(select) = &*query.body {
            stop_on_error(resolve_windows(&mut query.order_by, &select.named_window))?;
        }
        stop_on_error(check_query(query))
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.null_matters.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        spell_out_select(select);
        if !select.named_window.is_empty() {
            let definitions = select.named_window.clone();
            stop_on_error(resolve_windows(select, &definitions))?;
        }
        stop_on_error(check_select(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        stop_on_error(check_table(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        spell_out_path(expr);
        lift_null_treatment(expr);
        stop_on_error(match expr {
            Expr::Function(call) => check_modifiers(call, self.operations),
            _ => check_expr_syntax(expr),
        })?;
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

fn stop_on_error(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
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
            Expr::AtTimeZone {
                timestamp,
                time_zone,
            } => {
                let arguments = vec![*time_zone.clone(), *timestamp.clone()];
                Ok(Some(call_of("timezone", arguments)))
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
        let Some(function) = find_function(&name_of_call(call)) else {
            return Ok(None);
        };
        if let Implementation::Template { arity, sql } = function.implementation
            && call.args != FunctionArguments::None
            && self.operations.names().all(|name| name != function.name)
        {
            return match positional_arguments(call) {
                Some(arguments) if arguments.len() == arity => {
                    fill_template(sql, &arguments, None).map(Some)
                }
                _ => {
                    let arguments = if arity == 1 { "argument" } else { "arguments" };
                    let name = function.name;
                    Err(Error::mistake(format!(
                        "`{name}` takes {arity} {arguments}"
                    )))
                }
            };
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

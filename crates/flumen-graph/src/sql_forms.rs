//! Puts DuckDB's own forms into the standard's, as soon as they are parsed. Whatever looks for the
//! fields and the functions of some SQL then needs to know only one form of each.

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::{
    AccessExpr, CteAsMaterialized, Expr, Function, FunctionArg, FunctionArguments, Ident, Query,
    Select, SelectItem, VisitMut, VisitorMut,
};
use sqlparser::tokenizer::TokenWithSpan;

use crate::sql_tokens::is_materialized;

/// `tokens` are those of the text as it was written.
pub(crate) fn standardize(tree: &mut impl VisitMut, tokens: &[TokenWithSpan]) {
    let ControlFlow::Continue(()) = tree.visit(&mut Standardizer { tokens });
}

struct Standardizer<'t> {
    tokens: &'t [TokenWithSpan],
}

impl VisitorMut for Standardizer<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if is_materialized(self.tokens, cte.alias.name.span) {
                cte.materialized = Some(CteAsMaterialized::Materialized);
            }
        }
        ControlFlow::Continue(())
    }

    /// `total: sum(x)` is `sum(x) AS total`.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(Expr::Named { expr, name }) = item {
                *item = SelectItem::ExprWithAlias {
                    expr: *expr.clone(),
                    alias: name.clone(),
                };
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        unchain_last_call(expr);
        ControlFlow::Continue(())
    }
}

/// `name.trim().upper()` is `upper(name.trim())`, whose argument is visited next.
fn unchain_last_call(expr: &mut Expr) {
    match expr {
        Expr::Function(call) => take_receiver_from_name(call),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let is_call = |access: &AccessExpr| {
                matches!(access, AccessExpr::Dot(Expr::Function(call))
                    if matches!(call.args, FunctionArguments::List(_)))
            };
            let Some(position) = access_chain.iter().rposition(is_call) else {
                return;
            };
            let after = access_chain.split_off(position + 1);
            if let Some(AccessExpr::Dot(Expr::Function(mut call))) = access_chain.pop() {
                let mut receiver = accessed(*root.clone(), std::mem::take(access_chain));
                // The parser takes the `b.upper()` in `a[1].b.upper()` for one name.
                let members = call.name.0.drain(..call.name.0.len() - 1);
                for member in members.filter_map(|part| part.as_ident().cloned()) {
                    receiver = accessed(receiver, vec![AccessExpr::Dot(Expr::Identifier(member))]);
                }
                prepend_argument(&mut call, receiver);
                *expr = accessed(Expr::Function(call), after);
            }
        }
        _ => {}
    }
}

/// The parser takes `orders.name.upper()` for a call of a function with a long name.
fn take_receiver_from_name(call: &mut Function) {
    if call.name.0.len() < 2 || !matches!(call.args, FunctionArguments::List(_)) {
        return;
    }
    let path = call.name.0.drain(..call.name.0.len() - 1);
    let path: Vec<Ident> = path.filter_map(|part| part.as_ident().cloned()).collect();
    let receiver = match <[Ident; 1]>::try_from(path) {
        Ok([name]) => Expr::Identifier(name),
        Err(path) => Expr::CompoundIdentifier(path),
    };
    prepend_argument(call, receiver);
}

fn prepend_argument(call: &mut Function, value: Expr) {
    if let FunctionArguments::List(list) = &mut call.args {
        list.args.insert(0, FunctionArg::Unnamed(value.into()));
    }
}

fn accessed(root: Expr, access_chain: Vec<AccessExpr>) -> Expr {
    match root {
        _ if access_chain.is_empty() => root,
        Expr::CompoundFieldAccess {
            root,
            access_chain: earlier,
        } => Expr::CompoundFieldAccess {
            root,
            access_chain: [earlier, access_chain].concat(),
        },
        _ => Expr::CompoundFieldAccess {
            root: Box::new(root),
            access_chain,
        },
    }
}

//! Spells out the forms of a window call that DataFusion does not take.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    CaseWhen, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, NullTreatment, UnaryOperator, Value, WindowFrameBound, WindowType,
};

use super::modifiers::name_of_call;
use crate::syntax::{call_of, unparenthesized};

pub(super) fn spell_out_window_call(expr: &mut Expr) {
    let Expr::Function(call) = expr else { return };
    if let Some(WindowType::WindowSpec(window)) = &mut call.over {
        if let Some(frame) = &mut window.window_frame {
            quote_interval(&mut frame.start_bound);
            frame.end_bound.iter_mut().for_each(quote_interval);
        }
        if let Some(spelled) = without_computed_default(call) {
            *expr = spelled;
        }
    }
}

/// `INTERVAL 7 DAY` is `INTERVAL '7' DAY`.
fn quote_interval(bound: &mut WindowFrameBound) {
    if let WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset)) =
        bound
        && let Expr::Interval(interval) = &mut **offset
        && let Expr::Value(count) = unparenthesized(&interval.value)
        && let Value::Number(count, _) = &count.value
    {
        *interval.value = Expr::value(Value::SingleQuotedString(count.clone()));
    }
}

/// The default of `lag` or `lead` stands in where there is no such row, which the same call over a
/// constant shows.
fn without_computed_default(call: &Function) -> Option<Expr> {
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    let [_, _, FunctionArg::Unnamed(FunctionArgExpr::Expr(default))] = &list.args[..] else {
        return None;
    };
    if is_literal(default) || !["lag", "lead"].contains(&&*name_of_call(call)) {
        return None;
    }
    let shifted = |value: Option<Expr>| {
        let mut list = list.clone();
        list.args.pop();
        if let Some(value) = value {
            list.args[0] = FunctionArg::Unnamed(value.into());
        }
        let args = FunctionArguments::List(list);
        Expr::Function(Function {
            args,
            ..call.clone()
        })
    };
    let ignoring = FunctionArgumentClause::IgnoreOrRespectNulls(NullTreatment::IgnoreNulls);
    if call.null_treatment == Some(NullTreatment::IgnoreNulls) || list.clauses.contains(&ignoring) {
        return Some(call_of("coalesce", vec![shifted(None), default.clone()]));
    }
    let has_row = shifted(Some(Expr::value(Value::Boolean(true))));
    Some(Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![CaseWhen {
            condition: Expr::IsNull(Box::new(has_row)),
            result: default.clone(),
        }],
        else_result: Some(Box::new(shifted(None))),
    })
}

fn is_literal(value: &Expr) -> bool {
    match unparenthesized(value) {
        Expr::Value(_) | Expr::TypedString(_) => true,
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => is_literal(expr),
        _ => false,
    }
}

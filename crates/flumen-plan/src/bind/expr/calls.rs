//! Applies to a call the `TypeRule` that the table of functions has for it.

use arrow::datatypes::DataType;
use datafusion::functions::expr_fn::abs;
use datafusion::logical_expr::expr::{AggregateFunction, ScalarFunction, WindowFunction};
use datafusion::logical_expr::{Expr, SortExpr, lit};
use flumen_exec::Required;
use flumen_exec::types::{MAX_DIGITS, common};
use flumen_graph::Error;

use super::coerce::coerce;
use super::compare::{check_orderable_exprs, check_ordering, unify_types};
use crate::bind::binder::Binder;
use crate::bind::relation::Relation;
use crate::functions::{TypeRule, called_function};
use crate::restart::AttemptResult;

/// Checks a call in place, unless another expression must replace it. That expression is returned,
/// already coerced.
pub(super) fn check_scalar_call(
    binder: &mut Binder,
    rows: &Relation,
    call: &mut ScalarFunction,
) -> AttemptResult<Option<Expr>> {
    let Some(rule) = called_function(call.func.name()).type_rule else {
        return Ok(None);
    };
    match (rule, &mut call.args[..]) {
        (TypeRule::SameType, arguments) => unify_types(rows, arguments.iter_mut().collect())?,
        (TypeRule::OrdersArguments, arguments) => {
            check_ordering(binder, rows, arguments.iter_mut().collect())?;
        }
        (TypeRule::TakesDate, [.., date]) => {
            *date = rows.cast_if_untyped(date.clone(), &DataType::Date32)?;
        }
        (TypeRule::CountsFromUtcMidnight, [_, timestamp])
            if binder.inputs.settings.timezone.is_some() =>
        {
            if let DataType::Timestamp(_, Some(_)) = rows.type_of(timestamp)? {
                let name = call.func.name();
                return Err(Error::mistake(format!(
                    "`{name}` counts from midnight in UTC, and not in `timezone`"
                ))
                .with_hint("use `date_trunc`, or bin `cast(… as timestamp)`")
                .into());
            }
        }
        (TypeRule::RoundsToWhole | TypeRule::Truncates, [value]) => match rows.type_of(value)? {
            // DataFusion would make a float of an int, which loses the last digits of a long one.
            int if int.is_integer() => return coerce(rows, value.clone()).map(Some),
            DataType::Decimal128(precision, scale) if rule == TypeRule::RoundsToWhole => {
                let wider = DataType::Decimal128(MAX_DIGITS.min(precision + 1), scale);
                *value = rows.cast(value.clone(), &wider)?;
            }
            _ => {}
        },
        (TypeRule::MayOverflow, _) => {
            let value = coerce(rows, Expr::ScalarFunction(call.clone()))?;
            return require_finite(rows, value).map(Some);
        }
        _ => {}
    }
    Ok(None)
}

pub(super) fn check_aggregate_call(
    binder: &mut Binder,
    rows: &Relation,
    call: &mut AggregateFunction,
) -> AttemptResult<()> {
    let rule = called_function(call.func.name()).type_rule;
    check_call_over_rows(
        binder,
        rows,
        rule,
        &mut call.params.args,
        &call.params.order_by,
    )
}

pub(super) fn check_window_call(
    binder: &mut Binder,
    rows: &Relation,
    call: &mut WindowFunction,
) -> AttemptResult<()> {
    let rule = called_function(call.fun.name()).type_rule;
    check_call_over_rows(
        binder,
        rows,
        rule,
        &mut call.params.args,
        &call.params.order_by,
    )
}

fn check_call_over_rows(
    binder: &mut Binder,
    rows: &Relation,
    rule: Option<TypeRule>,
    arguments: &mut [Expr],
    order_by: &[SortExpr],
) -> AttemptResult<()> {
    match (rule, arguments) {
        (Some(TypeRule::Interpolates), [value, ..]) if rows.type_of(value)?.is_decimal() => {
            *value = rows.cast(value.clone(), &DataType::Float64)?;
        }
        (Some(TypeRule::TakesDefault), [value, _, default]) => {
            unify_types(rows, vec![value, default])?;
            // DataFusion would cast the default to the value's type, even with a loss.
            if let Some(both) = common(&rows.type_of(value)?, &rows.type_of(default)?) {
                *value = rows.cast(value.clone(), &both)?;
            }
        }
        (Some(TypeRule::OrdersRows), values) => check_orderable_exprs(binder, rows, &*values)?,
        _ => {}
    }
    check_orderable_exprs(binder, rows, order_by.iter().map(|key| &key.expr))
}

/// Makes a bad row of a float that is infinite.
fn require_finite(rows: &Relation, value: Expr) -> AttemptResult<Expr> {
    if rows.type_of(&value)? != DataType::Float64 {
        return Ok(value);
    }
    let is_finite = abs(value.clone()).not_eq(lit(f64::INFINITY));
    Ok(Required::expr(value, is_finite, "overflow of a float"))
}

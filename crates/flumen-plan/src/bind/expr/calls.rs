//! Applies to a call the `TypeRule` that the table of functions has for it.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::expr_fn::abs;
use datafusion::logical_expr::expr::{AggregateFunction, ScalarFunction, WindowFunction};
use datafusion::logical_expr::{Expr, SortExpr, cast, lit, try_cast};
use flumen_exec::types::{MAX_DIGITS, common};
use flumen_exec::{FunctionKey, Required, Rounding, Scalar};
use flumen_graph::Error;

use super::casts::{check_cast, convert};
use super::coerce::coerce;
use super::compare::{check_orderable_exprs, unify_types};
use super::patterns::escape_replacement;
use super::time_calls;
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
    let zone = binder.inputs.settings.timezone.as_deref();
    match (rule, &mut call.args[..]) {
        (TypeRule::SameType, arguments) => unify_types(rows, arguments.iter_mut().collect())?,
        (TypeRule::OrdersArguments, arguments) => {
            check_orderable_exprs(binder, rows, &*arguments)?;
            unify_types(rows, arguments.iter_mut().collect())?;
        }
        (TypeRule::TruncatesTime, [unit, time]) => return time_calls::truncate(rows, unit, time),
        (TypeRule::TakesPart, [.., time]) => time_calls::prepare_for_part(rows, time)?,
        (TypeRule::TakesFormat, [_, format]) => time_calls::check_format(format)?,
        (TypeRule::Bins, [_, _, ..]) => return time_calls::bin(rows, call, zone).map(Some),
        (TypeRule::GivesMicroseconds, _) => {
            return time_calls::in_microseconds(rows, call).map(Some);
        }
        (TypeRule::GivesEngineZone, _) => return time_calls::in_zone(rows, call, zone).map(Some),
        (TypeRule::CountsFromEpoch(unit), [count]) if rows.type_of(count)?.is_numeric() => {
            return time_calls::from_epoch(rows, count, unit, zone).map(Some);
        }
        (TypeRule::TakesReplacement, [_, pattern, replacement, ..]) => {
            escape_replacement(pattern, replacement);
        }
        (TypeRule::Casts { or_null }, [value, _]) if rows.type_of(value)?.is_numeric() => {
            let value = value.clone();
            let to = rows.type_of(&Expr::ScalarFunction(call.clone()))?;
            if to.is_numeric() {
                let make_cast = if or_null { try_cast } else { cast };
                return check_cast(rows, make_cast(value, to)).map(Some);
            }
        }
        (TypeRule::Rounds | TypeRule::Truncates, [value, scale])
            if rows.type_of(value)?.is_floating() && !rows.type_of(scale)?.is_string() =>
        {
            let rounding = match rule {
                TypeRule::Rounds => Rounding::HalfAwayFromZero,
                _ => Rounding::TowardZero,
            };
            return coerce(rows, Scalar::RoundFloat(rounding).call(call.args.clone())).map(Some);
        }
        // DataFusion would make a float of an int, which loses the last digits of a long one.
        (TypeRule::Truncates, [value, _]) if rows.type_of(value)?.is_integer() => {
            *value = rows.cast(value.clone(), &DataType::Decimal128(MAX_DIGITS, 0))?;
            let truncated = coerce(rows, Expr::ScalarFunction(call.clone()))?;
            return rows.cast(truncated, &DataType::Int64).map(Some);
        }
        (TypeRule::RoundsToWhole | TypeRule::Truncates, [value]) => match rows.type_of(value)? {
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
    let function = called_function(call.func.name());
    let params = &mut call.params;
    check_call_over_rows(
        binder,
        rows,
        function.type_rule,
        &mut params.args,
        &params.order_by,
    )?;
    if function.takes_a_fraction
        && let [value, fraction] = &params.args[..]
        && rows.type_of(value)?.is_numeric()
    {
        let mut fraction = read_fraction(fraction)?;
        if params.order_by.first().is_some_and(|key| !key.asc) {
            fraction = 1.0 - fraction;
        }
        params.args = vec![convert(rows, value.clone(), &DataType::Float64)?];
        params.order_by.clear();
        call.func = FunctionKey::Percentile(fraction.to_bits()).aggregate(binder.operations())?;
    }
    Ok(())
}

fn read_fraction(fraction: &Expr) -> Result<f64, Error> {
    let literal = match fraction {
        Expr::Cast(cast) => cast.expr.as_literal(),
        other => other.as_literal(),
    };
    match literal.map(|literal| literal.cast_to(&DataType::Float64)) {
        Some(Ok(ScalarValue::Float64(Some(fraction @ 0.0..=1.0)))) => Ok(fraction),
        _ => Err(Error::mistake(
            "a percentile takes a number from 0 to 1, such as 0.95",
        )),
    }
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
            *value = convert(rows, value.clone(), &DataType::Float64)?;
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

//! Applies to a call the `TypeRule` that the table of functions has for it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::expr_fn::abs;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::median::median_udaf;
use datafusion::functions_nested::expr_fn::{array_concat, make_array};
use datafusion::functions_window::nth_value::first_value_udwf;
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, ScalarFunction, WindowFunction,
};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    AggregateUDF, Expr, SortExpr, WindowFunctionDefinition, cast, lit, try_cast, when,
};
use flumen_exec::types::{MAX_DIGITS, common};
use flumen_exec::{
    ArgExtreme, Fraction, FunctionKey, NativeFunction, Required, Rounding, Scalar, Statistic,
};
use flumen_graph::Error;

use super::casts::{convert, is_date_or_timestamp};
use super::coerce::coerce;
use super::comparable::{has_order_key, normalize_floats, order_key, unify_nans};
use super::compare::{check_orderable_exprs, unify_types};
use super::constant::constant_of;
use super::conversions::{convert_items, widen_date_for_interval, widen_nested_decimals};
use super::fallible::guard_arguments;
use super::patterns::translate_replacement;
use super::written_casts::check_cast;
use super::{json, time_calls};
use crate::bind::binder::Binder;
use crate::bind::relation::Relation;
use crate::functions::{Implementation, TypeRule, called_function};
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
        (TypeRule::EquatesArguments, arguments) => {
            unify_types(rows, arguments.iter_mut().collect())?;
            normalize_arguments(rows, arguments)?;
        }
        (TypeRule::EquatesItems, arguments) => {
            widen_nested_decimals(rows, &mut arguments.iter_mut().collect::<Vec<_>>())?;
            normalize_arguments(rows, arguments)?;
            convert_items(rows, call)?;
        }
        (TypeRule::MixesItems, _) => convert_items(rows, call)?,
        (TypeRule::JoinsMaps, arguments) => {
            widen_nested_decimals(rows, &mut arguments.iter_mut().collect::<Vec<_>>())?;
        }
        (TypeRule::OrdersArguments { is_max }, arguments) => {
            check_orderable_exprs(binder, rows, &*arguments)?;
            unify_types(rows, arguments.iter_mut().collect())?;
            for argument in &*arguments {
                if has_order_key(&rows.type_of(argument)?) {
                    let list = coerce(rows, make_array(arguments.to_vec()))?;
                    let function = if is_max { "array_max" } else { "array_min" };
                    return coerce(rows, NativeFunction::call(function, vec![list])?).map(Some);
                }
            }
            normalize_arguments(rows, arguments)?;
        }
        (TypeRule::OrdersItems, [list, ..]) => check_orderable_exprs(binder, rows, [&*list])?,
        (TypeRule::TakesTimes, arguments) => time_calls::read_instants(rows, arguments, zone)?,
        (TypeRule::TakesFiniteTime, [time]) if is_date_or_timestamp(&rows.type_of(time)?) => {
            *time = coerce(
                rows,
                NativeFunction::call("finite_time", vec![time.clone()])?,
            )?;
        }
        (TypeRule::Steps, [start, _, step]) => widen_date_for_interval(rows, start, step)?,
        (TypeRule::TakesFormat, [_, format]) => time_calls::translate_format(format, false)?,
        (TypeRule::GivesMicroseconds, _) => {
            return time_calls::in_microseconds(rows, call).map(Some);
        }
        (TypeRule::GivesEngineZone, _) => return time_calls::in_zone(rows, call, zone).map(Some),
        (TypeRule::CountsFromEpoch(unit), [count]) if rows.type_of(count)?.is_numeric() => {
            return time_calls::from_epoch(rows, count, unit, zone).map(Some);
        }
        (TypeRule::ParsesTime | TypeRule::CountsFromEpoch(_), [_, formats @ ..]) => {
            for format in formats {
                time_calls::translate_format(format, true)?;
            }
        }
        (TypeRule::JoinsLists, [first, _, ..]) if rows.type_of(first)?.is_list() => {
            widen_nested_decimals(rows, &mut call.args.iter_mut().collect::<Vec<_>>())?;
            return coerce(rows, array_concat(call.args.clone())).map(Some);
        }
        (TypeRule::EncodesDigest, [value, _])
            if let Expr::ScalarFunction(hash) = &*value
                && let Some(as_bytes) =
                    binder.inputs.session.scalar_functions().get(hash.name())
                && called_function(hash.name()).hides_a_digest =>
        {
            *value = coerce(rows, as_bytes.call(hash.args.clone()))?;
        }
        (TypeRule::ReadsJson, [value, ..]) if rows.type_of(value)?.is_nested() => {
            *value = json::to_json(rows, value.clone())?;
        }
        (TypeRule::WritesJson, [value]) => return json::to_json(rows, value.clone()).map(Some),
        (TypeRule::WritesJsonArray | TypeRule::WritesJsonObject, arguments) => {
            json::write_values(rows, rule, arguments)?;
        }
        (TypeRule::TakesReplacement, [_, pattern, replacement, ..]) => {
            translate_replacement(rows, pattern, replacement)?;
        }
        (TypeRule::Pads, [_, length, ..]) if rows.type_of(length)?.is_signed_integer() => {
            let given = rows.cast(length.clone(), &DataType::Int64)?;
            *length = when(given.clone().lt(lit(0i64)), lit(0i64)).otherwise(given)?;
        }
        (TypeRule::Resizes, [_, length, ..]) if rows.type_of(length)?.is_signed_integer() => {
            let given = rows.cast(length.clone(), &DataType::Int64)?;
            let is_possible = given.clone().gt_eq(lit(0i64));
            *length = Required::expr(given, is_possible, "a list cannot have a negative length");
            convert_items(rows, call)?;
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
            return unify_nans(rows, require_finite(rows, value)?).map(Some);
        }
        (TypeRule::MayGiveNan, _) => {
            let value = coerce(rows, Expr::ScalarFunction(call.clone()))?;
            return unify_nans(rows, value).map(Some);
        }
        _ => {}
    }
    Ok(None)
}

fn normalize_arguments(rows: &Relation, arguments: &mut [Expr]) -> AttemptResult<()> {
    arguments
        .iter_mut()
        .try_for_each(|argument| normalize_floats(rows, argument))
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
    let operations = binder.operations();
    match (function.type_rule, FunctionKey::of_aggregate(&call.func)) {
        (Some(TypeRule::TakesFraction), Some(FunctionKey::Statistic(statistic))) => {
            let is_descending = params.order_by.first().is_some_and(|key| !key.asc);
            call.func =
                take_fraction(statistic, &mut params.args, is_descending)?.aggregate(operations)?;
            params.order_by.clear();
        }
        (Some(TypeRule::TakesMedian), _) if is_one_float(rows, &params.args)? => {
            call.func = median_udaf()
        }
        (Some(TypeRule::AddsUp), Some(key)) => {
            if let Some(sum) = sum_of_times(binder, rows, &key, &params.args, params.distinct)? {
                call.func = sum;
            }
        }
        (Some(TypeRule::OrdersRows { is_max }), _) => {
            if let Some(extreme) = extreme_by_key(rows, &mut params.args, is_max)? {
                pick_first(call, extreme)?;
            }
        }
        (Some(TypeRule::PicksByKey), Some(FunctionKey::ArgExtreme(extreme))) => {
            pick_first(call, extreme)?;
        }
        // `mode() WITHIN GROUP (ORDER BY x)` has been given its argument.
        (_, Some(FunctionKey::Statistic(Statistic::Mode))) => {
            if params.order_by.iter().any(|key| !key.asc) {
                return Err(Error::mistake("`mode` cannot take `DESC`").into());
            }
            params.order_by.clear();
        }
        _ => {}
    }
    Ok(())
}

/// The aggregate that replaces `sum` or `avg` for these arguments, if one does.
fn sum_of_times(
    binder: &Binder,
    rows: &Relation,
    key: &FunctionKey,
    arguments: &[Expr],
    is_distinct: bool,
) -> AttemptResult<Option<Arc<AggregateUDF>>> {
    let [value] = arguments else {
        return Ok(None);
    };
    let values = rows.type_of(value)?;
    let is_average = match (key, &values) {
        (FunctionKey::Sum, DataType::Interval(_) | DataType::Duration(_)) => false,
        (FunctionKey::Average, time) if time.is_temporal() => true,
        _ => return Ok(None),
    };
    // `INTERVAL '1 day'` equals `INTERVAL '24 hours'`, but is stored as another value.
    if is_distinct && matches!(values, DataType::Interval(_)) {
        let error = Error::mistake("a sum or an average of intervals cannot take `DISTINCT`");
        return Err(error.with_hint("select the distinct values first").into());
    }
    let key = FunctionKey::TimeSum { is_average };
    Ok(Some(key.aggregate(binder.operations())?))
}

fn is_one_float(rows: &Relation, arguments: &[Expr]) -> AttemptResult<bool> {
    Ok(matches!(arguments, [value] if rows.type_of(value)? == DataType::Float64))
}

/// Takes the fraction off the arguments of a percentile, and returns the aggregate that has it.
fn take_fraction(
    statistic: Statistic,
    arguments: &mut Vec<Expr>,
    is_descending: bool,
) -> Result<FunctionKey, Error> {
    let literal = match &arguments[..] {
        [_, Expr::Cast(cast)] => cast.expr.as_literal(),
        // A third argument is the size of an estimate, which is not needed.
        [_, fraction] | [_, fraction, _] => fraction.as_literal(),
        _ => None,
    };
    let fraction = match literal.map(|literal| literal.cast_to(&DataType::Float64)) {
        Some(Ok(ScalarValue::Float64(Some(number)))) => Fraction::new(number),
        _ => None,
    };
    let fraction = fraction
        .ok_or_else(|| Error::mistake("a percentile takes a number from 0 to 1, such as 0.95"))?;
    arguments.truncate(1);
    Ok(FunctionKey::Statistic(match statistic {
        Statistic::Discrete { .. } => Statistic::Discrete {
            fraction,
            is_descending,
        },
        _ if is_descending => Statistic::Continuous(fraction.complement()),
        _ => Statistic::Continuous(fraction),
    }))
}

/// If `min` or `max` is of lists or structs, adds their key to its arguments, and returns the
/// aggregate that then takes its place.
fn extreme_by_key(
    rows: &Relation,
    arguments: &mut Vec<Expr>,
    is_max: bool,
) -> AttemptResult<Option<ArgExtreme>> {
    let key = match &arguments[..] {
        [value] if has_order_key(&rows.type_of(value)?) => order_key(rows, value.clone())?,
        _ => return Ok(None),
    };
    arguments.push(key);
    Ok(Some(ArgExtreme {
        is_max,
        skips_nulls: false,
    }))
}

/// Makes `arg_max(value, key)` the first value in the order of the key.
fn pick_first(call: &mut AggregateFunction, extreme: ArgExtreme) -> AttemptResult<()> {
    let params = &mut call.params;
    // The arguments become part of the filter, which is computed for all rows.
    guard_arguments(params.filter.as_deref(), &mut params.args)?;
    let [value, key] = &params.args[..] else {
        return Ok(());
    };
    let mut conditions = Vec::from_iter(params.filter.take().map(|filter| *filter));
    conditions.push(key.clone().is_not_null());
    if extreme.skips_nulls {
        conditions.push(value.clone().is_not_null());
    }
    params.filter = conjunction(conditions).map(Box::new);
    params
        .order_by
        .insert(0, key.clone().sort(!extreme.is_max, false));
    params.args.truncate(1);
    params.distinct = false;
    call.func = first_value_udaf();
    Ok(())
}

pub(super) fn check_window_call(
    binder: &mut Binder,
    rows: &Relation,
    call: &mut WindowFunction,
) -> AttemptResult<()> {
    let function = called_function(call.fun.name());
    let rule = function.type_rule;
    if function.implementation == Implementation::FirstNonNull {
        call.fun = WindowFunctionDefinition::WindowUDF(first_value_udwf());
        call.params.null_treatment = Some(NullTreatment::IgnoreNulls);
    }
    // DataFusion would take a null offset for 0.
    if let (Some(TypeRule::TakesDefault), [_, offset, ..]) = (rule, &call.params.args[..])
        && constant_of(binder, offset)?.is_some_and(|offset| offset.is_null())
    {
        let message = format!("the offset of `{}` cannot be null", function.name);
        return Err(Error::mistake(message).into());
    }
    check_call_over_rows(
        binder,
        rows,
        rule,
        &mut call.params.args,
        &call.params.order_by,
    )?;
    let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun else {
        return Ok(());
    };
    let arguments = &mut call.params.args;
    match (rule, FunctionKey::of_aggregate(function)) {
        (Some(TypeRule::TakesFraction), Some(FunctionKey::Statistic(statistic))) => {
            *function =
                take_fraction(statistic, arguments, false)?.aggregate(binder.operations())?;
        }
        (Some(TypeRule::TakesMedian), _) if is_one_float(rows, arguments)? => {
            *function = median_udaf()
        }
        (Some(TypeRule::OrdersRows { is_max }), _) => {
            if let Some(extreme) = extreme_by_key(rows, arguments, is_max)? {
                *function = FunctionKey::ArgExtreme(extreme).aggregate(binder.operations())?;
                call.params.distinct = false;
            }
        }
        (Some(TypeRule::AddsUp), Some(key)) => {
            if let Some(sum) = sum_of_times(binder, rows, &key, arguments, call.params.distinct)? {
                *function = sum;
            }
        }
        _ => {}
    }
    Ok(())
}

fn check_call_over_rows(
    binder: &mut Binder,
    rows: &Relation,
    rule: Option<TypeRule>,
    arguments: &mut [Expr],
    order_by: &[SortExpr],
) -> AttemptResult<()> {
    match (rule, arguments) {
        // Decimals are left to Flumen's own median, which finds the exact middle of two.
        (Some(TypeRule::TakesMedian), [value])
            if rows.type_of(value)?.is_integer() || rows.type_of(value)?.is_floating() =>
        {
            *value = convert(rows, value.clone(), &DataType::Float64)?;
        }
        (Some(TypeRule::TakesDefault), [value, _, default]) => {
            unify_types(rows, vec![value, default])?;
            // DataFusion would cast the default to the value's type, even with a loss.
            if let Some(both) = common(&rows.type_of(value)?, &rows.type_of(default)?) {
                *value = rows.cast(value.clone(), &both)?;
            }
        }
        (Some(TypeRule::PicksByKey), [_, key]) => {
            check_orderable_exprs(binder, rows, [&*key])?;
            if has_order_key(&rows.type_of(key)?) {
                *key = order_key(rows, key.clone())?;
            }
        }
        (
            Some(TypeRule::OrdersRows { .. } | TypeRule::TakesMedian | TypeRule::TakesFraction),
            values,
        ) => check_orderable_exprs(binder, rows, &*values)?,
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

//! The conversions that Flumen's rules make unasked, where values of different types meet.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::functions::expr_fn::abs;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, Operator, lit};
use flumen_exec::hidden::plain_names;
use flumen_exec::types::{MAX_EXACT_FLOAT, common, digits, widen_beside_floats};
use flumen_exec::{Arithmetic, NativeFunction, Required};
use flumen_graph::Error;

use super::casts::{MAX_FLOAT_DIGITS, convert, is_date_or_timestamp};
use super::coerce::{coerce, describe_value};
use super::comparable::normalize_floats;
use super::written_casts::prepare_for_cast;
use crate::bind::binder::Binder;
use crate::bind::relation::{Relation, RelationField};
use crate::restart::AttemptResult;

const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;

/// The type that holds the values of all these types, unless only text would.
pub(crate) fn common_type(types: &[DataType]) -> Option<DataType> {
    types
        .iter()
        .try_fold(DataType::Null, |so_far, next| common(&so_far, next))
}

/// A field as the type in which it meets others. A whole number that would lose digits as a float
/// is an error.
pub(crate) fn cast_to_common(
    rows: &Relation,
    field: &RelationField,
    common: &DataType,
) -> AttemptResult<Expr> {
    let name = format!("`{}`", plain_names(field.name()));
    convert_whole(rows, field.expr(), &name, common)
}

/// [`convert`], with an error that names `what` for a whole number that a float cannot hold.
pub(super) fn convert_whole(
    rows: &Relation,
    value: Expr,
    what: &str,
    to: &DataType,
) -> AttemptResult<Expr> {
    let may_be_long = to.is_floating() && may_be_long_whole(&value, &rows.type_of(&value)?);
    let value = convert(rows, check_nested_ints(rows, value, to)?, to)?;
    if !may_be_long {
        return Ok(value);
    }
    let is_exact = abs(value.clone()).lt(lit(MAX_EXACT_FLOAT as f64));
    let why = format!("{what} needs a `cast`: a long whole number would lose digits among floats");
    Ok(Required::expr(value, is_exact, &why))
}

/// A list, a struct or a map as it is, but with an error for a long whole number in it at whose
/// place `to` has a float.
pub(super) fn check_nested_ints(
    rows: &Relation,
    value: Expr,
    to: &DataType,
) -> AttemptResult<Expr> {
    let from = rows.type_of(&value)?;
    if from.is_nested() && may_lose_digits(&from, to) {
        prepare_for_cast(rows, "check_long_ints", &value, to)
    } else {
        Ok(value)
    }
}

/// Whether `from` has room for a long whole number at a place where `to` has a float.
fn may_lose_digits(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::List(from), DataType::List(to))
        | (DataType::Map(from, _), DataType::Map(to, _)) => {
            may_lose_digits(from.data_type(), to.data_type())
        }
        (DataType::Struct(members), DataType::Struct(wanted)) => members.iter().any(|member| {
            wanted
                .find(member.name())
                .is_some_and(|(_, wanted)| may_lose_digits(member.data_type(), wanted.data_type()))
        }),
        (DataType::Int64, _) => to.is_floating(),
        (DataType::Decimal128(precision, 0), _) => {
            *precision > MAX_FLOAT_DIGITS && to.is_floating()
        }
        _ => false,
    }
}

/// Converts the arguments that a call would take as floats, with an error for a long whole number.
pub(super) fn convert_items(rows: &Relation, call: &mut ScalarFunction) -> AttemptResult<()> {
    let Expr::ScalarFunction(coerced) = coerce(rows, Expr::ScalarFunction(call.clone()))? else {
        return Ok(());
    };
    for (argument, coerced) in call.args.iter_mut().zip(&coerced.args) {
        let to = rows.type_of(coerced)?;
        if may_lose_digits(&rows.type_of(argument)?, &to) {
            *argument = convert_whole(rows, argument.clone(), &describe_value(argument), &to)?;
        }
    }
    Ok(())
}

/// Makes floats of the decimals in lists, structs and maps, where another of the values has floats.
/// A long whole number in such a place is an error.
pub(super) fn widen_nested_decimals(
    rows: &Relation,
    values: &mut [&mut Expr],
) -> AttemptResult<()> {
    let mut nested_types = Vec::new();
    for value in values.iter() {
        let data_type = rows.type_of(value)?;
        if data_type.is_nested() && !nested_types.contains(&data_type) {
            nested_types.push(data_type);
        }
    }
    if nested_types.len() < 2 {
        return Ok(());
    }
    let common = common_type(&nested_types);
    for value in values {
        let own = rows.type_of(value)?;
        let to = nested_types.iter().fold(own.clone(), |so_far, other| {
            widen_beside_floats(&so_far, other)
        });
        **value = check_nested_ints(rows, Expr::clone(value), common.as_ref().unwrap_or(&to))?;
        if to != own {
            **value = rows.cast(Expr::clone(value), &to)?;
        }
    }
    Ok(())
}

/// Whether a value may be a whole number that has more digits than a float.
pub(super) fn may_be_long_whole(value: &Expr, data_type: &DataType) -> bool {
    match (value, data_type) {
        (Expr::Literal(ScalarValue::Int64(Some(int)), _), _) => {
            int.unsigned_abs() >= MAX_EXACT_FLOAT
        }
        (_, DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..)) => {
            matches!(digits(data_type), Some((precision, 0)) if precision > MAX_FLOAT_DIGITS)
        }
        _ => false,
    }
}

/// A column of instants in the engine's time zone, which decides their days and hours. Any other
/// value stays as it is.
pub(crate) fn in_engine_zone(binder: &Binder, rows: &Relation, value: Expr) -> AttemptResult<Expr> {
    if rows.column_of(&value).is_none() {
        return Ok(value);
    }
    move_to_zone(rows, value, binder.inputs.settings.timezone.as_deref())
}

/// An instant in `zone`, if there is one. Any other value stays as it is.
pub(super) fn move_to_zone(rows: &Relation, time: Expr, zone: Option<&str>) -> AttemptResult<Expr> {
    match (rows.type_of(&time)?, zone) {
        (DataType::Timestamp(unit, Some(_)), Some(zone)) => {
            rows.cast(time, &DataType::Timestamp(unit, Some(zone.into())))
        }
        _ => Ok(time),
    }
}

/// Makes `operand` a timestamp if it is a date, and `other` is an interval that may have a part of
/// a day.
pub(super) fn widen_date_for_interval(
    rows: &Relation,
    operand: &mut Expr,
    other: &Expr,
) -> AttemptResult<()> {
    let is_interval = matches!(
        rows.type_of(other)?,
        DataType::Interval(_) | DataType::Duration(_)
    );
    let is_whole_days = match other {
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(interval)), _) => {
            interval.nanoseconds == 0
        }
        _ => false,
    };
    if rows.type_of(operand)? == DataType::Date32 && is_interval && !is_whole_days {
        *operand = rows.cast(
            operand.clone(),
            &DataType::Timestamp(TimeUnit::Microsecond, None),
        )?;
    }
    Ok(())
}

/// Makes a bad row of an infinite date or timestamp, if `other` is such a time or the time between
/// two. Arrow itself fails to add an interval or days to one.
pub(super) fn require_finite_time(
    rows: &Relation,
    operand: &mut Expr,
    other: &DataType,
) -> AttemptResult<()> {
    if is_date_or_timestamp(&rows.type_of(operand)?)
        && (is_date_or_timestamp(other) || matches!(other, DataType::Duration(_)))
    {
        *operand = NativeFunction::call("finite_time", vec![operand.clone()])?;
    }
    Ok(())
}

/// Makes an interval that is compared a length of time. Arrow would compare its months, then its
/// days and then the rest, so that one day would be longer than 25 hours.
pub(super) fn interval_to_duration(rows: &Relation, value: &mut Expr) -> AttemptResult<()> {
    if !matches!(rows.type_of(value)?, DataType::Interval(_)) {
        return Ok(());
    }
    if value.as_literal().is_none() {
        *value = NativeFunction::call("interval_length", vec![value.clone()])?;
        return Ok(());
    }
    let Some(microseconds) = fixed_length(value) else {
        return Err(
            Error::mistake("this interval has no fixed length, so it cannot be compared")
                .with_hint("add it to one of the dates, as in `b > a + interval '1 month'`")
                .into(),
        );
    };
    *value = lit(ScalarValue::DurationMicrosecond(Some(microseconds)));
    Ok(())
}

/// The microseconds in a literal interval that has no months.
fn fixed_length(interval: &Expr) -> Option<i64> {
    match interval {
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(interval)), _)
            if interval.months == 0 =>
        {
            let days = i64::from(interval.days).checked_mul(MICROSECONDS_PER_DAY)?;
            days.checked_add(interval.nanoseconds / 1000)
        }
        _ => None,
    }
}

/// Turns `-0.0` into `0.0` in a key, also inside a list or a struct. Some operators would tell them
/// apart.
pub(crate) fn normalize_zero(rows: &Relation, key: &mut Expr) -> AttemptResult<()> {
    let data_type = rows.type_of(key)?;
    if data_type.is_floating()
        && let Some(add) = Arithmetic::replacing(Operator::Plus, &data_type, &data_type)
    {
        *key = add.call(vec![rows.cast_to_canonical(key.clone())?, lit(0.0)]);
    } else if data_type.is_nested() {
        normalize_floats(rows, key)?;
    }
    Ok(())
}

//! Conversions between types, where DataFusion's own would lose something in silence.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::functions::expr_fn::{abs, round, to_local_time};
use datafusion::logical_expr::{Cast, Expr, Operator, TryCast, lit};
use flumen_exec::types::{common, digits};
use flumen_exec::{Arithmetic, Required};
use flumen_graph::{Error, type_name};

use crate::bind::binder::Binder;
use crate::bind::relation::{Relation, RelationField};
use crate::restart::AttemptResult;

const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;
/// From here on, a float cannot hold every whole number.
const MAX_EXACT_FLOAT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// If `node` is a cast, does any rounding or change of zone before it, so that the cast itself
/// loses nothing. The optimiser drops casts from comparisons, which would change their meaning.
pub(super) fn make_cast_lossless(rows: &Relation, mut node: Expr) -> AttemptResult<Expr> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        &mut node
    else {
        return Ok(node);
    };
    let from = rows.type_of(value)?;
    let to = field.data_type().clone();
    let is_time =
        |data_type: &DataType| matches!(data_type, DataType::Date32 | DataType::Timestamp(..));
    if (from.is_numeric() && is_time(&to)) || (is_time(&from) && to.is_numeric()) {
        return Err(Error::mistake(format!(
            "{} cannot be cast to {}",
            type_name(&from),
            type_name(&to)
        ))
        .with_hint("`to_unixtime` and `from_unixtime` convert to and from seconds since 1970")
        .into());
    }
    match (&from, &to) {
        (DataType::Timestamp(unit, from_zone), DataType::Timestamp(_, to_zone)) => {
            if from_zone.is_some() && to_zone.is_none() {
                **value = to_local_time(vec![*value.clone()]);
            }
            Arc::make_mut(field).set_data_type(DataType::Timestamp(*unit, to_zone.clone()));
        }
        (DataType::Date32, DataType::Timestamp(unit, Some(_))) => {
            **value = rows.cast(*value.clone(), &DataType::Timestamp(*unit, None))?;
        }
        _ => {
            if let Some(scale) = scale_to_round_to(&from, &to) {
                **value = round(vec![*value.clone(), lit(i32::from(scale))]);
            }
        }
    }
    Ok(node)
}

/// The scale of `to`, if a cast to it would cut digits off the fraction.
fn scale_to_round_to(from: &DataType, to: &DataType) -> Option<i8> {
    let (_, to_scale) = digits(to)?;
    let cuts_digits = match digits(from) {
        Some((_, from_scale)) => from_scale > to_scale,
        None => from.is_floating() && to.is_integer(),
    };
    cuts_digits.then_some(to_scale)
}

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
    let is_whole = matches!(digits(&rows.type_of(&field.expr())?), Some((_, 0)));
    let value = rows.cast(field.expr(), common)?;
    if !(is_whole && common.is_floating()) {
        return Ok(value);
    }
    let is_exact = abs(value.clone()).lt(lit(MAX_EXACT_FLOAT));
    let why = format!(
        "`{}` needs a `cast`: a long whole number would lose digits among floats",
        field.name()
    );
    Ok(Required::expr(value, is_exact, &why))
}

/// A column of instants in the engine's time zone, which decides their days and hours. Any other
/// value stays as it is.
pub(crate) fn in_engine_zone(binder: &Binder, rows: &Relation, value: Expr) -> AttemptResult<Expr> {
    if let Some(zone) = &binder.inputs.settings.timezone
        && rows.column_of(&value).is_some()
        && let DataType::Timestamp(unit, Some(_)) = rows.type_of(&value)?
    {
        return rows.cast(
            value,
            &DataType::Timestamp(unit, Some(zone.as_str().into())),
        );
    }
    Ok(value)
}

/// A date as a timestamp of this type: its midnight, in the type's zone if it has one.
pub(super) fn date_to_midnight(
    rows: &Relation,
    date: Expr,
    timestamp: &DataType,
) -> AttemptResult<Expr> {
    let DataType::Timestamp(unit, _) = timestamp else {
        return Ok(date);
    };
    let local_midnight = rows.cast(date, &DataType::Timestamp(*unit, None))?;
    rows.cast(local_midnight, timestamp)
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

/// Makes an interval that is compared a length of time. Arrow would compare its months, then its
/// days and then the rest, so that one day would be longer than 25 hours.
pub(super) fn interval_to_duration(rows: &Relation, value: &mut Expr) -> AttemptResult<()> {
    if !matches!(rows.type_of(value)?, DataType::Interval(_)) {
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

/// Adds zero to a float key, which turns `-0.0` into `0.0`. Some operators would tell them apart.
pub(crate) fn normalize_zero(rows: &Relation, key: &mut Expr) -> AttemptResult<()> {
    let data_type = rows.type_of(key)?;
    if data_type.is_floating()
        && let Some(add) = Arithmetic::replacing(Operator::Plus, &data_type, &data_type)
    {
        *key = add.call(vec![rows.cast_to_canonical(key.clone())?, lit(0.0)]);
    }
    Ok(())
}

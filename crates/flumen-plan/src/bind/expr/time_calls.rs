//! The rules for calls on dates and times. `functions/properties.rs` says what each is for.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, Operator, cast, lit};
use flumen_exec::{Arithmetic, CalendarUnit, Required, Scalar};
use flumen_graph::Error;

use super::casts::{check_cast, literal_text};
use super::coerce::coerce;
use super::conversions::move_to_zone;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

const CLOCK_TIME: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// Returns Flumen's own function for whole days and more, for which DataFusion goes through
/// nanoseconds. It finds the day of a timestamp that has no zone by plain division, which is quicker.
pub(super) fn truncate(
    rows: &Relation,
    unit: &Expr,
    time: &mut Expr,
) -> AttemptResult<Option<Expr>> {
    make_timestamp(rows, time)?;
    let DataType::Timestamp(_, zone) = rows.type_of(time)? else {
        return Ok(None);
    };
    let unit = match literal_text(unit)
        .unwrap_or_default()
        .to_lowercase()
        .as_str()
    {
        "day" if zone.is_some() => CalendarUnit::Day,
        "week" => CalendarUnit::Week,
        "month" => CalendarUnit::Month,
        "quarter" => CalendarUnit::Quarter,
        "year" => CalendarUnit::Year,
        _ => return Ok(None),
    };
    Ok(Some(Scalar::TruncateTime(unit).call(vec![time.clone()])))
}

fn make_timestamp(rows: &Relation, time: &mut Expr) -> AttemptResult<()> {
    if matches!(rows.type_of(time)?, DataType::Date32 | DataType::Null) {
        *time = rows.cast(time.clone(), &CLOCK_TIME)?;
    }
    Ok(())
}

pub(super) fn prepare_for_part(rows: &Relation, time: &mut Expr) -> AttemptResult<()> {
    *time = match rows.type_of(time)? {
        DataType::Duration(_) => Scalar::SplitDuration.call(vec![time.clone()]),
        _ => rows.cast_if_untyped(time.clone(), &DataType::Date32)?,
    };
    Ok(())
}

/// A format in PostgreSQL's style, such as `YYYY-MM-DD`, would be printed as it stands.
pub(super) fn check_format(format: &Expr) -> Result<(), Error> {
    match literal_text(format) {
        Some(format) if !format.contains('%') && format.contains(char::is_alphanumeric) => Err(
            Error::mistake(format!("the format '{format}' has no `%` code"))
                .with_hint("write it as '%Y-%m-%d %H:%M:%S'"),
        ),
        _ => Ok(()),
    }
}

pub(super) fn bin(
    rows: &Relation,
    call: &mut ScalarFunction,
    zone: Option<&str>,
) -> AttemptResult<Expr> {
    let name = call.func.name().to_owned();
    let time = &mut call.args[1];
    make_timestamp(rows, time)?;
    if zone.is_some() && matches!(rows.type_of(time)?, DataType::Timestamp(_, Some(_))) {
        let message = format!("`{name}` counts from midnight in UTC, and not in `timezone`");
        let hint = "use `date_trunc`, or bin `cast(… as timestamp)`";
        return Err(Error::mistake(message).with_hint(hint).into());
    }
    let has_no_time = time.clone().is_null();
    let binned = coerce(rows, Expr::ScalarFunction(call.clone()))?;
    let is_in_range = has_no_time.or(binned.clone().is_not_null());
    let why = format!("`{name}` works only from the year 1678 to 2261; `date_trunc` has no limit");
    Ok(Required::expr(binned, is_in_range, &why))
}

pub(super) fn in_microseconds(rows: &Relation, call: &ScalarFunction) -> AttemptResult<Expr> {
    let time = Expr::ScalarFunction(call.clone());
    match rows.type_of(&time)? {
        DataType::Timestamp(_, zone) => {
            rows.cast(time, &DataType::Timestamp(TimeUnit::Microsecond, zone))
        }
        _ => Ok(time),
    }
}

pub(super) fn in_zone(
    rows: &Relation,
    call: &ScalarFunction,
    zone: Option<&str>,
) -> AttemptResult<Expr> {
    let time = coerce(rows, Expr::ScalarFunction(call.clone()))?;
    move_to_zone(rows, time, zone)
}

/// The instant that is `count` units after the start of 1970, in microseconds or finer.
pub(super) fn from_epoch(
    rows: &Relation,
    count: &Expr,
    unit: TimeUnit,
    zone: Option<&str>,
) -> AttemptResult<Expr> {
    let factor: i64 = match unit {
        TimeUnit::Second => 1_000_000,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond | TimeUnit::Nanosecond => 1,
    };
    let multiply =
        Arithmetic::replacing(Operator::Multiply, &rows.type_of(count)?, &DataType::Int64)
            .ok_or_else(|| Error::internal("a count of seconds is no number"))?;
    let ticks = coerce(rows, multiply.call(vec![count.clone(), lit(factor)]))?;
    let ticks = check_cast(rows, cast(ticks, DataType::Int64))?;
    let instant = Scalar::FromEpoch(unit.max(TimeUnit::Microsecond)).call(vec![ticks]);
    move_to_zone(rows, instant, zone)
}

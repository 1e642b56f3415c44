//! Multiples and shares of intervals, and of the time between two timestamps.

use arrow::array::ArrayRef;
use arrow::datatypes::{
    DataType, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit,
};
use flumen_base::{Error, Result};

use super::values::TimeValues;
use crate::functions::clock::NANOSECONDS_PER_DAY;
use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::{Duration, Float, Int, Interval};
use crate::functions::native::overload::{CallTypes, Gives, Overload, overload};
use crate::functions::overflow::division_by_zero;

const DURATION: Gives = Gives::Computed(duration_type);

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload(
        "multiply_interval",
        &[Interval, Int],
        Gives::Interval,
        multiply,
    ),
    overload(
        "multiply_interval",
        &[Interval, Float],
        Gives::Interval,
        scale::<false>,
    ),
    overload(
        "multiply_interval",
        &[Duration, Float],
        DURATION,
        scale_duration::<false>,
    ),
    overload(
        "divide_interval",
        &[Interval, Float],
        Gives::Interval,
        scale::<true>,
    ),
    overload(
        "divide_interval",
        &[Duration, Float],
        DURATION,
        scale_duration::<true>,
    ),
    overload("interval_length", &[Interval], DURATION, fixed_length),
];

fn duration_type(call: &CallTypes<'_>) -> Result<DataType> {
    Ok(DataType::Duration(match call.types[0] {
        DataType::Duration(TimeUnit::Nanosecond) => TimeUnit::Nanosecond,
        _ => TimeUnit::Microsecond,
    }))
}

fn too_long() -> Error {
    Error::data("overflow of an interval")
}

fn multiply(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let intervals = call.intervals(0);
    let factors = call.ints(1);
    let product = |interval: IntervalMonthDayNano, factor: i64| {
        Some(IntervalMonthDayNano::new(
            factor
                .checked_mul(interval.months.into())?
                .try_into()
                .ok()?,
            factor.checked_mul(interval.days.into())?.try_into().ok()?,
            factor.checked_mul(interval.nanoseconds)?,
        ))
    };
    call.map::<IntervalMonthDayNanoType>(|row| {
        product(intervals.at(row), factors.at(row)).ok_or_else(too_long)
    })
}

fn scaled<const DIVIDES: bool>(value: f64, number: f64) -> Result<f64> {
    match (DIVIDES, number) {
        (true, 0.0) => Err(division_by_zero()),
        (true, _) => Ok(value / number),
        (false, _) => Ok(value * number),
    }
}

fn to_whole<T: TryFrom<i128>>(value: f64) -> Result<T> {
    let whole = T::try_from(value.round() as i128).ok();
    whole.filter(|_| value.is_finite()).ok_or_else(too_long)
}

/// As in PostgreSQL and DuckDB, what is left of a month becomes days, at 30 to the month, and what
/// is left of a day becomes time, to the microsecond.
fn scale<const DIVIDES: bool>(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let intervals = call.intervals(0);
    let numbers = call.floats(1);
    // A tenth of a month is 3 days, though the product of the floats is a little less.
    let whole_part = |value: f64| (value + 1e-12f64.copysign(value)).trunc();
    call.map::<IntervalMonthDayNanoType>(|row| {
        let interval = intervals.at(row);
        let scale = |value: f64| scaled::<DIVIDES>(value, numbers.at(row));
        let months = scale(interval.months.into())?;
        let days = scale(interval.days.into())? + (months - whole_part(months)) * 30.0;
        let nanoseconds = scale(interval.nanoseconds as f64)?
            + (days - whole_part(days)) * NANOSECONDS_PER_DAY as f64;
        let microseconds: i64 = to_whole(nanoseconds / 1000.0)?;
        Ok(IntervalMonthDayNano::new(
            to_whole(whole_part(months))?,
            to_whole(whole_part(days))?,
            microseconds.checked_mul(1000).ok_or_else(too_long)?,
        ))
    })
}

fn scale_duration<const DIVIDES: bool>(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let durations = TimeValues::of(call, 0)?;
    let numbers = call.floats(1);
    let factor = (durations.nanoseconds_each() / 1000).max(1) as f64;
    call.map::<Int64Type>(|row| {
        let ticks = durations.ticks(row) as f64 * factor;
        to_whole(scaled::<DIVIDES>(ticks, numbers.at(row))?)
    })
}

/// An interval as a length of time, which can be compared.
fn fixed_length(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let intervals = call.intervals(0);
    call.map::<Int64Type>(|row| {
        let interval = intervals.at(row);
        if interval.months != 0 {
            return Err(Error::data(
                "an interval of months has no fixed length, so it cannot be compared",
            )
            .with_hint("add it to one of the dates, as in `b > a + interval '1 month'`"));
        }
        let days = i64::from(interval.days).checked_mul(NANOSECONDS_PER_DAY / 1000);
        days.and_then(|days| days.checked_add(interval.nanoseconds / 1000))
            .ok_or_else(too_long)
    })
}

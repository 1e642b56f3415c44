//! The parts of dates, times and intervals, and their distances from the start of 1970.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Date32Type, Float64Type, Int64Type, IntervalMonthDayNano};
use chrono::{Datelike, NaiveDateTime, Timelike};
use flumen_base::Result;

use super::units::{TimePart, lacks_part};
use super::values::{TimeValues, nanoseconds_of};
use crate::functions::clock::{NANOSECONDS_PER_DAY, NANOSECONDS_PER_SECOND, out_of_range};
use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::{Duration, Interval, Moment, Text, TimeOfDay};
use crate::functions::native::overload::{CallTypes, Gives, Overload, overload};

/// The Julian day number of the first day of 1970.
const JULIAN_DAY_OF_EPOCH: f64 = 2_440_588.0;
const NANOSECONDS_PER_MINUTE: i64 = 60 * NANOSECONDS_PER_SECOND;
const PART_TYPE: Gives = Gives::Computed(part_type);

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("date_part", &[Text, Moment], PART_TYPE, part_of_time),
    overload("date_part", &[Text, TimeOfDay], PART_TYPE, part_of_time),
    overload("date_part", &[Text, Interval], PART_TYPE, part_of_interval),
    overload("date_part", &[Text, Duration], PART_TYPE, part_of_duration),
    overload("last_day", &[Moment], Gives::Date, last_day),
    overload(
        "epoch_ms",
        &[Moment],
        Gives::Int,
        count_of_time::<1_000_000>,
    ),
    overload(
        "epoch_ms",
        &[Duration],
        Gives::Int,
        count_of_time::<1_000_000>,
    ),
    overload(
        "epoch_ms",
        &[Interval],
        Gives::Int,
        count_of_interval::<1_000_000>,
    ),
    overload("epoch_us", &[Moment], Gives::Int, count_of_time::<1000>),
    overload("epoch_us", &[Duration], Gives::Int, count_of_time::<1000>),
    overload(
        "epoch_us",
        &[Interval],
        Gives::Int,
        count_of_interval::<1000>,
    ),
    overload("epoch_ns", &[Moment], Gives::Int, count_of_time::<1>),
    overload("epoch_ns", &[Duration], Gives::Int, count_of_time::<1>),
    overload("epoch_ns", &[Interval], Gives::Int, count_of_interval::<1>),
];

fn part_type(call: &CallTypes<'_>) -> Result<DataType> {
    let part = TimePart::of_call(call)?;
    match &call.types[1] {
        _ if part == TimePart::Epoch => Ok(DataType::Float64),
        DataType::Time64(_) if part_of_day(part, 0).is_none() => {
            Err(lacks_part("a time of day", part))
        }
        DataType::Interval(_) | DataType::Duration(_)
            if interval_part(part, IntervalMonthDayNano::ZERO).is_none() =>
        {
            Err(lacks_part("an interval", part))
        }
        _ if part == TimePart::Julian => Ok(DataType::Float64),
        _ => Ok(DataType::Int64),
    }
}

fn part_of_time(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let part = TimePart::parse(call.constant_text(0))?;
    let times = TimeValues::of(call, 1)?;
    let offset = |row| {
        let nanoseconds = nanoseconds_of(times.clock(row)?) - times.nanoseconds(row);
        Ok(nanoseconds as i64 / NANOSECONDS_PER_SECOND)
    };
    match part {
        TimePart::Epoch => call.map::<Float64Type>(|row| Ok(seconds(times.nanoseconds(row)))),
        TimePart::Julian => call.map::<Float64Type>(|row| {
            let days = nanoseconds_of(times.clock(row)?) as f64 / NANOSECONDS_PER_DAY as f64;
            Ok(JULIAN_DAY_OF_EPOCH + days)
        }),
        TimePart::ZoneSeconds => call.map::<Int64Type>(offset),
        TimePart::ZoneHour => call.map::<Int64Type>(|row| Ok(offset(row)? / 3600)),
        TimePart::ZoneMinute => call.map::<Int64Type>(|row| Ok(offset(row)? / 60 % 60)),
        _ => call.map::<Int64Type>(|row| Ok(part_of_clock(part, times.clock(row)?))),
    }
}

/// The nearest float, for any time that is a whole number of microseconds.
fn seconds(nanoseconds: i128) -> f64 {
    if nanoseconds % 1000 == 0 {
        (nanoseconds / 1000) as f64 / 1e6
    } else {
        nanoseconds as f64 / 1e9
    }
}

fn part_of_clock(part: TimePart, clock: NaiveDateTime) -> i64 {
    // The first century began in the year 1, and no century is numbered 0.
    let ordinal = |years: i32| match clock.year() {
        year @ 1.. => (year - 1) / years + 1,
        year => year / years - 1,
    };
    match part {
        TimePart::Millennium => ordinal(1000).into(),
        TimePart::Century => ordinal(100).into(),
        TimePart::Decade => (clock.year() / 10).into(),
        TimePart::Year => clock.year().into(),
        TimePart::IsoYear => clock.iso_week().year().into(),
        TimePart::Quarter => (clock.month0() / 3 + 1).into(),
        TimePart::Month => clock.month().into(),
        TimePart::Week => clock.iso_week().week().into(),
        TimePart::Day => clock.day().into(),
        TimePart::DayOfWeek => clock.weekday().num_days_from_sunday().into(),
        TimePart::IsoDayOfWeek => clock.weekday().number_from_monday().into(),
        TimePart::DayOfYear => clock.ordinal().into(),
        TimePart::YearWeek => {
            i64::from(clock.iso_week().year()) * 100 + i64::from(clock.iso_week().week())
        }
        TimePart::Era => (clock.year() > 0).into(),
        _ => {
            let seconds = i64::from(clock.num_seconds_from_midnight());
            let nanoseconds = seconds * NANOSECONDS_PER_SECOND + i64::from(clock.nanosecond());
            part_of_day(part, nanoseconds).unwrap_or_default()
        }
    }
}

/// The parts of a second count the whole seconds too: 1.5 seconds have 1500 milliseconds.
fn part_of_day(part: TimePart, nanoseconds: i64) -> Option<i64> {
    let of_minute = nanoseconds % NANOSECONDS_PER_MINUTE;
    Some(match part {
        TimePart::Hour => nanoseconds / NANOSECONDS_PER_MINUTE / 60,
        TimePart::Minute => nanoseconds / NANOSECONDS_PER_MINUTE % 60,
        TimePart::Second => of_minute / NANOSECONDS_PER_SECOND,
        TimePart::Millisecond => of_minute / 1_000_000,
        TimePart::Microsecond => of_minute / 1000,
        TimePart::Nanosecond => of_minute,
        _ => return None,
    })
}

fn interval_part(part: TimePart, interval: IntervalMonthDayNano) -> Option<i64> {
    let months = i64::from(interval.months);
    Some(match part {
        TimePart::Millennium => months / 12_000,
        TimePart::Century => months / 1200,
        TimePart::Decade => months / 120,
        TimePart::Year => months / 12,
        TimePart::Quarter => months % 12 / 3 + 1,
        TimePart::Month => months % 12,
        TimePart::Week => (interval.days / 7).into(),
        TimePart::Day => interval.days.into(),
        _ => return part_of_day(part, interval.nanoseconds),
    })
}

fn part_of_interval(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let part = TimePart::parse(call.constant_text(0))?;
    let intervals = call.intervals(1);
    if part != TimePart::Epoch {
        return call.map::<Int64Type>(|row| {
            Ok(interval_part(part, intervals.at(row)).unwrap_or_default())
        });
    }
    // As in PostgreSQL and DuckDB, a whole year counts 365.25 days here.
    let beyond_360_days = i128::from(NANOSECONDS_PER_DAY) * 21 / 4;
    call.map::<Float64Type>(|row| {
        let interval = intervals.at(row);
        let years = i128::from(interval.months / 12);
        Ok(seconds(nominal_length(interval) + years * beyond_360_days))
    })
}

/// The nanoseconds in an interval, if a month has 30 days.
fn nominal_length(interval: IntervalMonthDayNano) -> i128 {
    let days = i128::from(interval.months) * 30 + i128::from(interval.days);
    days * i128::from(NANOSECONDS_PER_DAY) + i128::from(interval.nanoseconds)
}

/// A length of time is split into whole days and the rest, so that its parts add up to it.
fn part_of_duration(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let part = TimePart::parse(call.constant_text(0))?;
    let durations = TimeValues::of(call, 1)?;
    if part == TimePart::Epoch {
        return call.map::<Float64Type>(|row| Ok(seconds(durations.nanoseconds(row))));
    }
    let each = durations.nanoseconds_each();
    let per_day = NANOSECONDS_PER_DAY / each;
    call.map::<Int64Type>(|row| {
        let ticks = durations.ticks(row);
        let days = i32::try_from(ticks / per_day).map_err(|_| out_of_range())?;
        let interval = IntervalMonthDayNano::new(0, days, ticks % per_day * each);
        Ok(interval_part(part, interval).unwrap_or_default())
    })
}

fn last_day(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let times = TimeValues::of(call, 0)?;
    call.map::<Date32Type>(|row| {
        let day = times.clock(row)?.date();
        let left = u32::from(day.num_days_in_month()) - day.day();
        Ok(Date32Type::from_naive_date(day) + left as i32)
    })
}

fn count_of_time<const UNIT: i128>(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let times = TimeValues::of(call, 0)?;
    call.map::<Int64Type>(|row| nearest_count(times.nanoseconds(row), UNIT))
}

fn count_of_interval<const UNIT: i128>(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let intervals = call.intervals(0);
    call.map::<Int64Type>(|row| nearest_count(nominal_length(intervals.at(row)), UNIT))
}

fn nearest_count(nanoseconds: i128, unit: i128) -> Result<i64> {
    let count = (nanoseconds + nanoseconds.signum() * (unit / 2)) / unit;
    i64::try_from(count).map_err(|_| out_of_range())
}

//! Clock times and instants, in zones whose clocks change.
//!
//! Arrow fails on a clock time that a change skips or repeats. Here, as in PostgreSQL and DuckDB, a
//! skipped time is read with the offset from before the change, so 02:30 is 03:30, and a repeated
//! time is the later of the two.

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, Int64Array, IntervalMonthDayNanoArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNano, TimeUnit};
use chrono::{
    DateTime, Datelike, Days, Months, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta,
    TimeZone,
};
use flumen_base::{Error, Result};
use serde::{Deserialize, Serialize};

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// A column of timestamps or durations, as counts of its unit.
pub(super) struct Ticks {
    pub(super) values: Int64Array,
    per_second: i64,
}

impl Ticks {
    pub(super) fn of(times: &ArrayRef) -> Result<Self> {
        let (DataType::Timestamp(unit, _) | DataType::Duration(unit)) = times.data_type() else {
            return Err(Error::internal("a function of times was given none"));
        };
        Ok(Self {
            values: cast(times, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .clone(),
            per_second: match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1_000,
                TimeUnit::Microsecond => 1_000_000,
                TimeUnit::Nanosecond => NANOSECONDS_PER_SECOND,
            },
        })
    }

    pub(super) fn nanoseconds_each(&self) -> i64 {
        NANOSECONDS_PER_SECOND / self.per_second
    }

    pub(super) fn to_time(&self, ticks: i64) -> Result<NaiveDateTime> {
        let nanoseconds = ticks.rem_euclid(self.per_second) * self.nanoseconds_each();
        let time = DateTime::from_timestamp(ticks.div_euclid(self.per_second), nanoseconds as u32);
        Ok(time.ok_or_else(out_of_range)?.naive_utc())
    }

    fn to_ticks(&self, time: NaiveDateTime) -> Option<i64> {
        let time = time.and_utc();
        let fraction = i64::from(time.timestamp_subsec_nanos()) / self.nanoseconds_each();
        time.timestamp()
            .checked_mul(self.per_second)?
            .checked_add(fraction)
    }
}

fn out_of_range() -> Error {
    Error::data("overflow of a timestamp")
}

pub(super) fn parse_zone(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        Error::data(format!("unknown timezone `{name}`"))
            .with_hint("write it as `Europe/Berlin` or `+01:00`")
    })
}

/// What the clocks of a zone show at an instant, which is given in UTC.
fn clock_at(zone: Tz, instant: NaiveDateTime) -> Option<NaiveDateTime> {
    instant.checked_add_offset(zone.offset_from_utc_datetime(&instant).fix())
}

/// The instant, in UTC, at which the clocks of a zone show this time.
fn instant_at(zone: Tz, clock: NaiveDateTime) -> Option<NaiveDateTime> {
    let offset = match zone.offset_from_local_datetime(&clock).latest() {
        Some(offset) => offset,
        // No zone is a day or more ahead of UTC, so this instant lies before the change.
        None => zone.offset_from_utc_datetime(&clock.checked_sub_signed(TimeDelta::days(1))?),
    };
    clock.checked_sub_offset(offset.fix())
}

/// Instants as clock times, or clock times as instants, whichever `result` is.
pub(super) fn change_zone(
    zones: &StringArray,
    times: &ArrayRef,
    result: &DataType,
) -> Result<ArrayRef> {
    let convert = match result {
        DataType::Timestamp(_, None) => clock_at,
        _ => instant_at,
    };
    let ticks = Ticks::of(times)?;
    let mut last_zone: Option<(&str, Tz)> = None;
    let converted = zones.iter().zip(&ticks.values).map(|row| {
        let (Some(name), Some(time)) = row else {
            return Ok(None);
        };
        let zone = match last_zone {
            Some((last_name, zone)) if last_name == name => zone,
            _ => last_zone.insert((name, parse_zone(name)?)).1,
        };
        let converted = convert(zone, ticks.to_time(time)?).and_then(|time| ticks.to_ticks(time));
        converted.ok_or_else(out_of_range).map(Some)
    });
    Ok(cast(&converted.collect::<Result<Int64Array>>()?, result)?)
}

/// Adds each interval, times `sign`, to an instant. Months and days move the clock of the instant's
/// zone, so noon stays noon. The rest is time that passes.
pub(super) fn add_interval(
    instants: &ArrayRef,
    intervals: &IntervalMonthDayNanoArray,
    sign: i64,
) -> Result<ArrayRef> {
    let DataType::Timestamp(_, Some(zone)) = instants.data_type() else {
        return Err(Error::internal("an instant has no zone"));
    };
    let zone = parse_zone(zone)?;
    let ticks = Ticks::of(instants)?;
    let add = |mut instant: NaiveDateTime, interval: IntervalMonthDayNano| {
        if interval.months != 0 || interval.days != 0 {
            let clock = clock_at(zone, instant)?;
            let months = Months::new(interval.months.unsigned_abs());
            let clock = if i64::from(interval.months) * sign < 0 {
                clock.checked_sub_months(months)?
            } else {
                clock.checked_add_months(months)?
            };
            let days = TimeDelta::try_days(i64::from(interval.days) * sign)?;
            instant = instant_at(zone, clock.checked_add_signed(days)?)?;
        }
        let rest = TimeDelta::nanoseconds(interval.nanoseconds.checked_mul(sign)?);
        ticks.to_ticks(instant.checked_add_signed(rest)?)
    };
    let sums = ticks.values.iter().zip(intervals).map(|row| {
        let (Some(instant), Some(interval)) = row else {
            return Ok(None);
        };
        let sum = add(ticks.to_time(instant)?, interval);
        sum.ok_or_else(out_of_range).map(Some)
    });
    let sums: Int64Array = sums.collect::<Result<_>>()?;
    Ok(cast(&sums, instants.data_type())?)
}

/// A stretch of whole days in the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CalendarUnit {
    /// From midnight.
    Day,
    /// From Monday.
    Week,
    /// From its first day.
    Month,
    /// From the first day of January, April, July or October.
    Quarter,
    /// From the first day of January.
    Year,
}

impl CalendarUnit {
    fn first_day(self, day: NaiveDate) -> Option<NaiveDate> {
        match self {
            Self::Day => Some(day),
            Self::Week => {
                day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into()))
            }
            Self::Month => day.with_day(1),
            Self::Quarter => day.with_day(1)?.with_month0(day.month0() / 3 * 3),
            Self::Year => day.with_ordinal(1),
        }
    }
}

/// The start of the unit in which each timestamp lies, by the clock of its zone if it has one.
pub(super) fn truncate(times: &ArrayRef, unit: CalendarUnit) -> Result<ArrayRef> {
    let zone = match times.data_type() {
        DataType::Timestamp(_, Some(zone)) => Some(parse_zone(zone)?),
        _ => None,
    };
    let ticks = Ticks::of(times)?;
    let midnight =
        |clock: NaiveDateTime| Some(unit.first_day(clock.date())?.and_time(NaiveTime::MIN));
    let start = |time| match zone {
        Some(zone) => {
            // Where midnight is repeated, a day starts at the first.
            let midnight = midnight(clock_at(zone, time)?)?;
            let first = zone.from_local_datetime(&midnight).earliest();
            first.map_or_else(
                || instant_at(zone, midnight),
                |first| Some(first.naive_utc()),
            )
        }
        None => midnight(time),
    };
    let starts: Int64Array = ticks.values.try_unary(|time| {
        let start = start(ticks.to_time(time)?).and_then(|start| ticks.to_ticks(start));
        start.ok_or_else(out_of_range)
    })?;
    Ok(cast(&starts, times.data_type())?)
}

/// Each length of time as whole days and the rest, so that its parts add up to it.
pub(super) fn split_durations(durations: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    let ticks = Ticks::of(durations)?;
    let per_day = ticks.per_second * SECONDS_PER_DAY;
    ticks.values.try_unary(|duration| {
        let days = i32::try_from(duration / per_day).map_err(|_| out_of_range())?;
        let rest = duration % per_day * ticks.nanoseconds_each();
        Ok(IntervalMonthDayNano::new(0, days, rest))
    })
}

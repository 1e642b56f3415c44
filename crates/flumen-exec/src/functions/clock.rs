//! Clock times and instants, in zones whose clocks change.
//!
//! Arrow fails on a clock time that a change skips or repeats. Here, as in PostgreSQL and DuckDB, a
//! skipped time is read with the offset from before the change, so 02:30 is 03:30, and a repeated
//! time is the later of the two.

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, Int64Array, IntervalMonthDayNanoArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNano, TimeUnit};
use chrono::{DateTime, Months, NaiveDateTime, Offset, TimeDelta, TimeZone};
use flumen_base::{Error, Result};

use super::infinite_times::{infinite_time_error, is_infinite_timestamp};

pub(super) const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;
pub(super) const NANOSECONDS_PER_DAY: i64 = 86_400 * NANOSECONDS_PER_SECOND;

/// A column of timestamps, times of day or durations, as counts of its unit.
pub(super) struct Ticks {
    pub(super) values: Int64Array,
    per_second: i64,
}

impl Ticks {
    pub(super) fn of(times: &ArrayRef) -> Result<Self> {
        let (DataType::Timestamp(unit, _) | DataType::Time64(unit) | DataType::Duration(unit)) =
            times.data_type()
        else {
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
        match time {
            Some(time) => Ok(time.naive_utc()),
            None if is_infinite_timestamp(ticks) => Err(infinite_time_error()),
            None => Err(out_of_range()),
        }
    }

    fn to_ticks(&self, time: NaiveDateTime) -> Option<i64> {
        let time = time.and_utc();
        let fraction = i64::from(time.timestamp_subsec_nanos()) / self.nanoseconds_each();
        time.timestamp()
            .checked_mul(self.per_second)?
            .checked_add(fraction)
    }
}

pub(super) fn out_of_range() -> Error {
    Error::data("overflow of a timestamp")
}

/// The time zone of a name such as `Europe/Berlin` or `+01:00`.
pub fn parse_zone(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        Error::data(format!("unknown timezone `{name}`"))
            .with_hint("write it as `Europe/Berlin` or `+01:00`")
    })
}

/// What the clocks of a zone show at an instant, which is given in UTC.
pub(super) fn clock_at(zone: Tz, instant: NaiveDateTime) -> Option<NaiveDateTime> {
    instant.checked_add_offset(zone.offset_from_utc_datetime(&instant).fix())
}

/// The instant, in UTC, at which the clocks of a zone show this time.
pub(super) fn instant_at(zone: Tz, clock: NaiveDateTime) -> Option<NaiveDateTime> {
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

/// Adds an interval, times `sign`, to a time. If that is an instant in `zone`, months and days move
/// the zone's clock, so noon stays noon. The rest is time that passes.
pub(super) fn shift(
    zone: Option<Tz>,
    mut time: NaiveDateTime,
    interval: IntervalMonthDayNano,
    sign: i64,
) -> Option<NaiveDateTime> {
    if interval.months != 0 || interval.days != 0 {
        let clock = zone.map_or(Some(time), |zone| clock_at(zone, time))?;
        let clock = add_months(clock, i64::from(interval.months) * sign)?;
        let clock =
            clock.checked_add_signed(TimeDelta::try_days(i64::from(interval.days) * sign)?)?;
        time = zone.map_or(Some(clock), |zone| instant_at(zone, clock))?;
    }
    time.checked_add_signed(TimeDelta::nanoseconds(
        interval.nanoseconds.checked_mul(sign)?,
    ))
}

/// A day that the new month lacks becomes its last.
pub(super) fn add_months(time: NaiveDateTime, months: i64) -> Option<NaiveDateTime> {
    let count = Months::new(months.unsigned_abs().try_into().ok()?);
    if months < 0 {
        time.checked_sub_months(count)
    } else {
        time.checked_add_months(count)
    }
}

/// Shifts each instant by its interval, times `sign`.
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
    let sums = ticks.values.iter().zip(intervals).map(|row| {
        let (Some(instant), Some(interval)) = row else {
            return Ok(None);
        };
        let sum = shift(Some(zone), ticks.to_time(instant)?, interval, sign);
        let sum = sum.and_then(|sum| ticks.to_ticks(sum));
        sum.ok_or_else(out_of_range).map(Some)
    });
    let sums: Int64Array = sums.collect::<Result<_>>()?;
    Ok(cast(&sums, instants.data_type())?)
}

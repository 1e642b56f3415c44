//! The start of the unit or the stretch of time in which a time lies.

use arrow::array::ArrayRef;
use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Date32Type, Int64Type, IntervalMonthDayNano, TimeUnit};
use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Weekday};
use flumen_base::{Error, Result};

use super::differences::month_number;
use super::units::{TimePart, UnitLength, check_unit};
use super::values::{TimeValues, first_instant, nanoseconds_of, to_ticks};
use crate::functions::clock::{self, NANOSECONDS_PER_DAY, instant_at, out_of_range, parse_zone};
use crate::functions::native::call::{LastParsed, NativeCall};
use crate::functions::native::overload::Takes::{Instant, Interval, Moment, Text, TimeOfDay};
use crate::functions::native::overload::{CLOCK_TIME, CallTypes, Gives, Overload, overload};

const TIMESTAMP: Gives = Gives::Computed(timestamp_type);
const BUCKET: Gives = Gives::Computed(bucket_type);

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("date_trunc", &[Text, Moment], TIMESTAMP, date_trunc).checked_by(check_unit),
    overload(
        "date_trunc",
        &[Text, TimeOfDay],
        Gives::SameAs(1),
        date_trunc,
    )
    .checked_by(check_unit),
    overload(
        "time_bucket",
        &[Interval, Instant, Text],
        BUCKET,
        time_bucket,
    ),
    overload(
        "time_bucket",
        &[Interval, Moment, Moment],
        BUCKET,
        time_bucket,
    )
    .optional(1),
    overload(
        "time_bucket",
        &[Interval, Moment, Interval],
        BUCKET,
        time_bucket,
    ),
    overload(
        "time_bucket",
        &[Interval, TimeOfDay, TimeOfDay],
        BUCKET,
        date_bin,
    )
    .optional(1),
    overload("date_bin", &[Interval, Moment, Moment], TIMESTAMP, date_bin).optional(1),
    overload(
        "date_bin",
        &[Interval, TimeOfDay, TimeOfDay],
        BUCKET,
        date_bin,
    )
    .optional(1),
];

/// The type of the second argument, as a timestamp that is fine enough for any bucket.
fn timestamp_type(call: &CallTypes<'_>) -> Result<DataType> {
    Ok(match &call.types[1] {
        DataType::Timestamp(unit, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone())
        }
        _ => CLOCK_TIME,
    })
}

fn bucket_type(call: &CallTypes<'_>) -> Result<DataType> {
    match &call.types[1] {
        DataType::Timestamp(..) => timestamp_type(call),
        other => Ok(other.clone()),
    }
}

fn date_trunc(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let unit = TimePart::parse(call.constant_text(0))?.length()?;
    let times = TimeValues::of(call, 1)?;
    let result = call.result_type();
    // Where no clock changes, days and shorter units are found by plain division.
    let fixed_length = match unit {
        UnitLength::Days(1) => Some(NANOSECONDS_PER_DAY),
        UnitLength::Nanoseconds(length) => Some(length),
        _ => None,
    };
    if let (Some(length), None) = (fixed_length, times.zone) {
        let each = times.nanoseconds_each();
        let length = (length / each).max(1);
        if call.arguments[1].data_type() == result && matches!(result, DataType::Timestamp(..)) {
            return call.map::<Int64Type>(|row| {
                let ticks = times.ticks(row);
                (ticks.checked_sub(ticks.rem_euclid(length))).ok_or_else(out_of_range)
            });
        }
        return call.map::<Int64Type>(|row| {
            let past = times.ticks(row).rem_euclid(length) * each;
            to_ticks(times.nanoseconds(row) - i128::from(past), result)
        });
    }
    call.map::<Int64Type>(|row| {
        let clock = times.clock(row)?;
        let day = clock.date();
        let first_day = match unit {
            UnitLength::Months(months) => {
                first_of_month(month_number(clock).div_euclid(months) * months)
            }
            UnitLength::IsoYear => {
                NaiveDate::from_isoywd_opt(day.iso_week().year(), 1, Weekday::Mon)
            }
            UnitLength::Days(1) => Some(day),
            UnitLength::Days(_) => {
                day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into()))
            }
            UnitLength::Nanoseconds(length) => {
                let past = nanoseconds_of(clock).rem_euclid(length.into());
                return to_ticks(times.nanoseconds(row) - past, result);
            }
        };
        let midnight = first_day.ok_or_else(out_of_range)?.and_time(NaiveTime::MIN);
        to_ticks(first_instant(times.zone, midnight)?, result)
    })
}

fn first_of_month(month_number: i32) -> Option<NaiveDate> {
    let month = month_number.rem_euclid(12) as u32 + 1;
    NaiveDate::from_ymd_opt(month_number.div_euclid(12), month, 1)
}

const fn midnight(year: i32, month: u32, day: u32) -> NaiveDateTime {
    let day = NaiveDate::from_ymd_opt(year, month, day).expect("the date exists");
    day.and_time(NaiveTime::MIN)
}

/// DuckDB's buckets, which start on a Monday or on the first of a month. The third argument is the
/// zone, an origin, or an offset from the usual one.
fn time_bucket(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let widths = call.intervals(0);
    let times = TimeValues::of(call, 1)?;
    let third = call.arguments.get(2).map(|third| third.data_type());
    let origins = match third {
        Some(DataType::Date32 | DataType::Timestamp(..)) => Some(TimeValues::of(call, 2)?),
        _ => None,
    };
    let mut zones = LastParsed::new();
    collect_starts(call, |row| {
        let width = widths.at(row);
        let zone = match third {
            Some(DataType::Utf8) => Some(*zones.get(call.texts(2).at(row), parse_zone)?),
            _ => times.zone,
        };
        let mut origin = match &origins {
            Some(origins) => origins.clock_in(zone, row)?,
            None => const { midnight(2000, 1, 3) },
        };
        if width.months != 0 {
            let first = first_of_month(month_number(origin)).ok_or_else(out_of_range)?;
            origin = first.and_time(NaiveTime::MIN);
        }
        let offset = match third {
            Some(DataType::Interval(_)) => call.intervals(2).at(row),
            _ => IntervalMonthDayNano::ZERO,
        };
        let buckets = TimeBuckets {
            width,
            origin: add_months(origin, offset.months)?,
            offset: TimeDelta::days(offset.days.into())
                + TimeDelta::nanoseconds(offset.nanoseconds),
            zone,
        };
        buckets.start(&times, row)
    })
}

/// PostgreSQL's buckets, which start at an origin, or else with the year 1970.
fn date_bin(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let widths = call.intervals(0);
    let times = TimeValues::of(call, 1)?;
    let origins = call.has(2).then(|| TimeValues::of(call, 2)).transpose()?;
    collect_starts(call, |row| {
        let origin = match &origins {
            Some(origins) => origins.clock_in(times.zone, row)?,
            None => const { midnight(1970, 1, 1) },
        };
        let buckets = TimeBuckets {
            width: widths.at(row),
            origin,
            offset: TimeDelta::zero(),
            zone: times.zone,
        };
        buckets.start(&times, row)
    })
}

/// Stores each row's start, which is given in nanoseconds since 1970, as the call's type.
fn collect_starts(
    call: &NativeCall<'_>,
    mut start: impl FnMut(usize) -> Result<i128>,
) -> Result<ArrayRef> {
    let day = i128::from(NANOSECONDS_PER_DAY);
    match call.result_type() {
        DataType::Date32 => call.map::<Date32Type>(|row| {
            i32::try_from(start(row)?.div_euclid(day)).map_err(|_| out_of_range())
        }),
        DataType::Time64(_) => call.map::<Int64Type>(|row| Ok(start(row)?.rem_euclid(day) as i64)),
        result => call.map::<Int64Type>(|row| to_ticks(start(row)?, result)),
    }
}

/// Stretches of one width. Months and whole days are those of the zone's clocks, and any other
/// width is time that passes.
struct TimeBuckets {
    width: IntervalMonthDayNano,
    /// A clock time at which a bucket would start, but for the `offset`.
    origin: NaiveDateTime,
    offset: TimeDelta,
    zone: Option<Tz>,
}

impl TimeBuckets {
    /// The start of a row's bucket, in nanoseconds since 1970.
    fn start(&self, times: &TimeValues, row: usize) -> Result<i128> {
        let IntervalMonthDayNano {
            months,
            days,
            nanoseconds,
        } = self.width;
        let length = i128::from(days) * i128::from(NANOSECONDS_PER_DAY) + i128::from(nanoseconds);
        let shift = |time: NaiveDateTime, by| time.checked_add_signed(by).ok_or_else(out_of_range);
        match (months, length) {
            (1.., 0) => {
                let clock = shift(times.clock_in(self.zone, row)?, -self.offset)?;
                let between = month_number(clock) - month_number(self.origin);
                let whole = between.div_euclid(months) * months;
                let mut start = add_months(self.origin, whole)?;
                if start > clock {
                    start = add_months(self.origin, whole - months)?;
                }
                first_instant(self.zone, shift(start, self.offset)?)
            }
            (0, 1..) if nanoseconds == 0 && self.zone.is_some() => {
                let clock = times.clock_in(self.zone, row)?;
                let origin = shift(self.origin, self.offset)?;
                let whole_days = (clock.date() - origin.date()).num_days()
                    - i64::from(clock.time() < origin.time());
                let whole = whole_days - whole_days.rem_euclid(days.into());
                first_instant(self.zone, shift(origin, TimeDelta::days(whole))?)
            }
            (0, 1..) => {
                let mut origin = shift(self.origin, self.offset)?;
                if let Some(zone) = self.zone {
                    origin = instant_at(zone, origin).ok_or_else(out_of_range)?;
                }
                let time = times.nanoseconds(row);
                Ok(time - (time - nanoseconds_of(origin)).rem_euclid(length))
            }
            _ => Err(Error::data(
                "the width of a bucket must be positive, and cannot mix months with days or hours",
            )),
        }
    }
}

fn add_months(time: NaiveDateTime, months: i32) -> Result<NaiveDateTime> {
    clock::add_months(time, months.into()).ok_or_else(out_of_range)
}

//! The time between two dates or timestamps, in units of the calendar.

use arrow::array::ArrayRef;
use arrow::array::timezone::Tz;
use arrow::datatypes::{Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType};
use chrono::{Datelike, Months, NaiveDateTime};
use flumen_base::Result;

use super::units::{TimePart, UnitLength, check_unit};
use super::values::{TimeValues, nanoseconds_of};
use crate::functions::clock::{NANOSECONDS_PER_DAY, out_of_range};
use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::{Moment, Text, TimeOfDay};
use crate::functions::native::overload::{Gives, Overload, overload};

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("date_diff", &[Text, Moment, Moment], Gives::Int, date_diff).checked_by(check_unit),
    overload(
        "date_diff",
        &[Text, TimeOfDay, TimeOfDay],
        Gives::Int,
        date_diff,
    )
    .checked_by(check_unit),
    overload("date_sub", &[Text, Moment, Moment], Gives::Int, date_sub).checked_by(check_unit),
    overload(
        "date_sub",
        &[Text, TimeOfDay, TimeOfDay],
        Gives::Int,
        date_sub,
    )
    .checked_by(check_unit),
    overload("age", &[Moment, Moment], Gives::Interval, age),
];

/// Two arguments that are times. If one is an instant, a clock time beside it is in its zone.
struct TimeSpans {
    starts: TimeValues,
    ends: TimeValues,
    zone: Option<Tz>,
}

impl TimeSpans {
    fn of(call: &NativeCall<'_>, start: usize, end: usize) -> Result<Self> {
        let starts = TimeValues::of(call, start)?;
        let ends = TimeValues::of(call, end)?;
        let zone = starts.zone.or(ends.zone);
        Ok(Self { starts, ends, zone })
    }

    fn clocks(&self, row: usize) -> Result<(NaiveDateTime, NaiveDateTime)> {
        let start = self.starts.clock_in(self.zone, row)?;
        Ok((start, self.ends.clock_in(self.zone, row)?))
    }
}

/// The number of boundaries of the unit that lie between two times. Weeks are seven such days.
fn date_diff(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let unit = TimePart::parse(call.constant_text(0))?.length()?;
    let spans = TimeSpans::of(call, 1, 2)?;
    call.map::<Int64Type>(|row| {
        let (start, end) = spans.clocks(row)?;
        Ok(match unit {
            UnitLength::Months(months) => {
                let number = |time| month_number(time).div_euclid(months);
                (number(end) - number(start)).into()
            }
            UnitLength::IsoYear => (end.iso_week().year() - start.iso_week().year()).into(),
            UnitLength::Days(days) => (end.date() - start.date()).num_days() / days,
            UnitLength::Nanoseconds(length) => {
                // The boundaries are those of the clocks, which may be half an hour off UTC's.
                let length = i128::from(length);
                let boundary = |times: &TimeValues, clock| -> Result<i128> {
                    let past = nanoseconds_of(clock).rem_euclid(length);
                    Ok(times.instant_in(spans.zone, row)? - past)
                };
                let between = boundary(&spans.ends, end)? - boundary(&spans.starts, start)?;
                i64::try_from(between / length).map_err(|_| out_of_range())?
            }
        })
    })
}

/// The number of whole units from one time to another.
fn date_sub(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let unit = TimePart::parse(call.constant_text(0))?.length()?;
    let spans = TimeSpans::of(call, 1, 2)?;
    call.map::<Int64Type>(|row| {
        let (start, end) = spans.clocks(row)?;
        Ok(match unit {
            UnitLength::Months(months) => (whole_months(start, end)? / months).into(),
            UnitLength::IsoYear => (whole_months(start, end)? / 12).into(),
            UnitLength::Days(days) => (end - start).num_days() / days,
            UnitLength::Nanoseconds(length) => {
                let between = spans.ends.instant_in(spans.zone, row)?
                    - spans.starts.instant_in(spans.zone, row)?;
                i64::try_from(between / i128::from(length)).map_err(|_| out_of_range())?
            }
        })
    })
}

pub(super) fn month_number(time: NaiveDateTime) -> i32 {
    time.year() * 12 + time.month0() as i32
}

/// From the 31st, a month is complete on the last day of a shorter one.
fn whole_months(start: NaiveDateTime, end: NaiveDateTime) -> Result<i32> {
    if end < start {
        return Ok(-whole_months(end, start)?);
    }
    let months = month_number(end) - month_number(start);
    let reached = start.checked_add_months(Months::new(months as u32));
    Ok(months - i32::from(reached.ok_or_else(out_of_range)? > end))
}

/// Subtracts part from part. A month that is borrowed has the days of the earlier time's month.
fn age(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let spans = TimeSpans::of(call, 1, 0)?;
    call.map::<IntervalMonthDayNanoType>(|row| {
        let (start, end) = spans.clocks(row)?;
        let earlier = start.min(end);
        let later = start.max(end);
        let mut months = month_number(later) - month_number(earlier);
        let mut days = later.day() as i32 - earlier.day() as i32;
        let time = later.time() - earlier.time();
        let mut nanoseconds = time.num_nanoseconds().ok_or_else(out_of_range)?;
        if nanoseconds < 0 {
            nanoseconds += NANOSECONDS_PER_DAY;
            days -= 1;
        }
        if days < 0 {
            days += i32::from(earlier.num_days_in_month());
            months -= 1;
        }
        let age = IntervalMonthDayNano::new(months, days, nanoseconds);
        Ok(if end < start { age.wrapping_neg() } else { age })
    })
}

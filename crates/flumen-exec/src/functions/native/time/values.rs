//! An argument that is a date, a timestamp or a time of day.

use arrow::array::timezone::Tz;
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{NaiveDateTime, TimeZone};
use flumen_base::Result;

use crate::functions::clock::{Ticks, clock_at, instant_at, out_of_range, parse_zone};
use crate::functions::infinite_times::{infinite_time_error, infinite_times};
use crate::functions::native::call::{ArgumentValues, NativeCall};

/// A date is its midnight, and a time of day lies on the first day of 1970.
pub(super) struct TimeValues {
    ticks: ArgumentValues<Ticks>,
    /// The zone of instants, unless it is UTC, whose clocks need no conversion.
    pub(super) zone: Option<Tz>,
    is_instant: bool,
}

impl TimeValues {
    /// Fails if the argument is infinite in a row that has a result to compute.
    pub(super) fn of(call: &NativeCall<'_>, position: usize) -> Result<Self> {
        let mut times = call.arguments[position].clone();
        let infinite = call.values(position, infinite_times(&times)?);
        let is_bad = |row: usize| call.is_valid(row) && infinite.array.value(infinite.index(row));
        if infinite.array.count_set_bits() > 0 && (0..call.rows).any(is_bad) {
            return Err(infinite_time_error());
        }
        if *times.data_type() == DataType::Date32 {
            times = cast(&times, &DataType::Timestamp(TimeUnit::Second, None))?;
        }
        let zone = match times.data_type() {
            DataType::Timestamp(_, Some(zone)) if &**zone != "UTC" => Some(parse_zone(zone)?),
            _ => None,
        };
        Ok(Self {
            ticks: call.values(position, Ticks::of(&times)?),
            zone,
            is_instant: matches!(times.data_type(), DataType::Timestamp(_, Some(_))),
        })
    }

    /// The count of units that a row stores, since 1970.
    pub(super) fn ticks(&self, row: usize) -> i64 {
        self.ticks.array.values.value(self.ticks.index(row))
    }

    pub(super) fn nanoseconds_each(&self) -> i64 {
        self.ticks.array.nanoseconds_each()
    }

    pub(super) fn nanoseconds(&self, row: usize) -> i128 {
        i128::from(self.ticks(row)) * i128::from(self.nanoseconds_each())
    }

    /// A row's time as the clocks of its own zone show it.
    pub(super) fn clock(&self, row: usize) -> Result<NaiveDateTime> {
        self.clock_in(self.zone, row)
    }

    /// A row's instant as the clocks of `zone` show it, or its clock time as it is.
    pub(super) fn clock_in(&self, zone: Option<Tz>, row: usize) -> Result<NaiveDateTime> {
        let time = self.ticks.array.to_time(self.ticks(row))?;
        match zone {
            Some(zone) if self.is_instant => clock_at(zone, time).ok_or_else(out_of_range),
            _ => Ok(time),
        }
    }

    /// A row's instant as UTC's clocks show it. A clock time is taken to be in `zone`.
    pub(super) fn utc_time(&self, zone: Option<Tz>, row: usize) -> Result<NaiveDateTime> {
        let time = self.ticks.array.to_time(self.ticks(row))?;
        match zone {
            Some(zone) if !self.is_instant => instant_at(zone, time).ok_or_else(out_of_range),
            _ => Ok(time),
        }
    }

    /// The [`utc_time`](Self::utc_time) in nanoseconds since 1970.
    pub(super) fn instant_in(&self, zone: Option<Tz>, row: usize) -> Result<i128> {
        self.utc_time(zone, row).map(nanoseconds_of)
    }
}

pub(super) fn nanoseconds_of(time: NaiveDateTime) -> i128 {
    let time = time.and_utc();
    i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos())
}

/// The first instant at which the clocks of `zone` show a time or have passed it, in nanoseconds.
pub(super) fn first_instant(zone: Option<Tz>, clock: NaiveDateTime) -> Result<i128> {
    let instant = match zone {
        None => clock,
        Some(zone) => match zone.from_local_datetime(&clock).earliest() {
            Some(first) => first.naive_utc(),
            None => instant_at(zone, clock).ok_or_else(out_of_range)?,
        },
    };
    Ok(nanoseconds_of(instant))
}

/// Nanoseconds since 1970 as the count that a value of the type `result` stores.
pub(super) fn to_ticks(nanoseconds: i128, result: &DataType) -> Result<i64> {
    let each = match result {
        DataType::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
        _ => 1,
    };
    // Dividing 64 bits is several times as fast, and they hold the years 1678 to 2261.
    match i64::try_from(nanoseconds) {
        Ok(nanoseconds) => Ok(nanoseconds.div_euclid(each)),
        Err(_) => i64::try_from(nanoseconds.div_euclid(each.into())).map_err(|_| out_of_range()),
    }
}

//! Lists of ints, dates or timestamps that go up or down by a step.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::functions_nested::range::{gen_series_udf, range_udf};
use flumen_base::{Error, Result};

use super::values::{TimeValues, nanoseconds_of, to_ticks};
use crate::functions::clock::{NANOSECONDS_PER_DAY, out_of_range, shift};
use crate::functions::list_array::list_array;
use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::{Int, Interval, Moment};
use crate::functions::native::overload::{CallTypes, Gives, Overload, overload};
use crate::types::common;

/// The most times in the lists of one batch.
const MAX_TIMES: usize = 100_000_000;
const TIMES: Gives = Gives::Computed(series_type);

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("generate_series", &[Int, Int, Int], Gives::Ints, |call| {
        call.delegate(&gen_series_udf(), call.result_type().clone())
    })
    .optional(2),
    overload(
        "generate_series",
        &[Moment, Moment, Interval],
        TIMES,
        series::<true>,
    ),
    overload("range", &[Int, Int, Int], Gives::Ints, |call| {
        call.delegate(&range_udf(), call.result_type().clone())
    })
    .optional(2),
    overload("range", &[Moment, Moment, Interval], TIMES, series::<false>),
];

/// Dates, if the series starts with one and ends with no timestamp. The binder has made a timestamp
/// of a start whose step may have a part of a day.
fn series_type(call: &CallTypes<'_>) -> Result<DataType> {
    let both = match common(&call.types[0], &call.types[1]) {
        Some(DataType::Timestamp(unit, zone)) => {
            DataType::Timestamp(unit.max(TimeUnit::Microsecond), zone)
        }
        _ => DataType::Date32,
    };
    Ok(DataType::new_list(both, true))
}

/// Each time is the one before it plus the step, so after the 29th of February come other 29ths.
fn series<const INCLUDES_END: bool>(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let DataType::List(item) = call.result_type() else {
        return Err(Error::internal("a series is no list"));
    };
    let starts = TimeValues::of(call, 0)?;
    let ends = TimeValues::of(call, 1)?;
    let steps = call.intervals(2);
    let zone = starts.zone.or(ends.zone);
    let mut ticks = Vec::new();
    let mut lengths = vec![0; call.rows];
    for row in (0..call.rows).filter(|&row| call.is_valid(row)) {
        let step = steps.at(row);
        let parts = [step.months.into(), step.days.into(), step.nanoseconds];
        let direction: i128 = match (
            parts.iter().any(|&part| part > 0),
            parts.iter().any(|&part| part < 0),
        ) {
            (true, false) => 1,
            (false, true) => -1,
            _ => {
                return Err(Error::data(
                    "the step of a series must go either up or down",
                ));
            }
        };
        let end = ends.instant_in(zone, row)?;
        let mut time = starts.utc_time(zone, row)?;
        while (end - nanoseconds_of(time)) * direction >= i128::from(!INCLUDES_END) {
            if ticks.len() == MAX_TIMES {
                return Err(Error::data(format!(
                    "a series cannot have over {MAX_TIMES} times"
                )));
            }
            ticks.push(match item.data_type() {
                DataType::Date32 => (nanoseconds_of(time) / i128::from(NANOSECONDS_PER_DAY)) as i64,
                timestamp => to_ticks(nanoseconds_of(time), timestamp)?,
            });
            lengths[row] += 1;
            time = shift(zone, time, step, 1).ok_or_else(out_of_range)?;
        }
    }
    let ticks: ArrayRef = Arc::new(Int64Array::from(ticks));
    list_array(cast(&ticks, item.data_type())?, lengths, call.nulls.clone())
}

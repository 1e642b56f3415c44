//! Finds infinite dates and timestamps. They are stored as the largest int or its negative, which
//! would be computed with like any other.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use flumen_base::{Error, Result};
use flumen_schemes::{INFINITE_DATE, INFINITE_TIMESTAMP};

/// Which of the values are infinite dates or timestamps. A null is not.
pub(super) fn infinite_times(times: &ArrayRef) -> Result<BooleanBuffer> {
    let infinite = match times.data_type() {
        DataType::Date32 => {
            let days = times.as_primitive::<Date32Type>().values();
            BooleanBuffer::collect_bool(days.len(), |row| days[row].wrapping_abs() == INFINITE_DATE)
        }
        // In nanoseconds, the largest int is a real time.
        DataType::Timestamp(unit, _) if *unit != TimeUnit::Nanosecond => {
            let ticks = cast(times, &DataType::Int64)?;
            let ticks = ticks.as_primitive::<Int64Type>().values();
            BooleanBuffer::collect_bool(ticks.len(), |row| is_infinite_timestamp(ticks[row]))
        }
        _ => return Ok(BooleanBuffer::new_unset(times.len())),
    };
    Ok(match times.nulls() {
        Some(nulls) => &infinite & nulls.inner(),
        None => infinite,
    })
}

/// Whether a count of any unit but nanoseconds stands for `infinity` or `-infinity`.
pub(super) fn is_infinite_timestamp(ticks: i64) -> bool {
    ticks.wrapping_abs() == INFINITE_TIMESTAMP
}

/// Fails if any of the values is an infinite date or timestamp.
pub(super) fn check_finite(times: &ArrayRef) -> Result<()> {
    match infinite_times(times)?.count_set_bits() {
        0 => Ok(()),
        _ => Err(infinite_time_error()),
    }
}

pub(crate) fn infinite_time_error() -> Error {
    Error::data("an infinite date or timestamp cannot be computed with")
        .with_hint("read it as null, with `nulls: [infinity, -infinity]`")
}

//! Tells finite dates and timestamps from `infinity` and `-infinity`.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::nullif;
use flumen_base::Result;

use crate::functions::infinite_times::{check_finite, infinite_times};
use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::Moment;
use crate::functions::native::overload::{Gives, Overload, overload};

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("isfinite", &[Moment], Gives::Bool, |call| {
        let infinite = infinite_times(&call.arguments[0])?;
        call.map_bools(|row| Ok(!infinite.value(row)))
    }),
    overload("isinf", &[Moment], Gives::Bool, |call| {
        let infinite = infinite_times(&call.arguments[0])?;
        call.map_bools(|row| Ok(infinite.value(row)))
    }),
    // Only the binder calls these functions.
    overload(
        "null_if_infinite",
        &[Moment],
        Gives::SameAs(0),
        null_if_infinite,
    ),
    overload("finite_time", &[Moment], Gives::SameAs(0), finite_time),
];

/// Returns its argument, unless a value is infinite.
fn finite_time(call: &NativeCall<'_>) -> Result<ArrayRef> {
    check_finite(&call.arguments[0])?;
    Ok(Arc::clone(&call.arguments[0]))
}

fn null_if_infinite(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let times = &call.arguments[0];
    let infinite = BooleanArray::new(infinite_times(times)?, None);
    Ok(nullif(times, &infinite)?)
}

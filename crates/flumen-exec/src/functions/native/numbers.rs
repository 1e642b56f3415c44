//! Functions of numbers and their bits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use flumen_base::{Error, Result};

use super::call::NativeCall;
use super::overload::Takes::{Float, Int, Number};
use super::overload::{CallTypes, Gives, Overload, overload};
use crate::functions::exact_sum::exact_mean;
use crate::functions::overflow::{division_by_zero, fits_decimal, overflow};
use crate::functions::scalar::{Rounding, at_one_scale, round_float};
use crate::types::MAX_DIGITS;

/// Within this share of a bucket from its boundary, `width_bucket` computes in decimal.
const BOUNDARY_MARGIN: f64 = 1e-3;

pub(super) const OVERLOADS: &[Overload] = &[
    overload("div", &[Int, Int], Gives::Int, divide_ints),
    overload("div", &[Float, Float], Gives::Float, divide_floats),
    overload("mean_of", &[Number, Int], Gives::Float, mean_of),
    overload("shift_left", &[Int, Int], Gives::Int, shift_left),
    overload("shift_right", &[Int, Int], Gives::Int, shift_right),
    overload("xor", &[Int, Int], Gives::Int, |call| {
        map_ints(call, |a, b| Ok(a ^ b))
    }),
    overload("bit_count", &[Int], Gives::Int, bit_count),
    overload("gamma", &[Float], Gives::Float, |call| {
        map_floats(call, libm::tgamma)
    }),
    overload("lgamma", &[Float], Gives::Float, |call| {
        map_floats(call, libm::lgamma)
    }),
    overload("signbit", &[Float], Gives::Bool, |call| {
        test_floats(call, f64::is_sign_negative)
    }),
    overload("isfinite", &[Float], Gives::Bool, |call| {
        test_floats(call, f64::is_finite)
    }),
    overload("isinf", &[Float], Gives::Bool, |call| {
        test_floats(call, f64::is_infinite)
    }),
    overload(
        "width_bucket",
        &[Float, Float, Float, Int],
        Gives::Int,
        width_bucket,
    ),
    overload(
        "round_even",
        &[Number, Int],
        Gives::Computed(rounded_type),
        round_even,
    )
    .optional(1),
];

/// The average of values, from their sum and their count. Only the planner calls it.
fn mean_of(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let sums = &call.arguments[0];
    let counts = call.ints(1);
    match sums.data_type() {
        DataType::Int64 => {
            let sums = call.ints(0);
            call.map::<Float64Type>(|row| Ok(exact_mean(sums.at(row).into(), counts.at(row), 0)))
        }
        DataType::Decimal128(_, scale) => {
            let sums = call.values(0, sums.as_primitive::<Decimal128Type>());
            call.map::<Float64Type>(|row| Ok(exact_mean(sums.at(row), counts.at(row), *scale)))
        }
        _ => {
            let sums = call.floats(0);
            call.map::<Float64Type>(|row| Ok(sums.at(row) / counts.at(row) as f64))
        }
    }
}

fn map_ints(call: &NativeCall<'_>, compute: impl Fn(i64, i64) -> Result<i64>) -> Result<ArrayRef> {
    let left = call.ints(0);
    let right = call.ints(1);
    call.map::<Int64Type>(|row| compute(left.at(row), right.at(row)))
}

fn map_floats(call: &NativeCall<'_>, compute: fn(f64) -> f64) -> Result<ArrayRef> {
    let numbers = call.floats(0);
    call.map::<Float64Type>(|row| Ok(compute(numbers.at(row))))
}

fn divide_ints(call: &NativeCall<'_>) -> Result<ArrayRef> {
    map_ints(call, |a, b| match b {
        0 => Err(division_by_zero()),
        _ => a.checked_div(b).ok_or_else(|| overflow(&DataType::Int64)),
    })
}

fn divide_floats(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let left = call.floats(0);
    let right = call.floats(1);
    call.map::<Float64Type>(|row| match (left.at(row), right.at(row)) {
        (_, 0.0) => Err(division_by_zero()),
        (a, b) if a.is_finite() && (a / b).is_infinite() => Err(overflow(&DataType::Float64)),
        (a, b) => Ok(a / b),
    })
}

/// A count of bits, of which any above 64 has the same effect.
fn shift_count(count: i64) -> Result<i64> {
    if count < 0 {
        return Err(Error::data("bits cannot be shifted by a negative count"));
    }
    Ok(count.min(64))
}

fn shift_left(call: &NativeCall<'_>) -> Result<ArrayRef> {
    map_ints(call, |bits, count| {
        i64::try_from(i128::from(bits) << shift_count(count)?)
            .map_err(|_| overflow(&DataType::Int64))
    })
}

fn shift_right(call: &NativeCall<'_>) -> Result<ArrayRef> {
    map_ints(call, |bits, count| {
        Ok((i128::from(bits) >> shift_count(count)?) as i64)
    })
}

fn bit_count(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let numbers = call.ints(0);
    call.map::<Int64Type>(|row| Ok(numbers.at(row).count_ones().into()))
}

fn test_floats(call: &NativeCall<'_>, test: fn(f64) -> bool) -> Result<ArrayRef> {
    let numbers = call.floats(0);
    call.map_bools(|row| Ok(test(numbers.at(row))))
}

fn width_bucket(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let numbers = [call.floats(0), call.floats(1), call.floats(2)];
    let counts = call.ints(3);
    call.map::<Int64Type>(|row| {
        let [number, low, high] = numbers.map(|values| values.at(row));
        let count = counts.at(row);
        let below = (number - low) * count as f64 / (high - low);
        if count < 1 || low == high || below.is_nan() {
            return Err(Error::data(
                "`width_bucket` needs a number, two different bounds and a positive count",
            ));
        }
        // Near a boundary, binary rounding could choose the wrong side: 0.29 * 100 is below 29.
        let mut whole = below.floor() as i64;
        if (below - below.round()).abs() < BOUNDARY_MARGIN {
            whole = exact_buckets_below([number, low, high], count).unwrap_or(whole);
        }
        Ok(whole.clamp(-1, count).saturating_add(1))
    })
}

/// How many whole buckets lie below a number, computed from the shortest decimal forms of the
/// number and the two bounds.
fn exact_buckets_below(floats: [f64; 3], count: i64) -> Option<i64> {
    let [number, low, high] = at_one_scale(floats)?;
    let width = high.checked_sub(low)?;
    let distance = number.checked_sub(low)?.checked_mul(width.signum())?;
    let scaled = distance.checked_mul(i128::from(count))?;
    i64::try_from(scaled.checked_div_euclid(width.checked_abs()?)?).ok()
}

/// A decimal keeps only the digits that are asked for, if their number is a constant.
fn rounded_type(call: &CallTypes<'_>) -> Result<DataType> {
    let DataType::Decimal128(_, scale) = call.types[0] else {
        return Ok(call.types[0].clone());
    };
    let scale = match call.constants.get(1) {
        None => scale.min(0),
        Some(Some(ScalarValue::Int64(Some(wanted)))) => i64::from(scale).min(*wanted.max(&0)) as i8,
        Some(_) => scale,
    };
    Ok(DataType::Decimal128(MAX_DIGITS, scale))
}

fn round_even(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let scales = call.has(1).then(|| call.ints(1));
    let wanted = |row| scales.map_or(0, |scales| scales.at(row));
    let result = call.result_type();
    match (call.arguments[0].data_type(), result) {
        (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => {
            let decimals = call.values(0, call.arguments[0].as_primitive::<Decimal128Type>());
            let dropped = 10i128.pow((from - to) as u32);
            let rounded = call.map::<Decimal128Type>(|row| {
                let cut = i64::from(*from).saturating_sub(wanted(row));
                let rounded = round_digits(decimals.at(row), cut).map(|digits| digits / dropped);
                rounded.filter(fits_decimal).ok_or_else(|| overflow(result))
            })?;
            let rounded = rounded.as_primitive::<Decimal128Type>().clone();
            Ok(Arc::new(rounded.with_data_type(result.clone())))
        }
        (DataType::Int64, _) => {
            let ints = call.ints(0);
            call.map::<Int64Type>(|row| {
                let rounded = round_digits(ints.at(row).into(), wanted(row).saturating_neg());
                rounded
                    .and_then(|int| int.try_into().ok())
                    .ok_or_else(|| overflow(result))
            })
        }
        _ => {
            let floats = call.floats(0);
            call.map::<Float64Type>(|row| {
                Ok(round_float(
                    floats.at(row),
                    wanted(row),
                    Rounding::HalfToEven,
                ))
            })
        }
    }
}

/// Makes zeros of the last `cut` digits.
fn round_digits(digits: i128, cut: i64) -> Option<i128> {
    let unit = 10i128.saturating_pow(cut.clamp(0, u8::MAX.into()) as u32);
    Rounding::HalfToEven.divide(digits, unit).checked_mul(unit)
}

//! Key codes: one number for each row, which stands for its keys.
//!
//! Rows with equal keys have equal codes. The converse need not hold, since a collision only makes
//! a run redo another key too. So a key of a type that is not handled here is simply left out.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use flumen_base::Result;
use twox_hash::XxHash3_64;

/// A hashed code has this many bits. That is short to store, and among a billion keys of which a
/// million have changed, a thousand more are redone.
const HASH_BITS: u32 = 40;
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The code of each of the `rows` that have these `keys`.
///
/// A single integer, date or time is its own code, and a date among several keys gives the code's
/// high bits. Keys that arrive together then have codes in a narrow range, by which chunks are
/// skipped.
pub fn key_codes(keys: &[ArrayRef], rows: usize) -> Result<Vec<i64>> {
    if let [key] = keys
        && let Some(values) = whole_numbers(key)?
    {
        return Ok(values);
    }
    let mut hashes = vec![0_u64; rows];
    for key in keys {
        for (hash, value) in hashes.iter_mut().zip(numbers_for(key)?) {
            let product = u128::from(*hash ^ value as u64) * u128::from(HASH_MULTIPLIER);
            *hash = product as u64 ^ (product >> u64::BITS) as u64;
        }
    }
    let mut codes: Vec<i64> = hashes
        .into_iter()
        .map(|hash| (hash >> (u64::BITS - HASH_BITS)) as i64)
        .collect();
    if let Some(date) = keys.iter().find(|key| *key.data_type() == DataType::Date32) {
        for (code, day) in codes.iter_mut().zip(numbers_for(date)?) {
            *code |= day << HASH_BITS;
        }
    }
    Ok(codes)
}

/// The values of a key that is stored as an integer, with zero for null.
fn whole_numbers(key: &ArrayRef) -> Result<Option<Vec<i64>>> {
    let values = match key.data_type() {
        DataType::Decimal128(..) => {
            let decimals = key.as_primitive::<Decimal128Type>().values();
            decimals.iter().map(|&value| value as i64).collect()
        }
        DataType::Boolean
        | DataType::Date32
        | DataType::Timestamp(..)
        | DataType::Time64(_)
        | DataType::Duration(_) => as_int64(key)?,
        other if other.is_integer() => as_int64(key)?,
        _ => return Ok(None),
    };
    Ok(Some(with_zero_for_null(values, key)))
}

fn as_int64(key: &ArrayRef) -> Result<Vec<i64>> {
    let values = cast(key, &DataType::Int64)?;
    let numbers = values.as_primitive::<Int64Type>().values().to_vec();
    Ok(with_zero_for_null(numbers, &values))
}

/// A number for each value of any key, or none at all if the key is left out.
fn numbers_for(key: &ArrayRef) -> Result<Vec<i64>> {
    let numbers = match key.data_type() {
        DataType::Utf8 => {
            let texts = key.as_string::<i32>();
            let hash = |row| XxHash3_64::oneshot(texts.value(row).as_bytes()) as i64;
            (0..texts.len()).map(hash).collect()
        }
        DataType::LargeUtf8 | DataType::Utf8View => {
            return numbers_for(&cast(key, &DataType::Utf8)?);
        }
        DataType::Float64 => {
            // The two zeros are equal, and so are all NaNs.
            let bits = |value: &f64| {
                if *value == 0.0 || value.is_nan() {
                    0
                } else {
                    value.to_bits() as i64
                }
            };
            let floats = key.as_primitive::<Float64Type>().values();
            floats.iter().map(bits).collect()
        }
        _ => return Ok(whole_numbers(key)?.unwrap_or_default()),
    };
    Ok(with_zero_for_null(numbers, key))
}

/// The slot of a null may hold anything.
fn with_zero_for_null(mut values: Vec<i64>, key: &ArrayRef) -> Vec<i64> {
    if let Some(nulls) = key.nulls() {
        for (value, is_valid) in values.iter_mut().zip(nulls) {
            if !is_valid {
                *value = 0;
            }
        }
    }
    values
}

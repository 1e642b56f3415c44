//! The limits of numbers, which arithmetic and sums share.

use arrow::datatypes::DataType;
use flumen_base::Error;

use crate::types::MAX_DIGITS;

/// Whether a decimal's stored value has few enough digits. An `i128` can hold slightly more.
pub(super) fn fits_decimal(decimal: &i128) -> bool {
    decimal.unsigned_abs() < 10u128.pow(MAX_DIGITS as u32)
}

/// The error for a value that is too large for the type `result`.
pub(super) fn overflow(result: &DataType) -> Error {
    match result {
        DataType::Int64 => Error::data("overflow of a 64-bit int")
            .with_hint("`cast` the field to decimal or float"),
        DataType::Decimal128(..) => {
            Error::data("overflow of a decimal's 38 digits").with_hint("`cast` the field to float")
        }
        _ => Error::data("overflow of a float"),
    }
}

pub(super) fn division_by_zero() -> Error {
    Error::data("division by zero").with_hint("`nullif(divisor, 0)` gives null instead")
}

//! Tells the casts that change only how a value is stored.

use arrow::datatypes::DataType;

/// Whether a cast keeps different values different, and in their order.
pub fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Date32, DataType::Timestamp(_, None)) => true,
        (DataType::Timestamp(from_unit, from_zone), DataType::Timestamp(to_unit, to_zone)) => {
            from_unit <= to_unit && from_zone.is_some() == to_zone.is_some()
        }
        _ if from.is_string() => to.is_string(),
        _ if from.is_integer() && to.is_integer() => {
            let keeps_sign = to.is_signed_integer() || from.is_unsigned_integer();
            keeps_sign && from.primitive_width() < to.primitive_width()
        }
        (_, &DataType::Decimal128(precision, scale)) => {
            let (from_precision, from_scale) = match *from {
                DataType::Decimal128(precision, scale) => (precision, scale),
                DataType::UInt64 => (20, 0),
                _ if from.is_integer() => (19, 0),
                _ => return false,
            };
            let whole_digits = |precision, scale| i16::from(precision) - i16::from(scale);
            from_scale <= scale
                && whole_digits(from_precision, from_scale) <= whole_digits(precision, scale)
        }
        _ => false,
    }
}

//! The few Arrow types that rows have between steps, how two of them meet, and how a value is
//! shown.

use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use flumen_base::Result;
use flumen_graph::Secret;
use flumen_schemes::to_text;

/// The most digits that a decimal has.
pub const MAX_DIGITS: u8 = DECIMAL128_MAX_PRECISION;
/// From here on, a float cannot hold every whole number.
pub const MAX_EXACT_FLOAT: u64 = 1 << f64::MANTISSA_DIGITS;
/// The digits of the largest 64-bit int.
const INT_DIGITS: u8 = 19;
const MAX_SHOWN_CHARS: usize = 80;

/// The one type that stands for all encodings and widths of the same values.
pub fn canonical(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => canonical(values),
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let item = Field::clone(item).with_data_type(canonical(item.data_type()));
            DataType::List(Arc::new(item))
        }
        text if text.is_string() => DataType::Utf8,
        int if int.is_integer() => DataType::Int64,
        float if float.is_floating() => DataType::Float64,
        other => other.clone(),
    }
}

/// The precision and the scale of an int or a decimal, or `None` for any other type.
pub fn digits(data_type: &DataType) -> Option<(u8, i8)> {
    match canonical(data_type) {
        DataType::Int64 => Some((INT_DIGITS, 0)),
        DataType::Decimal128(precision, scale) => Some((precision, scale)),
        _ => None,
    }
}

/// The type that holds the values of both types, or `None` if only text would.
pub fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Date32, Float64, Null, Timestamp};
    Some(match (canonical(a), canonical(b)) {
        (a, b) if a == b => a,
        (Null, only) | (only, Null) => only,
        (Float64, other) | (other, Float64) if other.is_numeric() => Float64,
        (Date32, timestamp @ Timestamp(..)) | (timestamp @ Timestamp(..), Date32) => timestamp,
        (Timestamp(a_unit, a_zone), Timestamp(b_unit, b_zone)) => {
            Timestamp(a_unit.max(b_unit), a_zone.or(b_zone))
        }
        (a, b) if a.is_nested() && b.is_nested() => {
            comparison_coercion(&widen_beside_floats(&a, &b), &widen_beside_floats(&b, &a))?
        }
        (a, b) => common_decimal(&a, &b)?,
    })
}

/// The type `own`, with a float for each decimal at whose place `other` has a float, at any depth.
/// DataFusion would make decimals of both, and cut the floats to 15 places.
pub fn widen_beside_floats(own: &DataType, other: &DataType) -> DataType {
    let widen = |own: &FieldRef, other: &FieldRef| -> FieldRef {
        let data_type = widen_beside_floats(own.data_type(), other.data_type());
        Arc::new(Field::clone(own).with_data_type(data_type))
    };
    match (own, other) {
        (DataType::List(item), DataType::List(other)) => DataType::List(widen(item, other)),
        (DataType::Map(entry, is_sorted), DataType::Map(other, _)) => {
            DataType::Map(widen(entry, other), *is_sorted)
        }
        (DataType::Struct(members), DataType::Struct(others)) => {
            let members = members
                .iter()
                .map(|member| match others.find(member.name()) {
                    Some((_, other)) => widen(member, other),
                    None => Arc::clone(member),
                });
            DataType::Struct(members.collect())
        }
        (DataType::Decimal128(..), _) if other.is_floating() => DataType::Float64,
        _ => own.clone(),
    }
}

fn common_decimal(a: &DataType, b: &DataType) -> Option<DataType> {
    let (a_precision, a_scale) = digits(a)?;
    let (b_precision, b_scale) = digits(b)?;
    let whole_digits = (a_precision as i8 - a_scale).max(b_precision as i8 - b_scale);
    let scale = a_scale.max(b_scale);
    let precision = ((whole_digits + scale) as u8).min(MAX_DIGITS);
    Some(DataType::Decimal128(precision, scale))
}

/// One value as text. A null is `null`.
pub fn value_text(values: &dyn Array, row: usize) -> Result<String> {
    let options = FormatOptions::new().with_null("null");
    let formatter = ArrayFormatter::try_new(values, &options)?;
    match formatter.value(row).try_to_string() {
        Ok(text) => Ok(text),
        // Arrow cannot print a time beyond its calendar, such as `infinity`.
        Err(_) => Ok(to_text(&values.slice(row, 1))?.value(0).to_owned()),
    }
}

/// One value for an error message: cut short, and in quotes if it is text.
pub fn value_for_message(values: &dyn Array, row: usize) -> Result<String> {
    let mut shown = text_for_message(&value_text(values, row)?);
    if values.data_type().is_string() && values.is_valid(row) {
        shown = format!("{shown:?}");
    }
    Ok(shown)
}

/// A text for an error message, cut short. Secrets are redacted first, because a secret that has
/// been cut or escaped is no longer recognised.
pub(crate) fn text_for_message(text: &str) -> String {
    let mut text = Secret::redact(text);
    if let Some((end, _)) = text.char_indices().nth(MAX_SHOWN_CHARS) {
        text.truncate(end);
        text.push('…');
    }
    text
}

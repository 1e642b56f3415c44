//! The few Arrow types that rows have between steps, and how two of them meet.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use flumen_graph::Result;

pub(crate) const MAX_DIGITS: u8 = DECIMAL128_MAX_PRECISION;
const INT_DIGITS: u8 = 19;
const MAX_SHOWN: usize = 80;

/// The one type that stands for all encodings and widths of the same values.
pub(crate) fn canonical(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => canonical(values),
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            DataType::List(Arc::new(
                item.as_ref()
                    .clone()
                    .with_data_type(canonical(item.data_type())),
            ))
        }
        text if text.is_string() => DataType::Utf8,
        int if int.is_integer() => DataType::Int64,
        float if float.is_floating() => DataType::Float64,
        other => other.clone(),
    }
}

/// The digits in all and after the point, of an int or a decimal.
pub(crate) fn digits(data_type: &DataType) -> Option<(u8, i8)> {
    match canonical(data_type) {
        DataType::Int64 => Some((INT_DIGITS, 0)),
        DataType::Decimal128(precision, scale) => Some((precision, scale)),
        _ => None,
    }
}

/// The type that holds the values of both, unless only text would.
pub(crate) fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Date32, Float64, Null, Timestamp};
    Some(match (canonical(a), canonical(b)) {
        (a, b) if a == b => a,
        (Null, only) | (only, Null) => only,
        (Float64, other) | (other, Float64) if other.is_numeric() => Float64,
        (Date32, timestamp @ Timestamp(..)) | (timestamp @ Timestamp(..), Date32) => timestamp,
        (Timestamp(a, a_zone), Timestamp(b, b_zone)) => Timestamp(a.max(b), a_zone.or(b_zone)),
        (a, b) if a.is_nested() && b.is_nested() => {
            datafusion::logical_expr::type_coercion::binary::comparison_coercion(&a, &b)?
        }
        (a, b) => {
            let ((a_digits, a_scale), (b_digits, b_scale)) = (digits(&a)?, digits(&b)?);
            let (whole, scale) = (
                (a_digits as i8 - a_scale).max(b_digits as i8 - b_scale),
                a_scale.max(b_scale),
            );
            DataType::Decimal128(((whole + scale) as u8).min(MAX_DIGITS), scale)
        }
    })
}

/// A batch that has its row count even with no columns.
pub(crate) fn batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns,
        &options,
    )?)
}

/// A value as text.
pub(crate) fn spelled(values: &dyn Array, row: usize) -> Result<String> {
    let options = FormatOptions::new().with_null("null");
    Ok(ArrayFormatter::try_new(values, &options)?
        .value(row)
        .try_to_string()?)
}

/// A value for a message: text in quotes, and cut short.
pub(crate) fn shown(values: &dyn Array, row: usize) -> Result<String> {
    let text = spelled(values, row)?;
    let mut shown: String = text.chars().take(MAX_SHOWN).collect();
    if shown.len() < text.len() {
        shown.push('…');
    }
    Ok(if values.data_type().is_string() && values.is_valid(row) {
        format!("{shown:?}")
    } else {
        shown
    })
}

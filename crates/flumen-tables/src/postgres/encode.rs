//! Turns arrays into the input of a binary `COPY`.

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array,
    Float64Array, Int64Array, RecordBatch,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use flumen_base::{Error, Result};
use flumen_schemes::{INFINITE_DATE, INFINITE_TIMESTAMP, to_text};
use tokio_postgres::types::{Kind, Type};

use super::decode::{EPOCH_DAYS, EPOCH_MICROSECONDS, NUMERIC_BASE, NUMERIC_NEGATIVE};

/// What ends a binary `COPY`.
pub(super) const COPY_TRAILER: &[u8] = &(-1_i16).to_be_bytes();

/// The type that holds the values of a field as they are, if PostgreSQL has one.
pub(super) fn own_type(data_type: &DataType) -> Option<Type> {
    let (item, is_list) = match data_type {
        DataType::List(item) => (item.data_type(), true),
        item => (item, false),
    };
    let (single, array) = match item {
        DataType::Boolean => (Type::BOOL, Type::BOOL_ARRAY),
        DataType::Int64 => (Type::INT8, Type::INT8_ARRAY),
        DataType::Float64 => (Type::FLOAT8, Type::FLOAT8_ARRAY),
        DataType::Decimal128(_, 0..) => (Type::NUMERIC, Type::NUMERIC_ARRAY),
        DataType::Utf8 => (Type::TEXT, Type::TEXT_ARRAY),
        DataType::Binary => (Type::BYTEA, Type::BYTEA_ARRAY),
        DataType::Date32 => (Type::DATE, Type::DATE_ARRAY),
        DataType::Time32(_) | DataType::Time64(_) => (Type::TIME, Type::TIME_ARRAY),
        DataType::Timestamp(_, None) => (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY),
        DataType::Timestamp(_, Some(_)) => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
        _ => return None,
    };
    Some(if is_list { array } else { single })
}

/// Appends rows whose columns have these `types`. Each is the field's [own](own_type), a shorter
/// integer, or text.
pub(super) fn encode_rows(rows: &RecordBatch, types: &[Type], out: &mut Vec<u8>) -> Result<()> {
    let mut columns = Vec::new();
    for ((array, field), to) in rows
        .columns()
        .iter()
        .zip(rows.schema_ref().fields())
        .zip(types)
    {
        let in_field = |error: Error| error.context(format_args!("the field `{}`", field.name()));
        columns.push(ColumnEncoder::new(array, to).map_err(in_field)?);
    }
    for row in 0..rows.num_rows() {
        out.extend((columns.len() as i16).to_be_bytes());
        for column in &columns {
            column.push(row, out);
        }
    }
    Ok(())
}

struct ColumnEncoder {
    nulls: Option<NullBuffer>,
    values: WireValues,
}

enum WireValues {
    Bool(BooleanArray),
    /// Integers, times and timestamps, and how many bytes each has.
    Int(Int64Array, usize),
    Float(Float64Array),
    Decimal(Decimal128Array),
    Date(Date32Array),
    /// Text too.
    Bytes(BinaryArray),
    List {
        offsets: OffsetBuffer<i32>,
        items: Box<ColumnEncoder>,
        item_oid: u32,
    },
}

impl ColumnEncoder {
    fn new(array: &ArrayRef, to: &Type) -> Result<Self> {
        let values = match (to, to.kind()) {
            (_, Kind::Array(item)) => {
                let list = array.as_list::<i32>();
                WireValues::List {
                    offsets: list.offsets().clone(),
                    items: Self::new(list.values(), item)?.into(),
                    item_oid: item.oid(),
                }
            }
            (&Type::BOOL, _) => WireValues::Bool(array.as_boolean().clone()),
            (&Type::INT2, _) => short_ints(array.as_primitive(), 2)?,
            (&Type::INT4, _) => short_ints(array.as_primitive(), 4)?,
            (&Type::INT8, _) => WireValues::Int(array.as_primitive().clone(), 8),
            (&Type::FLOAT8, _) => WireValues::Float(array.as_primitive().clone()),
            (&Type::NUMERIC, _) => WireValues::Decimal(array.as_primitive().clone()),
            (&Type::DATE, _) => WireValues::Date(array.as_primitive().clone()),
            (&Type::TIME, _) => {
                let times = cast(array, &DataType::Time64(TimeUnit::Nanosecond))?;
                WireValues::Int(microseconds(&times, 0)?, 8)
            }
            (&Type::TIMESTAMP | &Type::TIMESTAMPTZ, _) => {
                WireValues::Int(microseconds(array, EPOCH_MICROSECONDS)?, 8)
            }
            (&Type::BYTEA, _) => WireValues::Bytes(array.as_binary().clone()),
            _ => {
                let text = to_text(array)?;
                let has_nul = |value: Option<&str>| value.is_some_and(|value| value.contains('\0'));
                if text.values().contains(&0) && text.iter().any(has_nul) {
                    return Err(Error::data("PostgreSQL's text cannot hold a NUL character")
                        .with_hint("remove it, as with `replace(text, chr(0), '')`"));
                }
                WireValues::Bytes(text.into())
            }
        };
        Ok(Self {
            nulls: array.logical_nulls(),
            values,
        })
    }

    /// Appends a value's length, and then the value.
    fn push(&self, row: usize, out: &mut Vec<u8>) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            out.extend((-1_i32).to_be_bytes());
            return;
        }
        out.extend([0; 4]);
        let start = out.len();
        match &self.values {
            WireValues::Bool(bools) => out.push(bools.value(row).into()),
            WireValues::Int(ints, bytes) => out.extend(&ints.value(row).to_be_bytes()[8 - bytes..]),
            WireValues::Float(floats) => out.extend(floats.value(row).to_be_bytes()),
            WireValues::Decimal(decimals) => {
                push_numeric(decimals.value(row), decimals.scale(), out)
            }
            WireValues::Date(dates) => {
                // To PostgreSQL, the largest integer is `infinity` and the smallest is `-infinity`.
                let days = match dates.value(row) {
                    INFINITE_DATE => i32::MAX,
                    days => days.saturating_sub(EPOCH_DAYS),
                };
                out.extend(days.to_be_bytes())
            }
            WireValues::Bytes(bytes) => out.extend_from_slice(bytes.value(row)),
            WireValues::List {
                offsets,
                items,
                item_oid,
            } => {
                // One dimension, which may have nulls and counts from 1.
                let length = (offsets[row + 1] - offsets[row]) as u32;
                out.extend(
                    [1, 1, *item_oid, length, 1]
                        .map(u32::to_be_bytes)
                        .as_flattened(),
                );
                for item in offsets[row]..offsets[row + 1] {
                    items.push(item as usize, out);
                }
            }
        }
        let length = (out.len() - start) as i32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

fn short_ints(ints: &Int64Array, bytes: usize) -> Result<WireValues> {
    let limit = 1_i64 << (8 * bytes - 1);
    match ints
        .iter()
        .flatten()
        .find(|int| !(-limit..limit).contains(int))
    {
        Some(int) => Err(Error::data(format!("`{int}` is out of its column's range"))
            .with_hint("change the column's type to `bigint`")),
        None => Ok(WireValues::Int(ints.clone(), bytes)),
    }
}

/// Times or timestamps, which are in microseconds or nanoseconds, as microseconds since `epoch`.
fn microseconds(array: &ArrayRef, epoch: i64) -> Result<Int64Array> {
    let ticks = cast(array, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    if matches!(
        array.data_type(),
        DataType::Timestamp(TimeUnit::Microsecond, _)
    ) {
        // To PostgreSQL, the largest integer is `infinity` and the smallest is `-infinity`.
        return Ok(ticks.unary(|time| match time {
            INFINITE_TIMESTAMP => i64::MAX,
            _ => time.saturating_sub(epoch),
        }));
    }
    let is_finer = |time: Option<i64>| time.is_some_and(|time| time % 1000 != 0);
    if let Some(row) = ticks.iter().position(is_finer) {
        let value = to_text(&array.slice(row, 1))?;
        return Err(Error::data(format!(
            "`{}` is finer than PostgreSQL's microseconds",
            value.value(0)
        ))
        .with_hint("cut it with `date_trunc('microsecond', …)`, or cast it to text"));
    }
    Ok(ticks.unary(|time| time / 1000 - epoch))
}

fn push_numeric(value: i128, scale: i8, out: &mut Vec<u8>) {
    // The point must fall between two digits, so the last is filled up with zeros.
    let filled = (4 - scale as u32 % 4) % 4;
    let last_base = 10_u16.pow(4 - filled);
    let (mut rest, last) = divide(value.unsigned_abs(), last_base);
    let mut digits = [last * 10_u16.pow(filled); 11];
    let mut count = 1;
    while rest > 0 {
        (rest, digits[count]) = divide(rest, NUMERIC_BASE);
        count += 1;
    }
    let weight = count as i16 - 1 - (scale as u32 + filled) as i16 / 4;
    let sign = if value < 0 { NUMERIC_NEGATIVE } else { 0 };
    let head = [count as u16, weight.cast_unsigned(), sign, scale as u16];
    for word in head.iter().chain(digits[..count].iter().rev()) {
        out.extend(word.to_be_bytes());
    }
}

/// The quotient and the remainder. Dividing 64 bits is several times as fast.
fn divide(value: u128, by: u16) -> (u128, u16) {
    match u64::try_from(value) {
        Ok(short) => (
            (short / u64::from(by)).into(),
            (short % u64::from(by)) as u16,
        ),
        Err(_) => (value / u128::from(by), (value % u128::from(by)) as u16),
    }
}

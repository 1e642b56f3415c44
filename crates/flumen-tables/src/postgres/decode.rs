//! Turns the output of a binary `COPY` into arrays.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder,
    Float64Builder, Int64Builder, ListArray, NullBufferBuilder, StringArray,
    Time64NanosecondBuilder, TimestampMicrosecondBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, TimeUnit};
use flumen_base::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio_postgres::types::{Kind, Type};
use uuid::Uuid;

use crate::database::quote;

/// What a binary `COPY` starts with: a signature, no flags and no extension.
pub(super) const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// PostgreSQL counts from the year 2000, and Arrow from 1970.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_MICROSECONDS: i64 = EPOCH_DAYS as i64 * DAY_MICROSECONDS;
const DAY_MICROSECONDS: i64 = 86_400_000_000;
/// A numeric has digits in base 10,000, and this sign if it is negative.
pub(super) const NUMERIC_BASE: u16 = 10_000;
pub(super) const NUMERIC_NEGATIVE: u16 = 0x4000;

/// How a column is fetched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum WireType {
    Bool,
    Int,
    Float,
    Decimal(u8, i8),
    /// A numeric of no declared size. Its values must be seen before it becomes a decimal.
    UnsizedDecimal,
    Money,
    Uuid,
    Bytes,
    Date,
    Time,
    Timestamp,
    Instant,
    /// Whatever is cast to text.
    Text,
    List(Box<WireType>),
}

impl WireType {
    pub(super) fn of(own: &Type, modifier: i32) -> Self {
        match (own, own.kind()) {
            (_, Kind::Domain(base)) => Self::of(base, modifier),
            (_, Kind::Array(item)) if own.name().starts_with('_') => match Self::of(item, modifier)
            {
                Self::List(_) => Self::Text,
                item => Self::List(item.into()),
            },
            (&Type::BOOL, _) => Self::Bool,
            (&Type::INT2 | &Type::INT4 | &Type::INT8, _) => Self::Int,
            (&Type::FLOAT4 | &Type::FLOAT8, _) => Self::Float,
            (&Type::NUMERIC, _) => match numeric_size(modifier) {
                Some((precision, scale))
                    if precision <= DECIMAL128_MAX_PRECISION.into() && scale <= precision =>
                {
                    Self::Decimal(precision as u8, scale as i8)
                }
                _ => Self::UnsizedDecimal,
            },
            (&Type::MONEY, _) => Self::Money,
            (&Type::UUID, _) => Self::Uuid,
            (&Type::BYTEA, _) => Self::Bytes,
            (&Type::DATE, _) => Self::Date,
            (&Type::TIME, _) => Self::Time,
            (&Type::TIMESTAMP, _) => Self::Timestamp,
            (&Type::TIMESTAMPTZ, _) => Self::Instant,
            _ => Self::Text,
        }
    }

    pub(super) fn data_type(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale),
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Nanosecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::UnsizedDecimal | Self::Money | Self::Uuid | Self::Text => DataType::Utf8,
            Self::List(item) => DataType::new_list(item.data_type(), true),
        }
    }

    /// The expression that gives the column `name` of `t` in this form.
    pub(super) fn select(&self, name: &str) -> String {
        let (item, brackets) = match self {
            Self::List(item) => (&**item, "[]"),
            item => (item, ""),
        };
        let column = format!("t.{}", quote(name));
        match item {
            Self::Text | Self::UnsizedDecimal | Self::Money => format!("{column}::text{brackets}"),
            Self::Decimal(..) => format!("{column}::numeric{brackets}"),
            _ => column,
        }
    }
}

/// The precision and scale in a numeric's type modifier. A negative scale comes out as over 1,000.
pub(super) fn numeric_size(modifier: i32) -> Option<(u16, u16)> {
    let packed = modifier.checked_sub(4).filter(|packed| *packed >= 0)?;
    Some(((packed >> 16) as u16, packed as u16))
}

/// Gathers the rows of one `COPY` into arrays.
pub(super) struct RowDecoder {
    columns: Vec<(String, ColumnDecoder)>,
    has_started: bool,
}

impl RowDecoder {
    pub(super) fn new(columns: Vec<(String, WireType)>) -> Self {
        let columns = columns.into_iter();
        Self {
            columns: Vec::from_iter(columns.map(|(name, wire)| (name, ColumnDecoder::new(&wire)))),
            has_started: false,
        }
    }

    /// Takes the rows so far.
    pub(super) fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        let columns = self.columns.iter_mut();
        columns.map(|(_, decoder)| decoder.finish()).collect()
    }

    /// Adds the row in a message. Returns false for the mark that follows the last row.
    pub(super) fn push(&mut self, mut row: &[u8]) -> Result<bool> {
        let damaged = || Error::io("the server's `COPY` data is not in the binary format");
        if !std::mem::replace(&mut self.has_started, true) {
            row = row.strip_prefix(COPY_HEADER).ok_or_else(damaged)?;
        }
        if i16::from_be_bytes(take(&mut row).ok_or_else(damaged)?) < 0 {
            return Ok(false);
        }
        for (name, decoder) in &mut self.columns {
            if decoder
                .push(take_value(&mut row).ok_or_else(damaged)?)
                .is_none()
            {
                return Err(
                    Error::data(format!("the column `{name}` has {}", decoder.misfit()))
                        .with_hint(format!("read it as text, with `types: {{{name}: text}}`")),
                );
            }
        }
        Ok(true)
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (head, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*head)
}

/// Takes a length and that many bytes. A negative length is a null.
fn take_value<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(i32::from_be_bytes(take(bytes)?)) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

enum ColumnDecoder {
    Bool(BooleanBuilder),
    Int(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder, i8),
    Uuid(BinaryBuilder),
    Text(BinaryBuilder),
    Bytes(BinaryBuilder),
    Date(Date32Builder),
    Time(Time64NanosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    List {
        items: Box<ColumnDecoder>,
        lengths: Vec<usize>,
        nulls: NullBufferBuilder,
    },
}

impl ColumnDecoder {
    fn new(wire: &WireType) -> Self {
        match wire {
            WireType::Bool => Self::Bool(BooleanBuilder::new()),
            WireType::Int => Self::Int(Int64Builder::new()),
            WireType::Float => Self::Float(Float64Builder::new()),
            WireType::Decimal(_, scale) => Self::Decimal(
                Decimal128Builder::new().with_data_type(wire.data_type()),
                *scale,
            ),
            WireType::Uuid => Self::Uuid(BinaryBuilder::new()),
            WireType::Text | WireType::UnsizedDecimal | WireType::Money => {
                Self::Text(BinaryBuilder::new())
            }
            WireType::Bytes => Self::Bytes(BinaryBuilder::new()),
            WireType::Date => Self::Date(Date32Builder::new()),
            WireType::Time => Self::Time(Time64NanosecondBuilder::new()),
            WireType::Timestamp | WireType::Instant => {
                Self::Timestamp(TimestampMicrosecondBuilder::new().with_data_type(wire.data_type()))
            }
            WireType::List(item) => Self::List {
                items: Self::new(item).into(),
                lengths: Vec::new(),
                nulls: NullBufferBuilder::new(0),
            },
        }
    }

    /// Returns `None` for a [misfit](Self::misfit).
    fn push(&mut self, value: Option<&[u8]>) -> Option<()> {
        fn decode<T>(
            value: Option<&[u8]>,
            decode: impl Fn(&[u8]) -> Option<T>,
        ) -> Option<Option<T>> {
            value.map_or(Some(None), |bytes| decode(bytes).map(Some))
        }
        match self {
            Self::Bool(out) => out.append_option(value.map(|bytes| bytes != [0])),
            Self::Int(out) => out.append_option(decode(value, int)?),
            Self::Float(out) => out.append_option(decode(value, float)?),
            Self::Decimal(out, scale) => {
                out.append_option(decode(value, |bytes| decimal(bytes, *scale))?);
            }
            Self::Uuid(out) => match decode(value, |bytes| Uuid::from_slice(bytes).ok())? {
                Some(uuid) => {
                    out.append_value(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
                }
                None => out.append_null(),
            },
            Self::Text(out) | Self::Bytes(out) => out.append_option(value),
            Self::Date(out) => out.append_option(decode(value, date)?),
            Self::Time(out) => out.append_option(decode(value, time)?),
            Self::Timestamp(out) => out.append_option(decode(value, timestamp)?),
            Self::List {
                items,
                lengths,
                nulls,
            } => {
                nulls.append(value.is_some());
                lengths.push(value.map_or(Some(0), |bytes| items.push_items(bytes))?);
            }
        }
        Some(())
    }

    /// Pushes the items of an array, and returns their number.
    fn push_items(&mut self, mut array: &[u8]) -> Option<usize> {
        let dimensions = i32::from_be_bytes(take(&mut array)?);
        let _flags_and_type: [u8; 8] = take(&mut array)?;
        if dimensions != 1 {
            return (dimensions == 0).then_some(0);
        }
        let length = u32::from_be_bytes(take(&mut array)?) as usize;
        let _lower_bound: [u8; 4] = take(&mut array)?;
        for _ in 0..length {
            self.push(take_value(&mut array)?)?;
        }
        Some(length)
    }

    /// The values of PostgreSQL's type that Flumen's has no room for.
    fn misfit(&self) -> &'static str {
        match self {
            Self::Decimal(..) => "`NaN` or `Infinity`, which no decimal can hold",
            Self::Date(_) | Self::Timestamp(_) => "`infinity`, or a year beyond 200,000",
            Self::Time(_) => "the time `24:00:00`",
            Self::List { .. } => {
                "an array of several dimensions, or with `NaN` or `infinity` in it"
            }
            _ => "a value that is not of its type",
        }
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Bool(out) => ArrayBuilder::finish(out),
            Self::Int(out) => ArrayBuilder::finish(out),
            Self::Float(out) => ArrayBuilder::finish(out),
            Self::Decimal(out, _) => ArrayBuilder::finish(out),
            Self::Uuid(out) | Self::Text(out) => {
                Arc::new(StringArray::try_from_binary(out.finish())?)
            }
            Self::Bytes(out) => ArrayBuilder::finish(out),
            Self::Date(out) => ArrayBuilder::finish(out),
            Self::Time(out) => ArrayBuilder::finish(out),
            Self::Timestamp(out) => ArrayBuilder::finish(out),
            Self::List {
                items,
                lengths,
                nulls,
            } => {
                let items = items.finish()?;
                let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                Arc::new(ListArray::try_new(field, offsets, items, nulls.finish())?)
            }
        })
    }
}

fn int(bytes: &[u8]) -> Option<i64> {
    Some(match *bytes {
        [a, b] => i16::from_be_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
        _ => i64::from_be_bytes(bytes.try_into().ok()?),
    })
}

fn float(bytes: &[u8]) -> Option<f64> {
    match bytes.try_into() {
        // A `real` keeps the digits that PostgreSQL shows: 0.1, and not 0.10000000149.
        Ok(short) => f32::from_be_bytes(short).to_string().parse().ok(),
        Err(_) => Some(f64::from_be_bytes(bytes.try_into().ok()?)),
    }
}

fn date(bytes: &[u8]) -> Option<i32> {
    const MAX_DAYS: i64 = 200_000 * 365;
    let days = int(bytes).filter(|days| days.abs() < MAX_DAYS)?;
    Some(days as i32 + EPOCH_DAYS)
}

fn time(bytes: &[u8]) -> Option<i64> {
    int(bytes)
        .filter(|time| *time < DAY_MICROSECONDS)
        .map(|time| time * 1000)
}

fn timestamp(bytes: &[u8]) -> Option<i64> {
    const MAX_MICROSECONDS: u64 = 200_000 * 365 * DAY_MICROSECONDS as u64;
    let time = int(bytes).filter(|time| time.unsigned_abs() < MAX_MICROSECONDS)?;
    Some(time + EPOCH_MICROSECONDS)
}

/// A numeric has the number of its digits, the power of the first, its sign, the scale that it is
/// shown with, and then the digits.
fn decimal(mut bytes: &[u8], scale: i8) -> Option<i128> {
    let _count: [u8; 2] = take(&mut bytes)?;
    let weight = i16::from_be_bytes(take(&mut bytes)?);
    let sign = u16::from_be_bytes(take(&mut bytes)?);
    let _shown_scale: [u8; 2] = take(&mut bytes)?;
    let mut power = 4 * i32::from(weight) + i32::from(scale);
    let mut value = 0_i128;
    while let Some(digit) = take(&mut bytes).map(u16::from_be_bytes) {
        // The last digit may reach past the scale, with zeros.
        let term = match u32::try_from(power) {
            Ok(power) => i128::from(digit) * 10_i128.checked_pow(power)?,
            Err(_) => (digit / 10_u16.checked_pow(power.unsigned_abs())?).into(),
        };
        value = value.checked_add(term)?;
        power -= 4;
    }
    match sign {
        0 => Some(value),
        NUMERIC_NEGATIVE => Some(-value),
        _ => None,
    }
}

//! The stored form of [`Written`](crate::Written), as version 1 of `_flumen.json` has it.
//!
//! Users' folders hold this JSON for years, so it must not change when Arrow or the rest of Flumen
//! does. Every name here is part of the format: do not rename a field or a variant, or change the
//! order of fields. The conversions match exhaustively, so a new Arrow type is a compile error
//! here, and then gets a new variant.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{
    DataType, Field, FieldRef, Fields, IntervalUnit, Schema, TimeUnit, UnionFields, UnionMode,
};
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use crate::compression::Compression;
use crate::defaults::is_default;
use crate::format::{Codec, Format, SheetSchema, TextSpelling};

#[derive(Serialize, Deserialize)]
pub(crate) struct WrittenV1 {
    pub format: FormatV1,
    pub schema: SchemaV1,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FormatV1 {
    name: String,
    extension: String,
    compression: Option<CompressionV1>,
    delimiter: Option<String>,
    sheet: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sheets: Vec<SheetV1>,
    #[serde(default, skip_serializing_if = "is_default")]
    codec: Option<CodecV1>,
    #[serde(default, skip_serializing_if = "is_default")]
    encoding: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    decimal_comma: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    spreadsheet: bool,
}

#[derive(Serialize, Deserialize)]
struct SheetV1 {
    name: String,
    schema: SchemaV1,
}

impl From<Format> for FormatV1 {
    fn from(format: Format) -> Self {
        let sheets = format.sheets.into_iter().map(|sheet| SheetV1 {
            name: sheet.name,
            schema: sheet.schema.as_ref().into(),
        });
        Self {
            name: format.name,
            extension: format.extension,
            compression: format.compression.map(CompressionV1::from),
            delimiter: format.delimiter,
            sheet: format.sheet,
            sheets: sheets.collect(),
            codec: format.codec.map(CodecV1::from),
            encoding: format.spelling.encoding,
            decimal_comma: format.spelling.decimal_comma,
            spreadsheet: format.spelling.spreadsheet,
        }
    }
}

impl TryFrom<FormatV1> for Format {
    type Error = ArrowError;

    fn try_from(stored: FormatV1) -> Result<Self, ArrowError> {
        let mut sheets = Vec::new();
        for SheetV1 { name, schema } in stored.sheets {
            let schema = Arc::new(schema.try_into()?);
            sheets.push(SheetSchema { name, schema });
        }
        Ok(Self {
            name: stored.name,
            extension: stored.extension,
            compression: stored.compression.map(Compression::from),
            delimiter: stored.delimiter,
            sheet: stored.sheet,
            sheets,
            codec: stored.codec.map(Codec::from),
            spelling: TextSpelling {
                encoding: stored.encoding,
                decimal_comma: stored.decimal_comma,
                spreadsheet: stored.spreadsheet,
            },
        })
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CodecV1 {
    None,
    Snappy,
    Zstd,
    Gzip,
    Lz4,
    Brotli,
}

impl From<Codec> for CodecV1 {
    fn from(value: Codec) -> Self {
        match value {
            Codec::None => Self::None,
            Codec::Snappy => Self::Snappy,
            Codec::Zstd => Self::Zstd,
            Codec::Gzip => Self::Gzip,
            Codec::Lz4 => Self::Lz4,
            Codec::Brotli => Self::Brotli,
        }
    }
}

impl From<CodecV1> for Codec {
    fn from(value: CodecV1) -> Self {
        match value {
            CodecV1::None => Self::None,
            CodecV1::Snappy => Self::Snappy,
            CodecV1::Zstd => Self::Zstd,
            CodecV1::Gzip => Self::Gzip,
            CodecV1::Lz4 => Self::Lz4,
            CodecV1::Brotli => Self::Brotli,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CompressionV1 {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl From<Compression> for CompressionV1 {
    fn from(value: Compression) -> Self {
        match value {
            Compression::Gzip => Self::Gzip,
            Compression::Zstd => Self::Zstd,
            Compression::Bzip2 => Self::Bzip2,
            Compression::Xz => Self::Xz,
        }
    }
}

impl From<CompressionV1> for Compression {
    fn from(value: CompressionV1) -> Self {
        match value {
            CompressionV1::Gzip => Self::Gzip,
            CompressionV1::Zstd => Self::Zstd,
            CompressionV1::Bzip2 => Self::Bzip2,
            CompressionV1::Xz => Self::Xz,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SchemaV1 {
    fields: Vec<FieldV1>,
    metadata: BTreeMap<String, String>,
}

impl From<&Schema> for SchemaV1 {
    fn from(schema: &Schema) -> Self {
        Self {
            fields: store_fields(schema.fields()),
            metadata: schema.metadata().clone().into_iter().collect(),
        }
    }
}

impl TryFrom<SchemaV1> for Schema {
    type Error = ArrowError;

    fn try_from(stored: SchemaV1) -> Result<Self, ArrowError> {
        let fields = load_fields(stored.fields)?;
        let metadata = stored.metadata.into_iter().collect();
        Ok(Self::new_with_metadata(fields, metadata))
    }
}

#[derive(Serialize, Deserialize)]
struct FieldV1 {
    name: String,
    data_type: DataTypeV1,
    nullable: bool,
    /// The id of the field's dictionary in an IPC stream. Nothing depends on its value, so once
    /// Arrow has removed it, 0 can be written.
    dict_id: i64,
    dict_is_ordered: bool,
    metadata: BTreeMap<String, String>,
}

#[expect(deprecated, reason = "version 1 stores the dictionary's id")]
fn store_field(field: &Field) -> FieldV1 {
    FieldV1 {
        name: field.name().clone(),
        data_type: field.data_type().into(),
        nullable: field.is_nullable(),
        dict_id: field.dict_id().unwrap_or(0),
        dict_is_ordered: field.dict_is_ordered().unwrap_or(false),
        metadata: field.metadata().clone().into_iter().collect(),
    }
}

#[expect(deprecated, reason = "version 1 stores the dictionary's id")]
fn load_field(stored: FieldV1) -> Result<FieldRef, ArrowError> {
    let field = Field::new_dict(
        stored.name,
        stored.data_type.try_into()?,
        stored.nullable,
        stored.dict_id,
        stored.dict_is_ordered,
    );
    let metadata = stored.metadata.into_iter().collect();
    Ok(Arc::new(field.with_metadata(metadata)))
}

fn store_child(field: &Field) -> Box<FieldV1> {
    Box::new(store_field(field))
}

fn store_fields(fields: &Fields) -> Vec<FieldV1> {
    fields.iter().map(|field| store_field(field)).collect()
}

fn load_fields(stored: Vec<FieldV1>) -> Result<Fields, ArrowError> {
    stored.into_iter().map(load_field).collect()
}

fn store_variants(variants: &UnionFields) -> Vec<(i8, FieldV1)> {
    variants
        .iter()
        .map(|(type_id, field)| (type_id, store_field(field)))
        .collect()
}

/// Fails on a negative or repeated type id. No other stored type can be invalid.
fn load_variants(stored: Vec<(i8, FieldV1)>) -> Result<UnionFields, ArrowError> {
    let (type_ids, fields): (Vec<i8>, Vec<FieldV1>) = stored.into_iter().unzip();
    UnionFields::try_new(type_ids, load_fields(fields)?.iter().cloned())
}

#[derive(Serialize, Deserialize)]
enum DataTypeV1 {
    Null,
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    Float32,
    Float64,
    Date32,
    Date64,
    Binary,
    LargeBinary,
    BinaryView,
    Utf8,
    LargeUtf8,
    Utf8View,
    /// The unit and the time zone.
    Timestamp(TimeUnitV1, Option<String>),
    Time32(TimeUnitV1),
    Time64(TimeUnitV1),
    Duration(TimeUnitV1),
    Interval(IntervalUnitV1),
    /// The width in bytes.
    FixedSizeBinary(i32),
    /// The precision and the scale, as in the other decimals.
    Decimal32(u8, i8),
    Decimal64(u8, i8),
    Decimal128(u8, i8),
    Decimal256(u8, i8),
    List(Box<FieldV1>),
    ListView(Box<FieldV1>),
    LargeList(Box<FieldV1>),
    LargeListView(Box<FieldV1>),
    /// The item and the length of each list.
    FixedSizeList(Box<FieldV1>, i32),
    Struct(Vec<FieldV1>),
    /// Each variant with its type id, and the mode.
    Union(Vec<(i8, FieldV1)>, UnionModeV1),
    /// The types of the keys and of the values.
    Dictionary(Box<DataTypeV1>, Box<DataTypeV1>),
    /// The struct of a key and a value, and whether the keys are sorted.
    Map(Box<FieldV1>, bool),
    /// The ends of the runs, and their values.
    RunEndEncoded(Box<FieldV1>, Box<FieldV1>),
}

impl From<&DataType> for DataTypeV1 {
    fn from(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::Int8,
            DataType::Int16 => Self::Int16,
            DataType::Int32 => Self::Int32,
            DataType::Int64 => Self::Int64,
            DataType::UInt8 => Self::UInt8,
            DataType::UInt16 => Self::UInt16,
            DataType::UInt32 => Self::UInt32,
            DataType::UInt64 => Self::UInt64,
            DataType::Float16 => Self::Float16,
            DataType::Float32 => Self::Float32,
            DataType::Float64 => Self::Float64,
            DataType::Date32 => Self::Date32,
            DataType::Date64 => Self::Date64,
            DataType::Binary => Self::Binary,
            DataType::LargeBinary => Self::LargeBinary,
            DataType::BinaryView => Self::BinaryView,
            DataType::Utf8 => Self::Utf8,
            DataType::LargeUtf8 => Self::LargeUtf8,
            DataType::Utf8View => Self::Utf8View,
            DataType::Timestamp(unit, zone) => {
                Self::Timestamp((*unit).into(), zone.as_deref().map(String::from))
            }
            DataType::Time32(unit) => Self::Time32((*unit).into()),
            DataType::Time64(unit) => Self::Time64((*unit).into()),
            DataType::Duration(unit) => Self::Duration((*unit).into()),
            DataType::Interval(unit) => Self::Interval((*unit).into()),
            DataType::FixedSizeBinary(width) => Self::FixedSizeBinary(*width),
            DataType::Decimal32(precision, scale) => Self::Decimal32(*precision, *scale),
            DataType::Decimal64(precision, scale) => Self::Decimal64(*precision, *scale),
            DataType::Decimal128(precision, scale) => Self::Decimal128(*precision, *scale),
            DataType::Decimal256(precision, scale) => Self::Decimal256(*precision, *scale),
            DataType::List(item) => Self::List(store_child(item)),
            DataType::ListView(item) => Self::ListView(store_child(item)),
            DataType::LargeList(item) => Self::LargeList(store_child(item)),
            DataType::LargeListView(item) => Self::LargeListView(store_child(item)),
            DataType::FixedSizeList(item, length) => {
                Self::FixedSizeList(store_child(item), *length)
            }
            DataType::Struct(members) => Self::Struct(store_fields(members)),
            DataType::Union(variants, mode) => {
                Self::Union(store_variants(variants), (*mode).into())
            }
            DataType::Dictionary(keys, values) => Self::Dictionary(
                Box::new(keys.as_ref().into()),
                Box::new(values.as_ref().into()),
            ),
            DataType::Map(entries, sorted) => Self::Map(store_child(entries), *sorted),
            DataType::RunEndEncoded(ends, values) => {
                Self::RunEndEncoded(store_child(ends), store_child(values))
            }
        }
    }
}

impl TryFrom<DataTypeV1> for DataType {
    type Error = ArrowError;

    fn try_from(stored: DataTypeV1) -> Result<Self, ArrowError> {
        Ok(match stored {
            DataTypeV1::Null => Self::Null,
            DataTypeV1::Boolean => Self::Boolean,
            DataTypeV1::Int8 => Self::Int8,
            DataTypeV1::Int16 => Self::Int16,
            DataTypeV1::Int32 => Self::Int32,
            DataTypeV1::Int64 => Self::Int64,
            DataTypeV1::UInt8 => Self::UInt8,
            DataTypeV1::UInt16 => Self::UInt16,
            DataTypeV1::UInt32 => Self::UInt32,
            DataTypeV1::UInt64 => Self::UInt64,
            DataTypeV1::Float16 => Self::Float16,
            DataTypeV1::Float32 => Self::Float32,
            DataTypeV1::Float64 => Self::Float64,
            DataTypeV1::Date32 => Self::Date32,
            DataTypeV1::Date64 => Self::Date64,
            DataTypeV1::Binary => Self::Binary,
            DataTypeV1::LargeBinary => Self::LargeBinary,
            DataTypeV1::BinaryView => Self::BinaryView,
            DataTypeV1::Utf8 => Self::Utf8,
            DataTypeV1::LargeUtf8 => Self::LargeUtf8,
            DataTypeV1::Utf8View => Self::Utf8View,
            DataTypeV1::Timestamp(unit, zone) => Self::Timestamp(unit.into(), zone.map(Arc::from)),
            DataTypeV1::Time32(unit) => Self::Time32(unit.into()),
            DataTypeV1::Time64(unit) => Self::Time64(unit.into()),
            DataTypeV1::Duration(unit) => Self::Duration(unit.into()),
            DataTypeV1::Interval(unit) => Self::Interval(unit.into()),
            DataTypeV1::FixedSizeBinary(width) => Self::FixedSizeBinary(width),
            DataTypeV1::Decimal32(precision, scale) => Self::Decimal32(precision, scale),
            DataTypeV1::Decimal64(precision, scale) => Self::Decimal64(precision, scale),
            DataTypeV1::Decimal128(precision, scale) => Self::Decimal128(precision, scale),
            DataTypeV1::Decimal256(precision, scale) => Self::Decimal256(precision, scale),
            DataTypeV1::List(item) => Self::List(load_field(*item)?),
            DataTypeV1::ListView(item) => Self::ListView(load_field(*item)?),
            DataTypeV1::LargeList(item) => Self::LargeList(load_field(*item)?),
            DataTypeV1::LargeListView(item) => Self::LargeListView(load_field(*item)?),
            DataTypeV1::FixedSizeList(item, length) => {
                Self::FixedSizeList(load_field(*item)?, length)
            }
            DataTypeV1::Struct(members) => Self::Struct(load_fields(members)?),
            DataTypeV1::Union(variants, mode) => Self::Union(load_variants(variants)?, mode.into()),
            DataTypeV1::Dictionary(keys, values) => Self::Dictionary(
                Box::new((*keys).try_into()?),
                Box::new((*values).try_into()?),
            ),
            DataTypeV1::Map(entries, sorted) => Self::Map(load_field(*entries)?, sorted),
            DataTypeV1::RunEndEncoded(ends, values) => {
                Self::RunEndEncoded(load_field(*ends)?, load_field(*values)?)
            }
        })
    }
}

#[derive(Serialize, Deserialize)]
enum TimeUnitV1 {
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

impl From<TimeUnit> for TimeUnitV1 {
    fn from(value: TimeUnit) -> Self {
        match value {
            TimeUnit::Second => Self::Second,
            TimeUnit::Millisecond => Self::Millisecond,
            TimeUnit::Microsecond => Self::Microsecond,
            TimeUnit::Nanosecond => Self::Nanosecond,
        }
    }
}

impl From<TimeUnitV1> for TimeUnit {
    fn from(value: TimeUnitV1) -> Self {
        match value {
            TimeUnitV1::Second => Self::Second,
            TimeUnitV1::Millisecond => Self::Millisecond,
            TimeUnitV1::Microsecond => Self::Microsecond,
            TimeUnitV1::Nanosecond => Self::Nanosecond,
        }
    }
}

#[derive(Serialize, Deserialize)]
enum IntervalUnitV1 {
    YearMonth,
    DayTime,
    MonthDayNano,
}

impl From<IntervalUnit> for IntervalUnitV1 {
    fn from(value: IntervalUnit) -> Self {
        match value {
            IntervalUnit::YearMonth => Self::YearMonth,
            IntervalUnit::DayTime => Self::DayTime,
            IntervalUnit::MonthDayNano => Self::MonthDayNano,
        }
    }
}

impl From<IntervalUnitV1> for IntervalUnit {
    fn from(value: IntervalUnitV1) -> Self {
        match value {
            IntervalUnitV1::YearMonth => Self::YearMonth,
            IntervalUnitV1::DayTime => Self::DayTime,
            IntervalUnitV1::MonthDayNano => Self::MonthDayNano,
        }
    }
}

#[derive(Serialize, Deserialize)]
enum UnionModeV1 {
    Sparse,
    Dense,
}

impl From<UnionMode> for UnionModeV1 {
    fn from(value: UnionMode) -> Self {
        match value {
            UnionMode::Sparse => Self::Sparse,
            UnionMode::Dense => Self::Dense,
        }
    }
}

impl From<UnionModeV1> for UnionMode {
    fn from(value: UnionModeV1) -> Self {
        match value {
            UnionModeV1::Sparse => Self::Sparse,
            UnionModeV1::Dense => Self::Dense,
        }
    }
}

//! The types that readers return, and the rules for widening and merging types.
//!
//! Readers return only a few of Arrow's types, so that files of different formats can form one
//! table. For example, every integer type becomes `Int64`, and every kind of string `Utf8`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Int32Type, TimeUnit};

pub(crate) const SHORT_DECIMAL_DIGITS: usize = 18;

/// The decimal type for `whole` digits before the point and `scale` after it, if there is one. The
/// precision is 18 where that is enough, so that a product of two still fits in 38.
pub fn decimal(whole: usize, scale: usize) -> Option<DataType> {
    let precision = [SHORT_DECIMAL_DIGITS as u8, DECIMAL128_MAX_PRECISION]
        .into_iter()
        .find(|precision| whole + scale <= *precision as usize)?;
    Some(DataType::Decimal128(precision, scale as i8))
}

pub(crate) fn timestamp(nanos: bool, zoned: bool) -> DataType {
    DataType::Timestamp(
        if nanos {
            TimeUnit::Nanosecond
        } else {
            TimeUnit::Microsecond
        },
        zoned.then(|| "UTC".into()),
    )
}

/// A nullable field.
pub(crate) fn field(name: &str, data_type: DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type, true))
}

pub(crate) fn is_text_dictionary(array: &ArrayRef) -> bool {
    array
        .as_dictionary_opt::<Int32Type>()
        .is_some_and(|codes| codes.value_type() == DataType::Utf8)
}

/// The type that readers return for values of `data_type`.
pub fn widen(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Null | LargeUtf8 | Utf8View => Utf8,
        Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 => Int64,
        UInt64 => Decimal128(DECIMAL128_MAX_PRECISION, 0),
        Float16 | Float32 => Float64,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal256(precision @ ..=DECIMAL128_MAX_PRECISION, scale) => {
            Decimal128(*precision, *scale)
        }
        Date64 => Date32,
        Timestamp(unit, zone) => timestamp(*unit == TimeUnit::Nanosecond, zone.is_some()),
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Dictionary(_, values) => widen(values),
        RunEndEncoded(_, values) => widen(values.data_type()),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => DataType::new_list(widen(item.data_type()), true),
        Struct(members) => Struct(
            members
                .iter()
                .map(|member| field(member.name(), widen(member.data_type())))
                .collect(),
        ),
        other => other.clone(),
    }
}

/// The type that values of `data_type` have when they are read back from text. Maps and unions come
/// back as their JSON.
pub(crate) fn after_text(data_type: &DataType) -> DataType {
    match widen(data_type) {
        DataType::List(item) => DataType::new_list(after_text(item.data_type()), true),
        DataType::Struct(members) => DataType::Struct(
            members
                .iter()
                .map(|member| field(member.name(), after_text(member.data_type())))
                .collect(),
        ),
        DataType::Map(..) | DataType::Union(..) => DataType::Utf8,
        other => other,
    }
}

/// The type that holds the values of two widened types. Returns `None` if they are of different
/// kinds, such as a number and a date.
pub fn common(one: &DataType, other: &DataType) -> Option<DataType> {
    use DataType::*;
    // The digits before and after the point.
    let digits = |data_type: &DataType| match *data_type {
        Int64 => Some((19, 0)),
        Decimal128(precision, scale @ 0..) => Some((
            precision.saturating_sub(scale as u8) as usize,
            scale as usize,
        )),
        _ => None,
    };
    Some(match (one, other) {
        _ if one == other => one.clone(),
        (Float64, number) | (number, Float64) => digits(number).map(|_| Float64)?,
        (Date32, stamp @ Timestamp(_, None)) | (stamp @ Timestamp(_, None), Date32) => {
            stamp.clone()
        }
        (Timestamp(_, zone), Timestamp(_, same)) if zone == same => timestamp(true, zone.is_some()),
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => Time64(TimeUnit::Nanosecond),
        (Duration(one), Duration(other)) => Duration(*one.max(other)),
        (List(one), List(other)) => {
            DataType::new_list(common(one.data_type(), other.data_type())?, true)
        }
        (Struct(one), Struct(other)) => {
            let merge = |member: &FieldRef| match other.find(member.name()) {
                Some((_, same)) => Some(field(
                    member.name(),
                    common(member.data_type(), same.data_type())?,
                )),
                None => Some(member.clone()),
            };
            let more = other
                .iter()
                .filter(|member| one.find(member.name()).is_none())
                .cloned()
                .map(Some);
            Struct(one.iter().map(merge).chain(more).collect::<Option<_>>()?)
        }
        _ => {
            let (whole, scale) = digits(one)?;
            let (other_whole, other_scale) = digits(other)?;
            let scale = scale.max(other_scale);
            // A declared precision is often far more than the values need, so the result is capped
            // at 38 digits. A value that does overflow fails its cast.
            decimal(whole.max(other_whole), scale)
                .unwrap_or(Decimal128(DECIMAL128_MAX_PRECISION, scale as i8))
        }
    })
}

/// Whether `to` holds every value of `from`, in the same order.
pub(crate) fn widens_to(from: &DataType, to: &DataType) -> bool {
    common(to, &widen(from)).as_ref() == Some(to)
}

pub(crate) fn ticks_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

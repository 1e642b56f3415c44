//! The few types that readers give, and how arrays of other types become them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array, ListArray, StructArray,
    new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, nullif};
use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Int32Type, Int64Type, TimeUnit,
};
use flumen_graph::Result;

use crate::strings::strings_from_views;
use crate::values::{Parsed, Parser, Rules, parse_array};
use crate::write::to_text;

/// A decimal with room for so many digits: 18 if they fit, so that products of two still do.
pub(crate) fn decimal(whole: usize, scale: usize) -> Option<DataType> {
    let precision = [18, DECIMAL128_MAX_PRECISION]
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

pub(crate) fn field(name: &str, data_type: DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type, true))
}

/// Text as codes into a dictionary.
pub(crate) fn coded() -> DataType {
    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
}

pub(crate) fn is_coded(array: &ArrayRef) -> bool {
    array
        .as_dictionary_opt::<Int32Type>()
        .is_some_and(|codes| codes.value_type() == DataType::Utf8)
}

/// The type that holds the same values and that readers give.
pub(crate) fn widen(data_type: &DataType) -> DataType {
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

/// The type in which values of `data_type` come back from text. Maps and unions stay as their JSON.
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

/// The type that holds the values of two widened types, if they are of one kind.
pub(crate) fn common(one: &DataType, other: &DataType) -> Option<DataType> {
    use DataType::*;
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
            let (one, other) = (digits(one)?, digits(other)?);
            // A declared precision is often far more than the values need; one that does overflow fails its cast.
            let scale = one.1.max(other.1);
            decimal(one.0.max(other.0), scale)
                .unwrap_or(Decimal128(DECIMAL128_MAX_PRECISION, scale as i8))
        }
    })
}

/// Whether `to` holds every value of `from`, in the same order.
pub(crate) fn widens_to(from: &DataType, to: &DataType) -> bool {
    common(to, &widen(from)).as_ref() == Some(to)
}

/// Gives an array from a typed format the type of its field. What is not a widening goes by way of text, so that
/// `types` means the same in every format.
pub(crate) fn conform(array: &ArrayRef, parser: &Parser, rules: &Rules) -> Result<Parsed> {
    let array = &without_nulls(array, rules)?;
    let widens = widens_to(array.data_type(), &parser.data_type);
    if array.data_type().is_null() || widens && (parser.is_lenient() || !has_long_ints(array)) {
        return Ok(Parsed {
            array: widen_array(array, &parser.data_type)?,
            failed: Vec::new(),
        });
    }
    let printed = Rules::standard();
    parse_array(
        &to_text(array)?,
        parser,
        if widen(array.data_type()) == DataType::Utf8 {
            rules
        } else {
            &printed
        },
    )
}

fn without_nulls(array: &ArrayRef, rules: &Rules) -> Result<ArrayRef> {
    if !rules.has_nulls() || array.data_type().is_nested() || array.data_type().is_null() {
        return Ok(array.clone());
    }
    Ok(nullif(
        array,
        &BooleanArray::from_unary(&to_text(array)?, |text| rules.is_null(text.as_bytes())),
    )?)
}

/// Whether a float may not hold one of its values.
fn has_long_ints(array: &ArrayRef) -> bool {
    match array.as_primitive_opt::<Int64Type>() {
        Some(ints) => ints
            .iter()
            .flatten()
            .any(|int| int.unsigned_abs() >= 10u64.pow(f64::DIGITS)),
        None => *array.data_type() == DataType::UInt64,
    }
}

/// Casts to a wider type, matching the members of structs by name.
pub(crate) fn widen_array(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => array.clone(),
        (DataType::Null, _) => new_null_array(to, array.len()),
        (DataType::Utf8View, DataType::Utf8) => {
            Arc::new(strings_from_views(array.as_string_view())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                item.clone(),
                offsets,
                widen_array(&values, item.data_type())?,
                nulls,
            )?)
        }
        (DataType::LargeList(item) | DataType::FixedSizeList(item, _), DataType::List(_)) => {
            widen_array(&cast_strictly(array, &DataType::List(item.clone()))?, to)?
        }
        (DataType::Struct(_), DataType::Struct(members)) => {
            let member = |member: &FieldRef| match array.as_struct().column_by_name(member.name()) {
                Some(values) => widen_array(values, member.data_type()),
                None => Ok(new_null_array(member.data_type(), array.len())),
            };
            let values = members.iter().map(member).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                members.clone(),
                values,
                array.nulls().cloned(),
                array.len(),
            )?)
        }
        _ => cast_strictly(array, to)?,
    })
}

fn cast_strictly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(
        array,
        to,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )?)
}

/// Reads back the types that Arrow prints but does not parse.
pub(crate) fn parse_printed(text: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    let text = text.as_string_opt::<i32>()?.iter();
    match to {
        DataType::Binary => {
            let byte = |pair: &[u8]| {
                u8::from_str_radix(str::from_utf8(pair).ok().filter(|_| pair.len() == 2)?, 16).ok()
            };
            let bytes = |hex: Option<&str>| {
                hex?.as_bytes()
                    .chunks(2)
                    .map(byte)
                    .collect::<Option<Vec<u8>>>()
            };
            Some(Arc::new(text.map(bytes).collect::<BinaryArray>()))
        }
        DataType::Duration(unit) => {
            let places = ticks_per_second(*unit).ilog10() as usize;
            let ticks = |text: Option<&str>| {
                let seconds = text?.replace("P0D", "PT0S").replacen("PT", "", 1);
                let seconds = seconds.strip_suffix('S')?;
                let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
                format!("{whole}{fraction:0<places$}")
                    .parse::<i64>()
                    .ok()
                    .filter(|_| fraction.len() <= places)
            };
            arrow::compute::cast(&text.map(ticks).collect::<Int64Array>(), to).ok()
        }
        _ => None,
    }
}

pub(crate) fn ticks_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

//! Casts of arrays that Arrow lacks, or does differently from what readers need.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Int64Array, ListArray, StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef};
use flumen_base::Result;

use crate::strings::{strings_from_codes, strings_from_views};
use crate::types::{is_text_dictionary, ticks_per_second};

/// Casts to a wider type, matching the members of structs by name.
pub fn widen_array(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => array.clone(),
        (DataType::Null, _) => new_null_array(to, array.len()),
        (DataType::Utf8View, DataType::Utf8) => {
            Arc::new(strings_from_views(array.as_string_view())?)
        }
        (_, DataType::Utf8) if is_text_dictionary(array) && array.logical_null_count() == 0 => {
            Arc::new(strings_from_codes(array.as_dictionary())?)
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
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(array, to, &options)?)
}

/// Parses the types that Arrow prints but cannot parse: binary as hex, and durations as `PT1.5S`.
/// Returns `None` for any other type.
pub(crate) fn parse_printed(text: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    let text = text.as_string_opt::<i32>()?.iter();
    match to {
        DataType::Binary => {
            let byte = |pair: &[u8]| {
                if pair.len() != 2 {
                    return None;
                }
                u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()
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
                if fraction.len() > places {
                    return None;
                }
                format!("{whole}{fraction:0<places$}").parse::<i64>().ok()
            };
            arrow::compute::cast(&text.map(ticks).collect::<Int64Array>(), to).ok()
        }
        _ => None,
    }
}

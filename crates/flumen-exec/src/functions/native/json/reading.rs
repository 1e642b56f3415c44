//! Finds values in JSON, and says what they are.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::DataType;
use flumen_base::Result;

use super::path::{JsonPath, add_descendants};
use super::value::{JsonKind, JsonValue};
use crate::functions::native::call::{LastParsed, NativeCall};
use crate::functions::native::overload::Takes::{Int, Json, Printed, Text};
use crate::functions::native::overload::{CallTypes, Gives, Overload, overload};

const FOUND: Gives = Gives::Computed(found_type);

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("json_extract", &[Json, Text], FOUND, extract),
    overload("json_extract", &[Json, Int], Gives::Text, extract),
    overload("json_extract_string", &[Json, Text], FOUND, extract_string),
    overload(
        "json_extract_string",
        &[Json, Int],
        Gives::Text,
        extract_string,
    ),
    overload("json_value", &[Json, Text], FOUND, plain_value),
    overload("json_type", &[Json, Text], FOUND, type_of).optional(1),
    overload("json_exists", &[Json, Text], Gives::Bool, exists).checked_by(check_path),
    overload("json_array_length", &[Json, Text], Gives::Int, array_length)
        .optional(1)
        .checked_by(check_path),
    overload("json_keys", &[Json, Text], Gives::Texts, keys)
        .optional(1)
        .checked_by(check_path),
    overload("json_valid", &[Printed], Gives::Bool, is_valid),
    overload("json_contains", &[Json, Printed], Gives::Bool, contains),
];

/// A path with a wildcard gives a list.
fn found_type(call: &CallTypes<'_>) -> Result<DataType> {
    match call.constant_text(1).map(JsonPath::parse).transpose()? {
        Some(path) if path.leads_to_many() => Ok(DataType::new_list(DataType::Utf8, true)),
        _ => Ok(DataType::Utf8),
    }
}

pub(super) fn check_path(call: &CallTypes<'_>) -> Result<()> {
    call.constant_text(1)
        .map(JsonPath::parse_to_one)
        .transpose()
        .map(drop)
}

/// Returns what finds a row's value: that at the path, or the whole if the call has no path.
fn finder<'a>(call: &'a NativeCall<'_>) -> impl FnMut(usize) -> Result<Option<JsonValue<'a>>> {
    let documents = call.texts(0);
    let path_type = call.arguments.get(1).map(|paths| paths.data_type());
    let mut last_path = LastParsed::new();
    let mut last_index = LastParsed::new();
    move |row| {
        let root = JsonValue::parse(documents.at(row))?;
        let path = match path_type {
            None => return Ok(Some(root)),
            Some(DataType::Utf8) => last_path.get(call.texts(1).at(row), JsonPath::parse_to_one)?,
            Some(_) => {
                last_index.get(call.ints(1).at(row), |index| Ok(JsonPath::of_index(index)))?
            }
        };
        Ok(path.find(root))
    }
}

/// Describes each row's value by a text, or each of its values if the path has a wildcard.
fn describe_found(
    call: &NativeCall<'_>,
    describe: for<'a> fn(JsonValue<'a>) -> Result<Option<Cow<'a, str>>>,
) -> Result<ArrayRef> {
    if *call.result_type() == DataType::Utf8 {
        let mut find = finder(call);
        return call.map_optional::<StringArray, _>(|row| find(row)?.map_or(Ok(None), describe));
    }
    let documents = call.texts(0);
    let path = JsonPath::parse(call.constant_text(1))?;
    call.map_text_lists(|row, texts| {
        for value in path.find_all(JsonValue::parse_shallow(documents.at(row))?) {
            texts.append_option(describe(value)?);
        }
        Ok(())
    })
}

fn extract(call: &NativeCall<'_>) -> Result<ArrayRef> {
    describe_found(call, |value| value.compact().map(Some))
}

fn extract_string(call: &NativeCall<'_>) -> Result<ArrayRef> {
    describe_found(call, |value| value.text())
}

fn plain_value(call: &NativeCall<'_>) -> Result<ArrayRef> {
    describe_found(call, |value| match value.kind() {
        JsonKind::Null | JsonKind::Array | JsonKind::Object => Ok(None),
        _ => value.compact().map(Some),
    })
}

/// The names are those of DuckDB's types.
fn type_of(call: &NativeCall<'_>) -> Result<ArrayRef> {
    describe_found(call, |value| {
        let name = match value.kind() {
            JsonKind::Null => "NULL",
            JsonKind::Bool => "BOOLEAN",
            JsonKind::Number if value.as_written().parse::<u64>().is_ok() => "UBIGINT",
            JsonKind::Number if value.as_written().parse::<i64>().is_ok() => "BIGINT",
            JsonKind::Number => "DOUBLE",
            JsonKind::Text => "VARCHAR",
            JsonKind::Array => "ARRAY",
            JsonKind::Object => "OBJECT",
        };
        Ok(Some(name.into()))
    })
}

fn exists(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let mut find = finder(call);
    call.map_bools(|row| Ok(find(row)?.is_some()))
}

fn array_length(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let mut find = finder(call);
    call.map_optional::<Int64Array, _>(|row| {
        Ok(find(row)?.map(|value| value.items().count() as i64))
    })
}

fn keys(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let mut find = finder(call);
    let mut lists = ListBuilder::new(StringBuilder::new());
    for row in 0..call.rows {
        let found = if call.is_valid(row) { find(row)? } else { None };
        for (key, _) in found.into_iter().flat_map(JsonValue::members) {
            lists.values().append_value(key.content()?);
        }
        lists.append(found.is_some());
    }
    Ok(Arc::new(lists.finish()))
}

fn is_valid(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let documents = call.texts(0);
    call.map_bools(|row| Ok(JsonValue::try_parse(documents.at(row)).is_some()))
}

fn contains(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let documents = call.texts(0);
    let sought = call.texts(1);
    let mut within = Vec::new();
    call.map_bools(|row| {
        let sought = JsonValue::parse_shallow(sought.at(row))?;
        within.clear();
        add_descendants(JsonValue::parse_shallow(documents.at(row))?, &mut within);
        Ok(within.iter().any(|&value| covers(value, sought)))
    })
}

/// Whether `value` is `part`, but for further items and members.
fn covers(value: JsonValue<'_>, part: JsonValue<'_>) -> bool {
    value.kind() == part.kind()
        && match part.kind() {
            JsonKind::Array => part
                .items()
                .all(|sought| value.items().any(|item| covers(item, sought))),
            JsonKind::Object => part.members().all(|(key, sought)| {
                value
                    .members()
                    .any(|(name, member)| covers(name, key) && covers(member, sought))
            }),
            JsonKind::Number => {
                without_zeros(value.as_written()) == without_zeros(part.as_written())
            }
            _ => value.content().ok() == part.content().ok(),
        }
}

/// A number without the zeros that end its fraction.
fn without_zeros(number: &str) -> &str {
    if number.contains('.') && !number.contains(['e', 'E']) {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        number
    }
}

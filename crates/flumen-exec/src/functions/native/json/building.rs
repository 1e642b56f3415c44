//! Makes JSON of values, and of other JSON.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::DataType;
use flumen_base::{Error, Result};

use super::value::{JsonKind, JsonValue, write_separator, write_string};
use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::{Any, Json, Text};
use crate::functions::native::overload::{CallTypes, Gives, Overload, overload};
use crate::types::canonical;

const INDENT: &str = "    ";

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("json", &[Text], Gives::Text, compact),
    overload("json", &[Any], Gives::Text, to_json),
    overload("to_json", &[Any], Gives::Text, to_json),
    // The binder has made JSON of each value that these two are given.
    overload("json_array", &[Any], Gives::Text, array).variadic(),
    overload("json_object", &[Any], Gives::Text, object)
        .variadic()
        .checked_by(check_pairs),
    overload("json_merge_patch", &[Json, Text], Gives::Text, merge_patch),
    overload("json_strip_nulls", &[Json], Gives::Text, strip_nulls),
    overload("json_pretty", &[Json], Gives::Text, pretty),
];

fn compact(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let documents = call.texts(0);
    call.map_optional::<StringArray, _>(|row| {
        JsonValue::parse(documents.at(row))?.compact().map(Some)
    })
}

/// A column, ready to be written as JSON.
struct JsonColumn {
    nulls: Option<NullBuffer>,
    shape: JsonShape,
}

enum JsonShape {
    /// Numbers or bools, as they are printed.
    Plain(StringArray),
    Texts(StringArray),
    Lists(OffsetBuffer<i32>, Box<JsonColumn>),
    Maps(OffsetBuffer<i32>, StringArray, Box<JsonColumn>),
    Structs(Vec<(String, JsonColumn)>),
}

fn printed(values: &dyn Array) -> Result<StringArray> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(values, &DataType::Utf8, &strict)?
        .as_string()
        .clone())
}

impl JsonColumn {
    fn of(values: &ArrayRef) -> Result<Self> {
        let values = match values.data_type() {
            number if number.is_numeric() => values.clone(),
            other => cast(values, &canonical(other))?,
        };
        let shape = match values.data_type() {
            DataType::List(_) => {
                let lists = values.as_list::<i32>();
                JsonShape::Lists(lists.offsets().clone(), Box::new(Self::of(lists.values())?))
            }
            DataType::Map(..) => {
                let maps = values.as_map();
                JsonShape::Maps(
                    maps.offsets().clone(),
                    printed(maps.keys())?,
                    Box::new(Self::of(maps.values())?),
                )
            }
            DataType::Struct(members) => {
                let members = members.iter().zip(values.as_struct().columns());
                let members =
                    members.map(|(member, values)| Ok((member.name().clone(), Self::of(values)?)));
                JsonShape::Structs(members.collect::<Result<_>>()?)
            }
            plain if plain.is_numeric() || *plain == DataType::Boolean => {
                JsonShape::Plain(printed(&values)?)
            }
            _ => JsonShape::Texts(printed(&values)?),
        };
        Ok(Self {
            nulls: values.logical_nulls(),
            shape,
        })
    }

    fn write(&self, index: usize, json: &mut String) {
        if self
            .nulls
            .as_ref()
            .is_some_and(|nulls| nulls.is_null(index))
        {
            return json.push_str("null");
        }
        let range =
            |offsets: &OffsetBuffer<i32>| offsets[index] as usize..offsets[index + 1] as usize;
        match &self.shape {
            // JSON has no such numbers, so they are strings, as in a JSON file that Flumen writes.
            JsonShape::Plain(texts) => match texts.value(index) {
                "NaN" => json.push_str("\"NaN\""),
                "inf" => json.push_str("\"Infinity\""),
                "-inf" => json.push_str("\"-Infinity\""),
                text => json.push_str(text),
            },
            JsonShape::Texts(texts) => write_string(texts.value(index), json),
            JsonShape::Lists(offsets, items) => {
                json.push('[');
                for item in range(offsets) {
                    write_separator(json);
                    items.write(item, json);
                }
                json.push(']');
            }
            JsonShape::Maps(offsets, keys, values) => {
                json.push('{');
                for entry in range(offsets) {
                    write_key(keys.value(entry), json);
                    values.write(entry, json);
                }
                json.push('}');
            }
            JsonShape::Structs(members) => {
                json.push('{');
                for (name, values) in members {
                    write_key(name, json);
                    values.write(index, json);
                }
                json.push('}');
            }
        }
    }
}

fn write_key(key: &str, json: &mut String) {
    write_separator(json);
    write_string(key, json);
    json.push(':');
}

fn to_json(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let column = JsonColumn::of(&call.arguments[0])?;
    call.map_texts(|row, json| {
        column.write(row, json);
        Ok(())
    })
}

fn array(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let items: Vec<_> = (0..call.arguments.len())
        .map(|position| call.texts(position))
        .collect();
    let arrays = (0..call.rows).map(|row| {
        let mut json = String::from('[');
        for values in &items {
            write_separator(&mut json);
            json.push_str(values.get(row).unwrap_or("null"));
        }
        json + "]"
    });
    Ok(Arc::new(StringArray::from_iter_values(arrays)))
}

fn check_pairs(call: &CallTypes<'_>) -> Result<()> {
    let (pairs, rest) = call.types.as_chunks::<2>();
    if rest.is_empty() && pairs.iter().all(|[key, _]| key.is_string()) {
        return Ok(());
    }
    Err(Error::mistake(
        "`json_object` takes pairs of a key that is text, and a value",
    ))
}

fn object(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let arguments: Vec<_> = (0..call.arguments.len())
        .map(|position| call.texts(position))
        .collect();
    let objects = (0..call.rows).map(|row| {
        let mut json = String::from('{');
        for [keys, values] in arguments.as_chunks().0 {
            let key = keys
                .get(row)
                .ok_or_else(|| Error::data("the key of a JSON object cannot be null"))?;
            write_key(key, &mut json);
            json.push_str(values.get(row).unwrap_or("null"));
        }
        Ok(Some(json + "}"))
    });
    Ok(Arc::new(objects.collect::<Result<StringArray>>()?))
}

/// A null document is patched as an empty one.
fn merge_patch(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let documents = call.texts(0);
    let patches = call.texts(1);
    let patched = (0..call.rows).map(|row| {
        let Some(patch) = patches.get(row) else {
            return Ok(None);
        };
        let document = documents
            .get(row)
            .map_or(Ok(JsonValue::NULL), JsonValue::parse)?;
        let mut json = String::new();
        write_patched(document, JsonValue::parse_shallow(patch)?, &mut json)?;
        Ok(Some(json))
    });
    Ok(Arc::new(patched.collect::<Result<StringArray>>()?))
}

/// A merge patch as RFC 7396 defines it. The members that the patch does not name come first.
fn write_patched(document: JsonValue<'_>, patch: JsonValue<'_>, json: &mut String) -> Result<()> {
    if patch.kind() != JsonKind::Object {
        json.push_str(&patch.compact()?);
        return Ok(());
    }
    json.push('{');
    for (key, value) in document.members() {
        let key = key.content()?;
        if patch.member(&key).is_none() {
            write_key(&key, json);
            json.push_str(&value.compact()?);
        }
    }
    for (key, value) in patch
        .members()
        .filter(|(_, value)| value.kind() != JsonKind::Null)
    {
        let key = key.content()?;
        write_key(&key, json);
        write_patched(
            document.member(&key).unwrap_or(JsonValue::NULL),
            value,
            json,
        )?;
    }
    json.push('}');
    Ok(())
}

fn strip_nulls(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let documents = call.texts(0);
    call.map_texts(|row, json| {
        write_without_nulls(JsonValue::parse_shallow(documents.at(row))?, json)
    })
}

fn write_without_nulls(value: JsonValue<'_>, json: &mut String) -> Result<()> {
    match value.kind() {
        JsonKind::Array => {
            json.push('[');
            for item in value.items() {
                write_separator(json);
                write_without_nulls(item, json)?;
            }
            json.push(']');
        }
        JsonKind::Object => {
            json.push('{');
            for (key, member) in value
                .members()
                .filter(|(_, member)| member.kind() != JsonKind::Null)
            {
                write_key(&key.content()?, json);
                write_without_nulls(member, json)?;
            }
            json.push('}');
        }
        _ => json.push_str(&value.compact()?),
    }
    Ok(())
}

fn pretty(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let documents = call.texts(0);
    call.map_texts(|row, json| {
        let mut depth = 0;
        let mut previous = "";
        for token in JsonValue::parse_shallow(documents.at(row))?.tokens() {
            let has_opened = matches!(previous, "[" | "{");
            let closes = matches!(token, "]" | "}");
            depth = depth + usize::from(has_opened) - usize::from(closes);
            if has_opened != closes || previous == "," {
                json.push('\n');
                json.extend(std::iter::repeat_n(INDENT, depth));
            }
            json.push_str(if token == ":" { ": " } else { token });
            previous = token;
        }
        Ok(())
    })
}

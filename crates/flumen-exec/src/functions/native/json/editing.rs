//! Sets and removes the value at a path in JSON.

use std::ops::Range;

use arrow::array::{ArrayRef, StringArray};
use flumen_base::Result;

use super::path::{JsonPath, PathStep};
use super::reading::check_path;
use super::value::{JsonKind, JsonValue, write_separator, write_string};
use crate::functions::native::call::{LastParsed, NativeCall};
use crate::functions::native::overload::Takes::{Json, Printed, Text};
use crate::functions::native::overload::{Gives, Overload, overload};

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("json_set", &[Json, Text, Printed], Gives::Text, |call| {
        write(call, WriteWhere::Anywhere)
    })
    .checked_by(check_path),
    overload("json_insert", &[Json, Text, Printed], Gives::Text, |call| {
        write(call, WriteWhere::Absent)
    })
    .checked_by(check_path),
    overload(
        "json_replace",
        &[Json, Text, Printed],
        Gives::Text,
        |call| write(call, WriteWhere::Present),
    )
    .checked_by(check_path),
    overload("json_remove", &[Json, Text], Gives::Text, remove).checked_by(check_path),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum WriteWhere {
    Anywhere,
    Absent,
    Present,
}

/// Has `change` make each row's result of its compact document and its path.
fn edit(
    call: &NativeCall<'_>,
    change: impl Fn(usize, JsonValue<'_>, &JsonPath) -> Result<Option<String>>,
) -> Result<ArrayRef> {
    let documents = call.texts(0);
    let paths = call.texts(1);
    let mut last_path = LastParsed::new();
    call.map_optional::<StringArray, _>(|row| {
        let path = last_path.get(paths.at(row), JsonPath::parse_to_one)?;
        let compact = JsonValue::parse(documents.at(row))?.compact()?;
        change(row, JsonValue::parse(&compact)?, path)
    })
}

fn write(call: &NativeCall<'_>, place: WriteWhere) -> Result<ArrayRef> {
    let values = call.texts(2);
    edit(call, |row, root, path| {
        let value = JsonValue::parse(values.at(row))?.compact()?;
        let (found, missing) = follow(root, &path.0);
        let range = range_in(root, found);
        let mut json = root.as_written().to_owned();
        if missing.is_empty() {
            if place != WriteWhere::Absent {
                json.replace_range(range, &value);
            }
        } else if place != WriteWhere::Present
            && let Some(extended) = extended(found, missing, &value)
        {
            json.replace_range(range, &extended);
        }
        Ok(Some(json))
    })
}

/// The last value that the steps lead to, and the steps that find nothing from there.
fn follow<'a, 's>(
    mut value: JsonValue<'a>,
    mut steps: &'s [PathStep],
) -> (JsonValue<'a>, &'s [PathStep]) {
    while let [step, rest @ ..] = steps
        && let Some(inner) = step.find(value)
    {
        value = inner;
        steps = rest;
    }
    (value, steps)
}

/// Where a value is in the text of `root`, of which it is a part.
fn range_in(root: JsonValue<'_>, part: JsonValue<'_>) -> Range<usize> {
    let start = part.as_written().as_ptr().addr() - root.as_written().as_ptr().addr();
    start..start + part.as_written().len()
}

/// `parent` with `value` at the end of steps that it lacks, unless they cannot be added: only an
/// object takes a member, and only the end of an array takes an item.
fn extended(parent: JsonValue<'_>, steps: &[PathStep], value: &str) -> Option<String> {
    let written = parent.as_written();
    let length = parent.items().count();
    let (opened, bracket) = match parent.kind() {
        JsonKind::Array | JsonKind::Object => written.split_at(written.len() - 1),
        _ => return None,
    };
    let mut json = opened.to_owned();
    write_separator(&mut json);
    match (bracket, &steps[0]) {
        ("}", PathStep::Member(name) | PathStep::MemberOrIndex(name)) => {
            write_string(name, &mut json);
            json.push(':');
        }
        ("]", PathStep::End) => {}
        ("]", PathStep::Index(index)) if usize::try_from(*index) == Ok(length) => {}
        ("]", PathStep::MemberOrIndex(index)) if index == "-" || index.parse() == Ok(length) => {}
        _ => return None,
    }
    let mut closers = vec![bracket];
    for step in &steps[1..] {
        match step {
            PathStep::Member(name) | PathStep::MemberOrIndex(name) => {
                json.push('{');
                write_string(name, &mut json);
                json.push(':');
                closers.push("}");
            }
            PathStep::End | PathStep::Index(0) => {
                json.push('[');
                closers.push("]");
            }
            _ => return None,
        }
    }
    json.push_str(value);
    json.extend(closers.into_iter().rev());
    Some(json)
}

/// Nothing is left of a document whose root is removed.
fn remove(call: &NativeCall<'_>) -> Result<ArrayRef> {
    edit(call, |_, root, path| {
        let Some((last, to_parent)) = path.0.split_last() else {
            return Ok(None);
        };
        let mut json = root.as_written().to_owned();
        if let (parent, []) = follow(root, to_parent)
            && let Some(value) = last.find(parent)
        {
            let mut range = range_in(root, value);
            let mut members = parent.members();
            if let Some((key, _)) = members.find(|(_, member)| range_in(root, *member) == range) {
                range.start = range_in(root, key).start;
            }
            if json[range.end..].starts_with(',') {
                range.end += 1;
            } else if json[..range.start].ends_with(',') {
                range.start -= 1;
            }
            json.replace_range(range, "");
        }
        Ok(Some(json))
    })
}

//! Measures text, and cuts it into pieces.

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::functions::string::contains;
use datafusion::functions::unicode::character_length;
use flumen_base::Result;

use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::{Bool, Int, Printed, Text};
use crate::functions::native::overload::{Gives, Overload, overload};

const PATH_SEPARATORS: [char; 2] = ['/', '\\'];

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("length", &[Printed], Gives::Int, |call| {
        call.delegate(&character_length(), DataType::Int32)
    }),
    overload("contains", &[Text, Text], Gives::Bool, |call| {
        call.delegate(&contains(), DataType::Boolean)
    }),
    overload("substr", &[Printed, Int, Int], Gives::Text, substr).optional(1),
    overload("list_slice", &[Text, Int, Int], Gives::Text, slice),
    overload("string_split", &[Text, Text], Gives::Texts, string_split),
    overload("split_part", &[Text, Text, Int], Gives::Text, split_part),
    overload("unicode", &[Text], Gives::Int, unicode),
    overload("parse_filename", &[Text, Bool], Gives::Text, parse_filename).optional(1),
    overload("parse_dirpath", &[Text], Gives::Text, parse_dirpath),
    overload("parse_path", &[Text], Gives::Texts, parse_path),
];

/// The characters from `start` up to `end`, which count from 0 and may lie outside the text.
fn characters(text: &str, start: i64, end: i64) -> &str {
    let clamp = |position: i64| position.clamp(0, text.len() as i64) as usize;
    let start = clamp(start);
    let end = clamp(end).max(start);
    if text.as_bytes()[..end].is_ascii() {
        return &text[start..end];
    }
    let skip = |text: &str, count| {
        text.char_indices()
            .nth(count)
            .map_or(text.len(), |(at, _)| at)
    };
    let rest = &text[skip(text, start)..];
    &rest[..skip(rest, end - start)]
}

/// A position from 1, or from the end if it is negative, as the number of characters before it.
fn characters_before(text: &str, position: i64) -> i64 {
    if position < 0 {
        text.chars().count() as i64 + position
    } else {
        position - 1
    }
}

/// A negative count takes the characters before the start.
fn substr(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    let starts = call.ints(1);
    let counts = call.has(2).then(|| call.ints(2));
    call.map_optional::<StringArray, _>(|row| {
        let text = texts.at(row);
        let start = characters_before(text, starts.at(row));
        let end = counts.map_or(i64::MAX, |counts| start.saturating_add(counts.at(row)));
        Ok(Some(characters(text, start.min(end), start.max(end))))
    })
}

fn slice(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    let firsts = call.ints(1);
    let lasts = call.ints(2);
    call.map_optional::<StringArray, _>(|row| {
        let text = texts.at(row);
        let start = characters_before(text, firsts.at(row));
        let end = characters_before(text, lasts.at(row)) + 1;
        Ok(Some(characters(text, start, end)))
    })
}

fn string_split(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    let separators = call.texts(1);
    call.map_text_lists(|row, pieces| {
        let text = texts.at(row);
        match separators.at(row) {
            "" => pieces.extend(text.split_inclusive(|_| true).map(Some)),
            separator => pieces.extend(text.split(separator).map(Some)),
        }
        Ok(())
    })
}

/// An item of `string_split`, or empty text.
fn split_part(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    let separators = call.texts(1);
    let positions = call.ints(2);
    call.map_optional::<StringArray, _>(|row| {
        let text = texts.at(row);
        let separator = separators.at(row);
        let position = positions.at(row);
        let Some(skipped) = (position.unsigned_abs() as usize).checked_sub(1) else {
            return Ok(Some(""));
        };
        let piece = match (separator.as_bytes(), position > 0) {
            ([], true) => text.split_inclusive(|_| true).nth(skipped),
            ([], false) => text.split_inclusive(|_| true).nth_back(skipped),
            (&[byte], true) => text.split(char::from(byte)).nth(skipped),
            (&[byte], false) => text.rsplit(char::from(byte)).nth(skipped),
            (_, true) => text.split(separator).nth(skipped),
            // A search from the end would cut `a:::b` at another `::`.
            (_, false) => {
                let last = text.matches(separator).count();
                let index = last.checked_sub(skipped);
                index.and_then(|index| text.split(separator).nth(index))
            }
        };
        Ok(Some(piece.unwrap_or_default()))
    })
}

fn unicode(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.map::<Int64Type>(|row| {
        Ok(texts
            .at(row)
            .chars()
            .next()
            .map_or(-1, |first| first as i64))
    })
}

fn parse_filename(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let paths = call.texts(0);
    let trims_extension = call.has(1).then(|| call.bools(1));
    call.map_optional::<StringArray, _>(|row| {
        let path = paths.at(row);
        let name = path.rsplit(PATH_SEPARATORS).next().unwrap_or(path);
        Ok(Some(match name.rsplit_once('.') {
            Some((stem, _)) if trims_extension.is_some_and(|trims| trims.at(row)) => stem,
            _ => name,
        }))
    })
}

fn parse_dirpath(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let paths = call.texts(0);
    call.map_optional::<StringArray, _>(|row| {
        let parts = paths.at(row).rsplit_once(PATH_SEPARATORS);
        Ok(Some(parts.map_or("", |(folder, _)| folder)))
    })
}

fn parse_path(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let paths = call.texts(0);
    call.map_text_lists(|row, parts| {
        let path = paths.at(row);
        if path.starts_with(PATH_SEPARATORS) {
            parts.append_value(&path[..1]);
        }
        let names = path.split(PATH_SEPARATORS).filter(|name| !name.is_empty());
        parts.extend(names.map(Some));
        Ok(())
    })
}

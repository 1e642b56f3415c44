//! Encodes values as `key=value` folders, in the way of Hive, Spark, DuckDB and pyarrow.

use arrow::array::Array;
use flumen_base::{Error, Result};
use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::excerpt::excerpt;
use crate::write::print::to_text;

/// The value that stands for null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// The longest name that common file systems take.
const MAX_NAME_BYTES: usize = 255;

/// The name of the folder for the value of `field` in one row. Every value gives a safe name, and
/// reads back unchanged.
pub fn partition_folder(field: &str, values: &dyn Array, row: usize) -> Result<String> {
    let text = to_text(&values.slice(row, 1))?;
    // Readers skip folders that start with `.` or `_`, and DuckDB takes the word `NULL` for null.
    let key = escape(field, field.starts_with(['.', '_']));
    let value = match text.iter().next().flatten() {
        Some(value) => escape(value, value == NULL || value.eq_ignore_ascii_case("null")),
        None => NULL.into(),
    };
    let name = format!("{key}={value}");
    if name.len() > MAX_NAME_BYTES {
        let value = excerpt(text.value(0).as_bytes());
        return Err(Error::data(format!(
            "`{value}` in the field `{field}` is too long for the name of a folder"
        ))
        .with_hint(format!(
            "a name holds {MAX_NAME_BYTES} bytes: partition by a shorter field, such as \
             `md5({field})`"
        )));
    }
    Ok(name)
}

/// Percent-encodes the characters that a folder's name cannot hold and, if `escape_first`, the
/// first character whatever it is.
fn escape(text: &str, escape_first: bool) -> String {
    let mut name = String::new();
    for (at, character) in text.char_indices() {
        // Windows drops a dot from the end of a name.
        let inner_dot = character == '.' && at + 1 < text.len();
        let plain = character.is_alphanumeric() || matches!(character, '-' | '_') || inner_dot;
        // Hive and Spark take each `%XX` for one character, so only ASCII can be escaped.
        if !character.is_ascii() || plain && !(at == 0 && escape_first) {
            name.push(character);
        } else {
            name.push_str(percent_encode_byte(character as u8));
        }
    }
    name
}

/// Decodes the key or the value in a folder's name. One that does not decode to UTF-8 is returned
/// as it is.
pub(crate) fn unescape(part: &str) -> String {
    percent_decode_str(part)
        .decode_utf8()
        .unwrap_or(part.into())
        .into()
}

/// Decodes the value in a folder's name, which may be null.
pub(crate) fn value(part: &str) -> Option<String> {
    (part != NULL).then(|| unescape(part))
}

/// The field and the value that a [`partition_folder`] stands for.
pub fn partition_pair(folder: &str) -> Option<(String, Option<String>)> {
    let (key, text) = folder.split_once('=')?;
    Some((unescape(key), value(text)))
}

//! Quoting text for a pipeline file, for the commands that write one.

use std::fmt::Write;

use flumen_graph::{Error, ReadOptions, Result};
use serde_json::Value;

/// Writes a `read` step with the options that differ from their defaults.
///
/// ```
/// use flumen_graph::ReadOptions;
///
/// let options = ReadOptions { delimiter: Some(";".into()), skip: Some(2), ..Default::default() };
/// let step = flumen_spec::read_step("US$.csv", &options)?;
/// assert_eq!(step, "read: {path: 'US$$.csv', delimiter: ';', skip: 2}");
/// # Ok::<(), flumen_graph::Error>(())
/// ```
pub fn read_step(path: &str, options: &ReadOptions) -> Result<String> {
    let options = serde_json::to_value(options).map_err(Error::internal)?;
    let defaults = serde_json::to_value(ReadOptions::default()).map_err(Error::internal)?;
    let mut written = String::new();
    for (key, value) in options.as_object().into_iter().flatten() {
        if *value != defaults[key] {
            written += &format!(", {key}: {}", inline_yaml(value));
        }
    }
    let path = yaml_text(path);
    if written.is_empty() {
        Ok(format!("read: {path}"))
    } else {
        Ok(format!("read: {{path: {path}{written}}}"))
    }
}

/// Writes JSON as YAML on one line.
fn inline_yaml(value: &Value) -> String {
    match value {
        Value::String(text) => yaml_text(text),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(inline_yaml).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(entries) => {
            let entries: Vec<String> = entries
                .iter()
                .map(|(key, value)| format!("{}: {}", yaml_text(key), inline_yaml(value)))
                .collect();
            format!("{{{}}}", entries.join(", "))
        }
        other => other.to_string(),
    }
}

/// Writes a path, a name or an option as a YAML value in which no `$` starts a parameter. A
/// `${env:NAME}` still refers to a secret.
pub fn yaml_text(text: &str) -> String {
    yaml_value(&text.replace('$', "$$").replace("$${env:", "${env:"))
}

/// Writes `text` as a YAML value that reads back unchanged, even inside brackets or braces.
///
/// ```
/// use flumen_spec::yaml_value;
///
/// assert_eq!(yaml_value("data/*.csv"), "data/*.csv");
/// assert_eq!(yaml_value("it's, #1"), "'it''s, #1'");
/// assert_eq!(yaml_value("null"), "'null'");
/// assert_eq!(yaml_value("a\tb"), r#""a\tb""#);
/// ```
pub fn yaml_value(text: &str) -> String {
    if is_plain_scalar(text) {
        return text.into();
    }
    if !text.contains(needs_escape) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let mut escaped = String::new();
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' | '\t' | '\n' | '\r' => write!(escaped, "{}", c.escape_default()),
            _ if needs_escape(c) => write!(escaped, "\\u{:04x}", u32::from(c)),
            _ => escaped.write_char(c),
        };
    }
    format!("\"{escaped}\"")
}

/// Whether text is safe without quotes. This is stricter than YAML, so that no text turns into a
/// number, a boolean or null.
fn is_plain_scalar(text: &str) -> bool {
    let is_keyword = ["null", "true", "false"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    text.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '/')
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "_-./*() ".contains(c))
        && !text.ends_with(' ')
        && !is_keyword
}

/// Whether a character can be written only as an escape, in double quotes.
fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

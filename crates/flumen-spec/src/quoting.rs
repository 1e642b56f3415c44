//! Writing text into a pipeline file.

use std::fmt::Write;

use flumen_graph::{Error, ReadOptions, Result};
use serde_json::Value;

/// A `read` step with those of these options that are set.
///
/// ```
/// let options = flumen_graph::ReadOptions { delimiter: Some(";".into()), skip: Some(2), ..Default::default() };
/// assert_eq!(flumen_spec::read_step("US$.csv", &options)?, "read: {path: 'US$$.csv', delimiter: ';', skip: 2}");
/// # Ok::<(), flumen_graph::Error>(())
/// ```
pub fn read_step(path: &str, options: &ReadOptions) -> Result<String> {
    let as_json = |options| serde_json::to_value(options).map_err(Error::internal);
    let default = ReadOptions::default();
    let (options, default) = (as_json(options)?, as_json(&default)?);
    let set = options
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| **value != default[key]);
    let set: String = set
        .map(|(key, value)| format!(", {key}: {}", option(value)))
        .collect();
    let path = yaml_text(path);
    Ok(if set.is_empty() {
        format!("read: {path}")
    } else {
        format!("read: {{path: {path}{set}}}")
    })
}

fn option(value: &Value) -> String {
    match value {
        Value::String(text) => yaml_text(text),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(option).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(entries) => {
            let entries = entries
                .iter()
                .map(|(key, value)| format!("{}: {}", yaml_text(key), option(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// A path, a name or an option as a YAML value in which no `$` is a parameter. A secret stays one.
pub fn yaml_text(text: &str) -> String {
    yaml_value(&text.replace('$', "$$").replace("$${env:", "${env:"))
}

/// `text` as a YAML value that reads back as exactly that, inside brackets and braces too.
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
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '/')
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "_-./*() ".contains(c))
        && !text.ends_with(' ')
        && !["null", "true", "false"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word));
    let needs_escape = |c: char| {
        c.is_control()
            || matches!(
                c,
                '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
    };
    if is_plain {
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

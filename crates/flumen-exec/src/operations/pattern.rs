//! The regular expressions of `parse` and `split`.

use flumen_base::{Error, Result};
use regex::Regex;

/// Compiles a user's pattern.
pub(super) fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        // The earlier lines repeat the pattern, with a caret below it.
        let message = error.to_string();
        let last_line = message.lines().last().unwrap_or_default();
        let why = last_line.trim_start_matches("error: ");
        Error::mistake(format!("`{pattern}` is not a regular expression: {why}"))
    })
}

/// The names of a pattern's named groups, which are the fields that `parse` makes. A pattern with
/// none is a mistake.
pub fn group_names(pattern: &str) -> Result<Vec<String>> {
    let regex = compile(pattern)?;
    let names: Vec<String> = regex.capture_names().flatten().map(String::from).collect();
    if names.is_empty() {
        return Err(Error::mistake("the pattern has no named group")
            .with_hint(r"name one as in `(?<status>\d+)`"));
    }
    Ok(names)
}

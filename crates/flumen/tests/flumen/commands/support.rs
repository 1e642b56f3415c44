//! Sample data for the commands, and masking of what they print.

use std::sync::LazyLock;

use regex::Regex;

/// Replaces every duration in a text with `[time]`.
pub fn without_times(text: &str) -> String {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b\d+(\.\d)? (ms|s|min \d\d s)\b").unwrap());
    TIME.replace_all(text, "[time]").into()
}

/// CSV of so many rows, in which `n` counts from 0 and `key` takes seven values in turn.
pub fn numbers(rows: usize) -> String {
    let lines = (0..rows).map(|n| format!("{n},k{}\n", n % 7));
    format!("n,key\n{}", lines.collect::<String>())
}

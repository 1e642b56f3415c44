//! Numbers and users' text, as people are shown them.

use std::borrow::Cow;
use std::time::Duration;

/// `1,234,567`.
pub(crate) fn number(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

/// `1 row`, `2 rows`.
pub(crate) fn plural(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        number(count),
        if count == 1 { "" } else { "s" }
    )
}

/// `12 bytes`, `1.5 MB`.
pub(crate) fn size(bytes: u64) -> String {
    let mut scaled = bytes as f64;
    for unit in ["bytes", "kB", "MB", "GB", "TB"] {
        if scaled < 999.5 {
            return format!(
                "{scaled:.*} {unit}",
                usize::from(unit != "bytes" && scaled < 99.95)
            );
        }
        scaled /= 1000.0;
    }
    format!("{scaled:.1} PB")
}

/// `0.4 ms`, `12 ms`, `3.2 s`, `4 min 05 s`, `1 h 02 min`.
pub(crate) fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    match duration.as_micros() {
        ..9_950 => format!("{:.1} ms", duration.as_secs_f64() * 1000.0),
        9_950..999_500 => format!("{:.0} ms", duration.as_secs_f64() * 1000.0),
        _ if seconds < 60 => format!("{:.1} s", duration.as_secs_f64()),
        _ if seconds < 3600 => format!("{} min {:02} s", seconds / 60, seconds % 60),
        _ => format!("{} h {:02} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// One line, with escapes for the characters that would steer a terminal, reorder the line or break XML.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_odd = |c: char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_odd) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if is_odd(c) {
                c.escape_default().to_string()
            } else {
                c.into()
            }
        })
        .collect::<String>()
        .into()
}

/// As [`printable`], but lines stay lines.
pub(crate) fn printable_lines(text: &str) -> String {
    text.split('\n')
        .map(printable)
        .collect::<Vec<_>>()
        .join("\n")
}

//! Formats numbers, sizes, times and users' text for people to read.

use std::borrow::Cow;
use std::time::Duration;

/// A number with separators, such as `1,234,567`.
pub(crate) fn format_number(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", format_number(number / 1000), number % 1000)
    }
}

/// A count with its noun, such as `1 row` or `2 rows`.
pub(crate) fn plural(count: u64, noun: &str) -> String {
    let suffix = if count == 1 { "" } else { "s" };
    format!("{} {noun}{suffix}", format_number(count))
}

/// A size in decimal units with at most three digits, such as `12 bytes`, `1.5 MB` or `150 MB`.
pub(crate) fn format_size(bytes: u64) -> String {
    let mut scaled = bytes as f64;
    for unit in ["bytes", "kB", "MB", "GB", "TB"] {
        // The bounds are the values at which rounding would add a digit.
        if scaled < 999.5 {
            let has_decimal = unit != "bytes" && scaled < 99.95;
            let decimals = usize::from(has_decimal);
            return format!("{scaled:.decimals$} {unit}");
        }
        scaled /= 1000.0;
    }
    format!("{scaled:.1} PB")
}

/// A time such as `0.4 ms`, `12 ms`, `3.2 s`, `4 min 05 s` or `1 h 02 min`.
pub(crate) fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let milliseconds = duration.as_secs_f64() * 1000.0;
    if duration < Duration::from_micros(9_950) {
        format!("{milliseconds:.1} ms")
    } else if duration < Duration::from_micros(999_500) {
        format!("{milliseconds:.0} ms")
    } else if seconds < 60 {
        format!("{:.1} s", duration.as_secs_f64())
    } else if seconds < 3600 {
        format!("{} min {:02} s", seconds / 60, seconds % 60)
    } else {
        format!("{} h {:02} min", seconds / 3600, seconds / 60 % 60)
    }
}

/// Makes a user's text safe to show on one line, by escaping the characters that are not.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Like [`printable`], but keeps the line breaks.
pub(crate) fn printable_lines(text: &str) -> String {
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    lines.join("\n")
}

/// Whether a character could steer a terminal, reorder the text around it, or make XML invalid.
fn needs_escape(c: char) -> bool {
    let is_bidi_control = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_noncharacter = matches!(c, '\u{fffe}' | '\u{ffff}');
    c.is_control() || is_bidi_control || is_noncharacter
}

//! Recognises text whose natural order is not that of its bytes, such as `9:30` or `Jan 2024`, and
//! words that stand for no value.

use super::amount::unit_length;
use super::datetime::{is_weekday, month_number};

/// Words that stand for a missing value.
const PLACEHOLDERS: [&str; 21] = [
    "na", "n/a", "n.a.", "#n/a", "nd", "n.d.", "null", "nil", "none", "missing", "unknown", "-",
    "--", "–", "—", ".", "..", "...", "…", ":", "?",
];
/// The length of `Wednesday, 30 September 2024 10:00:00.000 +0200 (CEST)`, with some to spare.
const MAX_DATE_BYTES: usize = 60;

pub(crate) fn is_placeholder(text: &[u8]) -> bool {
    // The first letter rules out most words without a search.
    let may_be_one = text.first().is_some_and(|first| {
        !first.is_ascii_alphabetic() || matches!(first.to_ascii_lowercase(), b'n' | b'm' | b'u')
    });
    may_be_one
        && PLACEHOLDERS
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether `text` starts with a word that no amount or date starts with, as `ORD-123` does.
pub(super) fn starts_with_other_word(text: &[u8]) -> bool {
    let letters = text.iter().position(|byte| !byte.is_ascii_alphabetic());
    let word = &text[..letters.unwrap_or(text.len())];
    !matches!(word, [] | [b'Q'])
        && month_number(word).is_none()
        && !is_weekday(word)
        && unit_length(text).is_none()
}

pub(crate) fn is_year(text: &[u8]) -> bool {
    matches!(text, [b'1', b'8' | b'9', _, _] | [b'2', b'0', _, _])
        && text.iter().all(u8::is_ascii_digit)
}

/// For a time such as `9:30`, `26:00:15.5` or `1:05 PM`, the digits of its hours and whether it is
/// on the 12-hour clock.
pub(super) fn clock_shape(text: &[u8]) -> Option<(usize, bool)> {
    let hours = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let [b':', b'0'..=b'5', b'0'..=b'9', rest @ ..] = &text[hours..] else {
        return None;
    };
    let half = match rest {
        [] | [b':', b'0'..=b'5', b'0'..=b'9', ..] | [b'.' | b' ' | 0xe2, ..] => rest
            .iter()
            .position(|byte| !byte.is_ascii_digit() && !b":.,".contains(byte))
            .map_or(&[][..], |start| &rest[start..]),
        half => half,
    };
    let half = str::from_utf8(half).ok()?.trim_start();
    let is_half = ["am", "pm", "a.m.", "p.m."]
        .iter()
        .any(|word| half.eq_ignore_ascii_case(word));
    ((1..=3).contains(&hours) && (half.is_empty() || is_half)).then_some((hours, is_half))
}

/// Whether `text` is a month, a quarter or a date in a spelling that only `date_format` can read:
/// `Jan 2024`, `3/2024`, `2024-3`, `Q1 2024` or `Tue Jan  2 10:00:00 EST 2024`.
pub(super) fn is_unparsed_date(text: &[u8]) -> bool {
    match text {
        [b'Q', b'1'..=b'4', b' ' | b'-' | b'/', year @ ..]
        | [b'1'..=b'9', b'/' | b'-', year @ ..]
        | [b'0', b'1'..=b'9', b'/' | b'-', year @ ..]
        | [b'1', b'0'..=b'2', b'/' | b'-', year @ ..]
            if is_year(year) =>
        {
            return true;
        }
        // With two digits for the month, the text has the right order.
        [year @ .., b'-' | b'/', b'1'..=b'9'] if is_year(year) => return true,
        _ if text.len() > MAX_DATE_BYTES || !text.iter().any(u8::is_ascii_digit) => return false,
        _ => {}
    }
    let has_time = text.contains(&b':');
    let mut months = 0;
    for word in text.split(|byte| !byte.is_ascii_alphabetic()) {
        let is_zone = has_time && word.len() <= 4 && word.iter().all(u8::is_ascii_uppercase);
        let is_filler = matches!(
            word,
            b"" | b"st" | b"nd" | b"rd" | b"th" | b"at" | b"am" | b"pm"
        );
        if month_number(word).is_some() {
            months += 1;
        } else if !(is_filler || is_zone || is_weekday(word)) {
            return false;
        }
    }
    months == 1
}

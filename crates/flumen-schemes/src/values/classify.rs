//! Classifies one value: whether it is a number, a date or text, and how it is spelled.

use chrono::{Datelike, Timelike};
use flumen_kernels::TextCell;

use super::amount::{bare_number, is_in_cents};
use super::datetime::{DateCandidates, ParsedDateTime, month_number};
use super::flags::{ValueFlags, ValueKind};
use super::number::{DecimalMark, NumberNotation, ParsedNumber, is_exponent_code, non_finite};
use super::rules::ValueRules;
use super::shape::{clock_shape, is_placeholder, is_unparsed_date, starts_with_other_word};
use super::trim::trim;

/// The flags of one value and, for a number, its digits before and after the mark. A number with
/// two readings has no digits here; they are counted once its file's decimal mark is known.
#[derive(Default)]
pub(super) struct ClassifiedValue {
    pub flags: ValueFlags,
    pub whole: usize,
    pub scale: usize,
    /// See [`TypeStats::widths`](super::stats::TypeStats::widths).
    pub widths: u64,
    /// See [`TypeStats::months`](super::stats::TypeStats::months).
    pub months: u16,
}

/// Classifies a cell, given its trimmed `text`. `lenient` is for a field whose type is declared,
/// where `007` is a number.
pub(super) fn classify(
    text: &[u8],
    cell: TextCell,
    rules: &ValueRules,
    lenient: bool,
) -> ClassifiedValue {
    let only = |flags| ClassifiedValue {
        flags,
        ..ClassifiedValue::default()
    };
    if text.is_empty() {
        return only(ValueFlags::BLANK.when(!cell.is_null()));
    }
    if !text.iter().any(u8::is_ascii_digit) {
        if let Some(month) = month_number(text.strip_suffix(b".").unwrap_or(text)) {
            return ClassifiedValue {
                months: 1 << month,
                ..only(ValueFlags::TEXT | ValueFlags::MONTH_NAME)
            };
        }
        return only(classify_word(text, lenient || !cell.has(TextCell::STRING)));
    }
    if rules.date_format.is_none() && starts_with_other_word(text) {
        return only(ValueFlags::TEXT | ValueFlags::WORDS);
    }
    if (lenient || !cell.has(TextCell::STRING))
        && !text[0].is_ascii_alphabetic()
        && let Some(mut value) = classify_number(text, cell, rules, lenient)
    {
        let format = rules
            .date_format
            .as_ref()
            .filter(|format| lenient || format.is_distinctive);
        if let Some(datetime) = format.and_then(|format| format.parse(text)) {
            value.flags = value.flags.without(ValueFlags::NUMBER)
                | ValueFlags::DIGIT_DATE
                | date_flags(datetime);
        }
        return value;
    }
    let DateCandidates {
        day_first,
        month_first,
        short_year,
    } = parse_date_candidates(text, cell, rules);
    let (datetime, order) = match (day_first, month_first) {
        (Some(one), Some(other)) => (one, ValueFlags::EITHER_ORDER.when(one != other)),
        (Some(datetime), None) => (datetime, ValueFlags::DAY_FIRST),
        (None, Some(datetime)) => (datetime, ValueFlags::MONTH_FIRST),
        (None, None) => return classify_text(text, cell, rules, lenient),
    };
    let spelling = if short_year {
        ValueFlags::SHORT_YEAR
    } else {
        order | date_flags(datetime)
    };
    only(ValueFlags::DATE | spelling)
}

/// Classifies a value that has no digit. It is text, unless it `may_be_typed` and is one of a few
/// short words.
fn classify_word(text: &[u8], may_be_typed: bool) -> ValueFlags {
    match text {
        _ if text.len() > "-infinity".len() => ValueFlags::TEXT | ValueFlags::WORDS,
        _ if may_be_typed && non_finite(text).is_some() => ValueFlags::NUMBER | ValueFlags::FLOAT,
        _ if may_be_typed && boolean(text).is_some() => ValueFlags::BOOL,
        _ if is_placeholder(text) => ValueFlags::TEXT | ValueFlags::PLACEHOLDER,
        _ => ValueFlags::TEXT | ValueFlags::WORDS,
    }
}

/// Classifies a value that has digits, but is no plain number or date.
fn classify_text(
    text: &[u8],
    cell: TextCell,
    rules: &ValueRules,
    lenient: bool,
) -> ClassifiedValue {
    let shaped = |flags, widths| ClassifiedValue {
        flags: ValueFlags::TEXT | flags,
        widths,
        ..ClassifiedValue::default()
    };
    if cell.has(TextCell::STRING) {
        if text.iter().all(u8::is_ascii_digit) {
            return shaped(ValueFlags::QUOTED_NUMBER, 1 << text.len().min(63));
        }
        if classify_number(text, cell, rules, false)
            .is_some_and(|number| number.flags.any(ValueFlags::NUMBER))
        {
            return shaped(ValueFlags::QUOTED_NUMBER | ValueFlags::UNSORTABLE, 0);
        }
    }
    if let Some((hour_digits, is_12_hour)) = clock_shape(text) {
        let flags = ValueFlags::CLOCK | ValueFlags::UNSORTABLE.when(is_12_hour);
        return shaped(flags, 1 << hour_digits);
    }
    if !is_telephone(text)
        && let Some(bare) = bare_number(text)
        && let Some(number) = classify_number(&bare, cell, rules, lenient)
    {
        return if lenient && !rules.bare_numbers && !is_in_cents(text) {
            number
        } else {
            shaped(ValueFlags::ADORNED, 0)
        };
    }
    if is_unparsed_date(text) {
        return shaped(ValueFlags::UNPARSED_DATE, 0);
    }
    shaped(ValueFlags::WORDS, 0)
}

fn classify_number(
    text: &[u8],
    cell: TextCell,
    rules: &ValueRules,
    lenient: bool,
) -> Option<ClassifiedValue> {
    let has = |byte| text.contains(&byte);
    let (number, notation) = match numbers(text, cell, rules, lenient) {
        (Some(one), Some(other)) if one != other => {
            let either = if has(b'.') {
                ValueFlags::EITHER_POINT
            } else {
                ValueFlags::EITHER_COMMA
            };
            return Some(ClassifiedValue {
                flags: ValueFlags::NUMBER | either,
                ..ClassifiedValue::default()
            });
        }
        (Some(number), None) => (number, ValueFlags::POINT.when(has(b'.') || has(b','))),
        (None, Some(number)) => (number, ValueFlags::COMMA.when(has(b'.') || has(b','))),
        (number, _) => (number?, ValueFlags::NONE),
    };
    let long = number.is_long_integer();
    let huge = long
        && number
            .to_unscaled(0)
            .is_none_or(|units| i64::try_from(units).is_err());
    let kind = if !lenient && looks_like_code(text) {
        ValueFlags::CODE
    } else {
        ValueFlags::NUMBER
    };
    let size = ValueFlags::FLOAT.when(number.has_exponent)
        | ValueFlags::LONG.when(long)
        | ValueFlags::HUGE.when(huge)
        | ValueFlags::PRECISE.when(number.is_precise_fraction());
    Some(ClassifiedValue {
        flags: kind | notation | size,
        whole: number.whole(),
        scale: number.scale(),
        ..ClassifiedValue::default()
    })
}

/// Whether `text` has so many digits after a plus that it is more likely a telephone number.
fn is_telephone(text: &[u8]) -> bool {
    const SIGNED_DIGITS: usize = 6;
    text.strip_prefix(b"+").is_some_and(|digits| {
        digits.len() > SIGNED_DIGITS && digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b' '))
    })
}

/// Whether a number with thousands marks is more likely a telephone number or an IP address.
fn looks_like_code(number: &[u8]) -> bool {
    match number {
        [b'1'..=b'9', _, _, b' ', _, _, _, b' ', _, _, _] => true,
        [.., b'.', _, _, _, b'.', _, _, _] => str::from_utf8(number).is_ok_and(|text| {
            text.split('.').count() == 4 && text.split('.').all(|part| part.parse::<u8>().is_ok())
        }),
        _ => false,
    }
}

fn date_flags(datetime: ParsedDateTime) -> ValueFlags {
    let zone = if datetime.zoned {
        ValueFlags::ZONED
    } else {
        ValueFlags::UNZONED
    };
    ValueFlags::TIME.when(datetime.has_time)
        | zone
        | ValueFlags::NANOS.when(!datetime.at.nanosecond().is_multiple_of(1000))
        | ValueFlags::FAR.when(!(1678..2262).contains(&datetime.at.year()))
}

/// Parses `text` with a decimal point and with a decimal comma, and returns the results in that
/// order. A mark that the options rule out gives `None`.
pub(super) fn numbers(
    text: &[u8],
    cell: TextCell,
    rules: &ValueRules,
    lenient: bool,
) -> (Option<ParsedNumber>, Option<ParsedNumber>) {
    if !lenient && !cell.has(TextCell::LITERAL) && is_exponent_code(text) {
        return (None, None);
    }
    let parse = |mark| {
        NumberNotation {
            mark,
            thousands: rules.thousands.as_deref(),
            lenient,
        }
        .parse(text)
    };
    let known_mark = if cell.has(TextCell::LITERAL) {
        Some(DecimalMark::Point)
    } else {
        rules.decimal
    };
    match known_mark {
        Some(DecimalMark::Point) => (parse(DecimalMark::Point), None),
        Some(DecimalMark::Comma) => (None, parse(DecimalMark::Comma)),
        None => (parse(DecimalMark::Point), parse(DecimalMark::Comma)),
    }
}

/// Parses `text` as a date: by the `date_format` option, or else by the built-in spellings that do
/// not contradict it.
pub(super) fn parse_date_candidates(
    text: &[u8],
    cell: TextCell,
    rules: &ValueRules,
) -> DateCandidates {
    let known = || DateCandidates::parse(text).unwrap_or_default();
    let format = match &rules.date_format {
        Some(format) if !cell.has(TextCell::LITERAL) => format,
        _ => return known(),
    };
    match format.parse(text) {
        None if !format.contradicts_iso && format.order.is_some() => {
            DateCandidates::certain(known().in_order(format.order))
        }
        None if !format.contradicts_iso => known(),
        datetime => DateCandidates::certain(datetime),
    }
}

pub(super) fn boolean(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") {
        Some(true)
    } else if text.eq_ignore_ascii_case(b"false") {
        Some(false)
    } else {
        None
    }
}

/// The kind that a person would take a value for, for telling a header from the rows around it. So
/// `$9.00` and `007` are numbers, and `9:30` is a date.
pub(crate) fn kind_of(text: &[u8]) -> ValueKind {
    let flags = classify(trim(text), TextCell::NULL, &ValueRules::default(), true).flags;
    if flags.any(ValueFlags::CLOCK | ValueFlags::UNPARSED_DATE) {
        ValueKind::Date
    } else {
        flags.kind()
    }
}

/// The value of a number or an amount with a decimal point, and with a decimal comma.
pub(crate) fn amounts(
    text: &[u8],
    cell: TextCell,
    rules: &ValueRules,
) -> [Option<ParsedNumber>; 2] {
    match numbers(text, cell, rules, true) {
        (None, None) if !rules.bare_numbers && !is_in_cents(text) => match bare_number(text) {
            Some(bare) => numbers(&bare, cell, rules, true).into(),
            None => [None; 2],
        },
        readings => readings.into(),
    }
}

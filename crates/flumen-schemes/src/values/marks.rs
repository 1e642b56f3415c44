//! What one value says about the type of its field.

use std::ops::{BitAnd, BitOr, BitOrAssign};

use chrono::{Datelike, Timelike};
use flumen_kernels::TextCell;
use serde::{Deserialize, Serialize};

use super::moment::{Moment, Moments};
use super::number::{Notation, Number, non_finite};
use super::{DecimalMark, Rules};

/// A set of facts about values. Those of a field are the union of those of its values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Marks(u32);

impl Marks {
    pub const NONE: Self = Self(0);
    pub const TEXT: Self = Self(1);
    pub const NUMBER: Self = Self(1 << 1);
    pub const DATE: Self = Self(1 << 2);
    pub const BOOL: Self = Self(1 << 3);
    pub const LIST: Self = Self(1 << 4);
    pub const STRUCT: Self = Self(1 << 5);

    /// `1.5`: a number only with a decimal point.
    pub const POINT: Self = Self(1 << 6);
    /// `1,5`: a number only with a decimal comma.
    pub const COMMA: Self = Self(1 << 7);
    /// `1.234`: a number either way.
    pub const EITHER_POINT: Self = Self(1 << 8);
    /// `1,234`: a number either way.
    pub const EITHER_COMMA: Self = Self(1 << 9);
    /// It has an exponent, or is not finite.
    pub const FLOAT: Self = Self(1 << 10);
    /// A whole number that a float may not hold.
    pub const LONG: Self = Self(1 << 11);
    /// A whole number that 64 bits do not hold.
    pub const HUGE: Self = Self(1 << 12);
    /// `192.168.100.200` or `612 345 678`: a number only among other numbers.
    pub const CODE: Self = Self(1 << 13);
    /// `20240131` under a `date_format` that takes it: a date, unless it is among other numbers.
    pub const DIGIT_DATE: Self = Self(1 << 14);

    /// `31/01/2024`
    pub const DAY_FIRST: Self = Self(1 << 15);
    /// `01/31/2024`
    pub const MONTH_FIRST: Self = Self(1 << 16);
    /// `03/04/2024`
    pub const EITHER_ORDER: Self = Self(1 << 17);
    /// `31/01/24`
    pub const SHORT_YEAR: Self = Self(1 << 18);
    pub const TIME: Self = Self(1 << 19);
    pub const ZONED: Self = Self(1 << 20);
    pub const UNZONED: Self = Self(1 << 21);
    /// It has digits below the microsecond.
    pub const NANOS: Self = Self(1 << 22);
    /// It is outside the years that 64 bits of nanoseconds reach.
    pub const FAR: Self = Self(1 << 23);

    /// Not a fact about a value: a read of the whole file was given up because of this field.
    pub const RETRIED: Self = Self(1 << 24);

    /// Text that is empty or all spaces. It fits any type as null, but in a field of text it is a value.
    pub const BLANK: Self = Self(1 << 25);

    /// `$9.00`, `12%` or `(7.5)`: text, which a reader would take for a number.
    pub const ADORNED: Self = Self(1 << 26);

    const KINDS: Self = Self(0b11_1111);

    pub fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    pub fn all(self, of: Self) -> bool {
        self.0 & of.0 == of.0
    }

    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    /// The kind that all the values have.
    pub fn kind(self) -> Kind {
        let leanings =
            Self::TEXT.when(self.any(Self::CODE)) | Self::DATE.when(self.any(Self::DIGIT_DATE));
        match self & Self::KINDS | leanings.when(!self.any(Self::NUMBER)) {
            Self::NONE => Kind::Nothing,
            Self::NUMBER => Kind::Number,
            Self::DATE => Kind::Date,
            Self::BOOL => Kind::Bool,
            Self::LIST => Kind::List,
            Self::STRUCT => Kind::Struct,
            _ => Kind::Text,
        }
    }

    /// Whether the field is text whatever else is in it.
    pub fn is_text_for_good(self) -> bool {
        self.any(Self::TEXT) || (self & Self::KINDS).0.count_ones() > 1
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.with(other)
    }
}

impl BitOrAssign for Marks {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Marks {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// What sort of values a field has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Nothing,
    Number,
    Date,
    Bool,
    List,
    Struct,
    Text,
}

/// What one value says. A number that reads two ways has no digits here: they follow from its marks.
#[derive(Default)]
pub(super) struct Facts {
    pub marks: Marks,
    pub whole: usize,
    pub scale: usize,
}

/// Classifies the trimmed `text` of `cell`. `lenient` is for a field whose type is declared.
pub(super) fn classify(text: &[u8], cell: TextCell, rules: &Rules, lenient: bool) -> Facts {
    let only = |marks| Facts {
        marks,
        ..Facts::default()
    };
    if text.is_empty() {
        return only(Marks::BLANK.when(!cell.is_null()));
    }
    // Most text has no digit, and the few words that are values are short.
    if text.len() > "-infinity".len() && !text.iter().any(u8::is_ascii_digit) {
        return only(Marks::TEXT);
    }
    if lenient || !cell.has(TextCell::STRING) {
        if !text[0].is_ascii_alphabetic()
            && let Some(mut facts) = classify_number(text, cell, rules, lenient)
        {
            let format = rules
                .date_format
                .as_ref()
                .filter(|format| lenient || format.is_telling);
            if let Some(moment) = format.and_then(|format| format.parse(text)) {
                facts.marks =
                    facts.marks.without(Marks::NUMBER) | Marks::DIGIT_DATE | moment_marks(moment);
            }
            return facts;
        }
        if non_finite(text).is_some() {
            return only(Marks::NUMBER | Marks::FLOAT);
        }
        if boolean(text).is_some() {
            return only(Marks::BOOL);
        }
    }
    let Moments {
        day_first,
        month_first,
        short_year,
    } = moments(text, cell, rules);
    let (moment, order) = match (day_first, month_first) {
        (Some(one), Some(other)) => (one, Marks::EITHER_ORDER.when(one != other)),
        (Some(moment), None) => (moment, Marks::DAY_FIRST),
        (None, Some(moment)) => (moment, Marks::MONTH_FIRST),
        (None, None) => return only(Marks::TEXT | Marks::ADORNED.when(is_adorned(text, rules))),
    };
    only(
        Marks::DATE
            | if short_year {
                Marks::SHORT_YEAR
            } else {
                order | moment_marks(moment)
            },
    )
}

fn classify_number(text: &[u8], cell: TextCell, rules: &Rules, lenient: bool) -> Option<Facts> {
    let has = |byte| text.contains(&byte);
    let (number, notation) = match numbers(text, cell, rules, lenient) {
        (Some(one), Some(other)) if one != other => {
            let either = if has(b'.') {
                Marks::EITHER_POINT
            } else {
                Marks::EITHER_COMMA
            };
            return Some(Facts {
                marks: Marks::NUMBER | either,
                ..Facts::default()
            });
        }
        (Some(number), None) => (number, Marks::POINT.when(has(b'.') || has(b','))),
        (None, Some(number)) => (number, Marks::COMMA.when(has(b'.') || has(b','))),
        (number, _) => (number?, Marks::NONE),
    };
    let long = number.is_long_integer();
    let huge = long
        && number
            .to_units(0)
            .is_none_or(|units| i64::try_from(units).is_err());
    let kind = if !lenient && looks_like_code(text) {
        Marks::CODE
    } else {
        Marks::NUMBER
    };
    let size =
        Marks::FLOAT.when(number.has_exponent) | Marks::LONG.when(long) | Marks::HUGE.when(huge);
    Some(Facts {
        marks: kind | notation | size,
        whole: number.whole(),
        scale: number.scale(),
    })
}

fn is_adorned(text: &[u8], rules: &Rules) -> bool {
    /// More digits after a plus make a telephone number.
    const SIGNED_DIGITS: usize = 6;
    let Some(text) = Some(text)
        .filter(|text| !text[0].is_ascii_alphabetic())
        .and_then(|text| str::from_utf8(text).ok())
    else {
        return false;
    };
    let bare = text.trim_matches(|c| "$€£¥₹%()+-\u{2212} \u{a0}\u{202f}".contains(c));
    let is_telephone =
        text.starts_with('+') && text.len() == bare.len() + 1 && bare.len() > SIGNED_DIGITS;
    bare.len() < text.len()
        && !is_telephone
        && numbers(bare.as_bytes(), TextCell::NULL, rules, false) != (None, None)
}

fn looks_like_code(number: &[u8]) -> bool {
    match number {
        [b'1'..=b'9', _, _, b' ', _, _, _, b' ', _, _, _] => true,
        [.., b'.', _, _, _, b'.', _, _, _] => str::from_utf8(number).is_ok_and(|text| {
            text.split('.').count() == 4 && text.split('.').all(|part| part.parse::<u8>().is_ok())
        }),
        _ => false,
    }
}

fn moment_marks(moment: Moment) -> Marks {
    Marks::TIME.when(moment.has_time)
        | if moment.zoned {
            Marks::ZONED
        } else {
            Marks::UNZONED
        }
        | Marks::NANOS.when(!moment.at.nanosecond().is_multiple_of(1000))
        | Marks::FAR.when(!(1678..2262).contains(&moment.at.year()))
}

/// What `text` is with a decimal point, and with a decimal comma.
pub(super) fn numbers(
    text: &[u8],
    cell: TextCell,
    rules: &Rules,
    lenient: bool,
) -> (Option<Number>, Option<Number>) {
    let parse = |mark| {
        Notation {
            mark,
            thousands: rules.thousands.as_deref(),
            lenient,
        }
        .parse(text)
    };
    match if cell.has(TextCell::LITERAL) {
        Some(DecimalMark::Point)
    } else {
        rules.decimal
    } {
        Some(DecimalMark::Point) => (parse(DecimalMark::Point), None),
        Some(DecimalMark::Comma) => (None, parse(DecimalMark::Comma)),
        None => (parse(DecimalMark::Point), parse(DecimalMark::Comma)),
    }
}

/// What `text` is as a date: by the user's format, or else by the spellings that agree with it.
pub(super) fn moments(text: &[u8], cell: TextCell, rules: &Rules) -> Moments {
    let known = || Moments::parse(text).unwrap_or_default();
    match rules
        .date_format
        .as_ref()
        .filter(|_| !cell.has(TextCell::LITERAL))
    {
        None => known(),
        Some(format) => match format.parse(text) {
            None if !format.contradicts_iso && format.order.is_some() => {
                Moments::certain(known().in_order(format.order))
            }
            None if !format.contradicts_iso => known(),
            moment => Moments::certain(moment),
        },
    }
}

pub(super) fn boolean(text: &[u8]) -> Option<bool> {
    [("true", true), ("false", false)]
        .iter()
        .find(|(word, _)| text.eq_ignore_ascii_case(word.as_bytes()))
        .map(|b| b.1)
}

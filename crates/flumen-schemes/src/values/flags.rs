//! The facts about values that type inference works with, as a set of bits.

use std::ops::{BitAnd, BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

/// A set of facts about a value. The flags of a field are the union of those of its values.
///
/// The bits are stored in saved profiles, so they must keep their positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ValueFlags(u64);

impl ValueFlags {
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
    /// A number that has an exponent or is not finite.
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
    /// A date with a time of day.
    pub const TIME: Self = Self(1 << 19);
    /// A time with an offset from UTC.
    pub const ZONED: Self = Self(1 << 20);
    /// A date or a time with no offset.
    pub const UNZONED: Self = Self(1 << 21);
    /// A time with digits below the microsecond.
    pub const NANOS: Self = Self(1 << 22);
    /// A date outside the years that 64 bits of nanoseconds can reach.
    pub const FAR: Self = Self(1 << 23);

    /// Not a fact about a value: this field has already caused the file to be read again.
    pub const RETRIED: Self = Self(1 << 24);

    /// Text that is empty or all spaces. It fits any type as null, but in a field of text it is a
    /// value.
    pub const BLANK: Self = Self(1 << 25);

    /// `$9.00`, `12%` or `(7.5)`: text that a person would take for a number.
    pub const ADORNED: Self = Self(1 << 26);
    /// `NA` or `-`: text that usually stands for no value.
    pub const PLACEHOLDER: Self = Self(1 << 27);
    /// `9:30`: text that is a time of day, or a span of hours.
    pub const CLOCK: Self = Self(1 << 28);
    /// `Jan 2024`: text that is a month or a date, in a spelling that needs `date_format`.
    pub const UNPARSED_DATE: Self = Self(1 << 29);
    /// A number that its format marks as a string, such as `"9.50"` in JSON.
    pub const QUOTED_NUMBER: Self = Self(1 << 30);
    /// Text that has none of the five flags above, and is no [`Self::MONTH_NAME`].
    pub const WORDS: Self = Self(1 << 31);
    /// A clock time or a quoted number that may sort wrongly as text even among others of its
    /// width, such as `1:05 PM` or `"-3"`.
    pub const UNSORTABLE: Self = Self(1 << 32);
    /// A number with more significant digits than a program prints for a float.
    pub const PRECISE: Self = Self(1 << 33);
    /// `Jan` or `March`: text that is the name of a month, and nothing more.
    pub const MONTH_NAME: Self = Self(1 << 34);

    /// The flags of text that has an order of its own.
    pub const ORDERED_TEXT: Self = Self::ADORNED
        .with(Self::CLOCK)
        .with(Self::UNPARSED_DATE)
        .with(Self::QUOTED_NUMBER);

    /// The flags from `TEXT` to `STRUCT`.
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

    /// These flags if `condition` holds, and otherwise none.
    pub(super) fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    /// The kind that all the values share, which is text if they differ.
    pub fn kind(self) -> ValueKind {
        // Codes and dates of bare digits count as numbers only beside real numbers.
        let weak_kinds =
            Self::TEXT.when(self.any(Self::CODE)) | Self::DATE.when(self.any(Self::DIGIT_DATE));
        match self & Self::KINDS | weak_kinds.when(!self.any(Self::NUMBER)) {
            Self::NONE => ValueKind::Nothing,
            Self::NUMBER => ValueKind::Number,
            Self::DATE => ValueKind::Date,
            Self::BOOL => ValueKind::Bool,
            Self::LIST => ValueKind::List,
            Self::STRUCT => ValueKind::Struct,
            _ => ValueKind::Text,
        }
    }

    /// Whether the field is text, whatever other values it may turn out to have.
    pub fn is_definitely_text(self) -> bool {
        self.any(Self::TEXT) || (self & Self::KINDS).0.count_ones() > 1
    }
}

impl BitOr for ValueFlags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.with(other)
    }
}

impl BitOrAssign for ValueFlags {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for ValueFlags {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// The broad type of a field's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueKind {
    Nothing,
    Number,
    Date,
    Bool,
    List,
    Struct,
    Text,
}

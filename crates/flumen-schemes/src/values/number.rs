//! Parses numbers in the ways that people write them, with decimal commas and thousands marks.

use serde::{Deserialize, Serialize};

/// The most digits that a decimal holds.
pub(super) const MAX_DIGITS: usize = 38;
/// The most significant digits that it takes to print any float exactly.
pub(super) const FLOAT_DIGITS: usize = 17;
const SPACES: [&str; 4] = [" ", "\u{a0}", "\u{202f}", "\u{2009}"];
const APOSTROPHES: [&str; 2] = ["'", "\u{2019}"];

/// The character before a number's fraction. The other of the two may separate its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub fn byte(self) -> u8 {
        if self == Self::Point { b'.' } else { b',' }
    }

    fn other(self) -> &'static str {
        if self == Self::Point { "," } else { "." }
    }
}

/// One convention for writing numbers.
#[derive(Clone, Copy)]
pub(super) struct NumberNotation<'a> {
    pub mark: DecimalMark,
    /// The mark between thousands, where the user gave it.
    pub thousands: Option<&'a str>,
    /// Whether `007`, `+49` and `5.` are numbers, as they are in a field that is declared to hold
    /// numbers.
    pub lenient: bool,
}

/// An exact number: `digits` times ten to the power of `exponent`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ParsedNumber {
    negative: bool,
    digits: u128,
    exponent: i32,
    /// The number of digits in `digits`, without leading zeros.
    length: usize,
    /// Whether digits other than zero were dropped after the 38th.
    rounded: bool,
    pub has_exponent: bool,
}

impl NumberNotation<'_> {
    pub fn parse(self, text: &[u8]) -> Option<ParsedNumber> {
        // The three bytes are the minus sign U+2212.
        let (negative, plus, mut rest) = match text {
            [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] => (true, false, rest),
            [b'+', rest @ ..] => (false, true, rest),
            _ => (false, false, text),
        };
        let mut number = ParsedNumber {
            negative,
            ..ParsedNumber::default()
        };
        let leading_zero = rest.first() == Some(&b'0');
        let whole = number.take_digits(&mut rest);
        if leading_zero && whole > 1 && !self.lenient {
            return None;
        }
        let ungrouped = rest.len();
        if (1..=3).contains(&whole) && !leading_zero {
            self.take_thousands(&mut number, &mut rest, whole)?;
        }
        let is_grouped = rest.len() < ungrouped;
        let marked = rest.first() == Some(&self.mark.byte());
        rest = &rest[usize::from(marked)..];
        let fraction = if marked {
            number.take_digits(&mut rest)
        } else {
            0
        };
        number.exponent -= fraction as i32;
        // Nobody groups thousands before an exponent, so the point of `2.500e-01` is decimal.
        if !is_grouped && let [b'e' | b'E', exponent @ ..] = rest {
            number.exponent += str::from_utf8(exponent)
                .ok()?
                .parse::<i64>()
                .ok()?
                .clamp(-9999, 9999) as i32;
            number.has_exponent = true;
            rest = &[];
        }
        // `+49` is often a dialling code, and `5.` an ordinal.
        let is_doubtful = (plus || marked) && fraction == 0 && !number.has_exponent;
        let finite = number.whole() < 309 || number.to_float().is_finite();
        (rest.is_empty() && whole + fraction > 0 && finite && (self.lenient || !is_doubtful))
            .then_some(number)
    }

    /// Consumes the groups of digits after the `first` few. They have three digits each or, in the
    /// Indian style, two each and three in the last. All must follow the same mark.
    fn take_thousands(
        self,
        number: &mut ParsedNumber,
        rest: &mut &[u8],
        first: usize,
    ) -> Option<()> {
        if rest.len() < 4 || rest[0] == self.mark.byte() {
            return Some(());
        }
        let comes_next = |mark: &&str| !mark.is_empty() && rest.starts_with(mark.as_bytes());
        let mark = match self.thousands {
            Some(" ") => SPACES.into_iter().find(comes_next),
            Some(given) => Some(given).filter(comes_next),
            None => [self.mark.other()]
                .into_iter()
                .chain(SPACES)
                .chain(APOSTROPHES)
                .find(comes_next),
        };
        let Some(mark) = mark else { return Some(()) };
        let mut pairs = 0;
        let mut triples = 0;
        while let Some(after) = rest.strip_prefix(mark.as_bytes()) {
            *rest = after;
            match number.take_digits(rest) {
                2 if triples == 0 && first < 3 && mark == "," => pairs += 1,
                3 => triples += 1,
                _ => return None,
            }
        }
        (pairs == 0 || triples == 1).then_some(())
    }
}

impl ParsedNumber {
    /// Consumes digits, appends them to the number, and returns their count.
    fn take_digits(&mut self, rest: &mut &[u8]) -> usize {
        let before = rest.len();
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            if self.length < MAX_DIGITS {
                self.digits = self.digits * 10 + u128::from(digit - b'0');
                self.length += usize::from(self.digits > 0);
            } else {
                self.exponent += 1;
                self.rounded |= *digit != b'0';
            }
            *rest = after;
        }
        before - rest.len()
    }

    /// The number of digits before the decimal mark, which is at least one.
    pub fn whole(&self) -> usize {
        (self.length as i32 + self.exponent).max(1) as usize
    }

    /// The number of digits after the decimal mark.
    pub fn scale(&self) -> usize {
        (-self.exponent).max(0) as usize
    }

    /// The unscaled value of a decimal with this scale. Returns `None` if a digit would be lost.
    pub fn to_unscaled(self, scale: i8) -> Option<i128> {
        let shift = self.exponent + i32::from(scale);
        let units = match 10u128.checked_pow(shift.unsigned_abs()) {
            _ if self.rounded => return None,
            _ if self.digits == 0 => 0,
            Some(factor) if shift >= 0 => self.digits.checked_mul(factor)?,
            Some(factor) if self.digits.is_multiple_of(factor) => self.digits / factor,
            _ => return None,
        };
        let units = i128::try_from(units).ok()?;
        Some(if self.negative { -units } else { units })
    }

    /// Whether this is an integer with more digits than a float is sure to keep.
    pub fn is_long_integer(&self) -> bool {
        !self.has_exponent && self.scale() == 0 && self.whole() > f64::DIGITS as usize
    }

    /// Whether this is a fraction with more digits than a printed float has.
    pub fn is_precise_fraction(&self) -> bool {
        self.scale() > 0 && self.length > FLOAT_DIGITS
    }

    /// The nearest float. The number is printed and parsed, which rounds correctly.
    pub fn to_float(self) -> f64 {
        let mut digits = itoa::Buffer::new();
        let mut exponent = itoa::Buffer::new();
        let digits = digits.format(self.digits).as_bytes();
        let exponent = exponent.format(self.exponent).as_bytes();
        let mut text = [b'e'; 56];
        let len = digits.len() + 1 + exponent.len();
        text[..digits.len()].copy_from_slice(digits);
        text[digits.len() + 1..len].copy_from_slice(exponent);
        let magnitude: f64 = lexical_core::parse(&text[..len]).unwrap_or(f64::NAN);
        if self.negative { -magnitude } else { magnitude }
    }
}

/// Whether `text` is more likely a code such as `11002E122` than a number. Programs print one digit
/// or a point before an exponent.
#[inline]
pub(super) fn is_exponent_code(text: &[u8]) -> bool {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digits > 1
        && matches!(
            text[digits..],
            [b'E', b'0'..=b'9', ..] | [b'e', b'0'..=b'9', _, ..]
        )
}

/// Parses NaN and the infinities. `Nan` is left out, because it is a person's name.
pub(super) fn non_finite(text: &[u8]) -> Option<f64> {
    let (sign, word) = match text {
        [b'-', word @ ..] => (-1.0, word),
        [b'+', word @ ..] | word => (1.0, word),
    };
    match word {
        b"NaN" | b"nan" | b"NAN" => Some(f64::NAN),
        b"inf" | b"Inf" | b"INF" | b"infinity" | b"Infinity" | b"INFINITY" => {
            Some(sign * f64::INFINITY)
        }
        _ => None,
    }
}

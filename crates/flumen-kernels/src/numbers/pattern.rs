//! Parses one plain integer or decimal, up to eight digits at a time.

use super::digits::{POWERS_OF_TEN, U64_DIGITS, all_digits, leading_digits, value_of};
use crate::cell::TextCell;
use crate::swar::{find_in_word, load_word, splat};

/// The integer that holds a number without its decimal point: 125 for `1.25` at scale 2.
///
/// The trait is sealed, because the vector kernel writes these as raw memory.
pub trait Unscaled: TryFrom<i128> + sealed::UnscaledSeal {}

mod sealed {
    pub trait UnscaledSeal {}

    impl UnscaledSeal for i64 {}

    impl UnscaledSeal for i128 {}
}

impl Unscaled for i64 {}

impl Unscaled for i128 {}

/// The numbers that the fast path accepts: `-?(0|[1-9][0-9]*)(.[0-9]+)?`, with limits on the
/// digits. Any other value is left to a general parser.
#[derive(Clone, Copy, Debug)]
pub struct NumberPattern {
    /// The decimal mark.
    pub mark: u8,
    /// The most digits before the mark. It must not exceed [`U64_DIGITS`], or 38 less `scale`.
    pub max_whole: usize,
    /// The most digits after the mark. It must not exceed `scale`.
    pub max_fraction: usize,
    /// The scale of the result.
    pub scale: usize,
}

impl NumberPattern {
    /// Parses the `len` bytes from `start`. Up to eight bytes are parsed as one word, with no
    /// branch on their form until the end.
    #[inline(always)]
    fn parse_at(&self, bytes: &[u8], start: usize, len: usize) -> Option<i128> {
        if len.wrapping_sub(1) >= 8 {
            return self.parse_long(bytes.get(start..start + len)?);
        }
        let text = load_word(bytes, start)?;
        let negative = text as u8 == b'-';
        let text = text >> (8 * u32::from(negative));
        let len = len - usize::from(negative);
        let leading_zero = text as u8 == b'0';

        // With the last byte in the top lane, the lanes below the number read as leading zeros.
        let digits = (text ^ splat(b'0')).wrapping_shl(64 - 8 * len as u32);
        let marks = find_in_word(digits, self.mark ^ b'0');
        let marked = marks != 0;
        let through_mark = if marked { marks ^ (marks - 1) } else { 0 };
        let fraction = if marked {
            7 - marks.trailing_zeros() as usize / 8
        } else {
            0
        };
        // The digits before the mark move up by one lane, over the mark.
        let digits = digits & !through_mark | digits << 8 & through_mark;
        let whole = len.wrapping_sub(fraction + usize::from(marked));

        let well_formed =
            all_digits(digits) & !(leading_zero & (whole > 1)) & !(marked & (fraction == 0));
        if !(well_formed
            & (whole.wrapping_sub(1) < self.max_whole)
            & (fraction <= self.max_fraction))
        {
            return None;
        }
        let units = (u128::from(value_of(digits)) * POWERS_OF_TEN[self.scale - fraction]) as i128;
        Some(if negative { -units } else { units })
    }

    /// The unscaled value of `cell`, if it matches the pattern and is not flagged as a string.
    #[inline(always)]
    pub fn parse_cell(&self, bytes: &[u8], cell: TextCell) -> Option<i128> {
        self.parse_at(bytes, cell.start(), cell.len_unless(TextCell::STRING))
    }

    /// Parses a number of any length.
    fn parse_long(&self, text: &[u8]) -> Option<i128> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let (before, whole) = leading_digits(unsigned);
        let (after, fraction) = match &unsigned[whole..] {
            [] => (0, 0),
            [mark, rest @ ..] if *mark == self.mark && !rest.is_empty() => {
                let (value, count) = leading_digits(rest);
                if count != rest.len() || count > U64_DIGITS {
                    return None;
                }
                (value, count)
            }
            _ => return None,
        };
        if whole == 0
            || whole > self.max_whole
            || fraction > self.max_fraction
            || (whole > 1 && unsigned[0] == b'0')
        {
            return None;
        }
        let units = u128::from(before) * POWERS_OF_TEN[self.scale]
            + u128::from(after) * POWERS_OF_TEN[self.scale - fraction];
        Some(if unsigned.len() < text.len() {
            -(units as i128)
        } else {
            units as i128
        })
    }
}

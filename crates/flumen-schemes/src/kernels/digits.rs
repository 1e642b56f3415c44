//! Plain numbers to and from text, eight digits at a time.

use super::lines::Room;
use super::{lanes_of, parse_each, splat, word};
use crate::grid::Cell;

/// The powers of ten that a decimal holds.
pub(crate) const WIDE_TENS: [u128; 39] = {
    let (mut tens, mut power) = ([1; 39], 1);
    while power < tens.len() {
        tens[power] = tens[power - 1] * 10;
        power += 1;
    }
    tens
};

/// The digits that 64 bits without a sign always hold.
pub(crate) const WORD_DIGITS: usize = 19;

/// Ten to a `power` of at most [`WORD_DIGITS`].
#[inline(always)]
pub(crate) const fn ten_to(power: usize) -> u64 {
    WIDE_TENS[power] as u64
}

/// What a number is stored in, as units of its last place. The kernels rely on there being just these two.
pub(crate) trait Units: TryFrom<i128> {}

impl Units for i64 {}

impl Units for i128 {}

/// The numbers that [`Self::parse_cell`] takes: `-?(0|[1-9][0-9]*)(.[0-9]+)?`, within so many digits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlainNumbers {
    /// The decimal mark.
    pub mark: u8,
    /// The most digits before the mark. At most [`WORD_DIGITS`] and, with `scale`, 38.
    pub whole: usize,
    /// The most digits after the mark; at most `scale`.
    pub fraction: usize,
    /// The scale of the result.
    pub scale: usize,
}

impl PlainNumbers {
    /// The number in the `len` bytes from `start`, in units of its last place.
    #[inline(always)]
    fn parse_at(&self, bytes: &[u8], start: usize, len: usize) -> Option<i128> {
        if len.wrapping_sub(1) >= 8 {
            return self.parse_long(bytes.get(start..start + len)?);
        }
        let text = word(bytes, start)?;
        let negative = text as u8 == b'-';
        let (text, len) = (
            text >> (8 * u32::from(negative)),
            len - usize::from(negative),
        );
        let leading_zero = text as u8 == b'0';

        // With the last byte in the top lane, the lanes below the number read as leading zeros.
        let digits = (text ^ splat(b'0')).wrapping_shl(64 - 8 * len as u32);
        let marks = lanes_of(digits, self.mark ^ b'0');
        let marked = marks != 0;
        let through_mark = if marked { marks ^ (marks - 1) } else { 0 };
        let fraction = if marked {
            7 - marks.trailing_zeros() as usize / 8
        } else {
            0
        };
        let digits = digits & !through_mark | digits << 8 & through_mark;
        let whole = len.wrapping_sub(fraction + usize::from(marked));

        let well_formed =
            all_digits(digits) & !(leading_zero & (whole > 1)) & !(marked & (fraction == 0));
        if !(well_formed & (whole.wrapping_sub(1) < self.whole) & (fraction <= self.fraction)) {
            return None;
        }
        let units = (u128::from(value_of(digits)) * WIDE_TENS[self.scale - fraction]) as i128;
        Some(if negative { -units } else { units })
    }

    /// The number in `cell`, unless that is a string.
    #[inline(always)]
    pub fn parse_cell(&self, bytes: &[u8], cell: Cell) -> Option<i128> {
        self.parse_at(bytes, cell.start(), cell.len_unless(Cell::STRING))
    }

    /// Parses many cells, and lists the rows of those that it leaves. [`Self::parse_cell`] may yet take some of them.
    pub fn parse_cells<T: Units>(
        &self,
        bytes: &[u8],
        cells: &[Cell],
        values: &mut [T],
        refused: &mut Vec<u32>,
    ) {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = super::avx2::Avx2::detect()
            .filter(|_| self.scale < 8 && self.whole + self.fraction < 10)
        {
            return avx2.parse_numbers(self, bytes, cells, values, refused);
        }
        parse_each(cells, values, refused, |cell| {
            self.parse_cell(bytes, cell)?.try_into().ok()
        });
    }

    fn parse_long(&self, text: &[u8]) -> Option<i128> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let (before, whole) = leading_digits(unsigned);
        let (after, fraction) = match &unsigned[whole..] {
            [] => (0, 0),
            [mark, rest @ ..] if *mark == self.mark && !rest.is_empty() => {
                Some(leading_digits(rest))
                    .filter(|(_, count)| *count == rest.len() && *count <= WORD_DIGITS)?
            }
            _ => return None,
        };
        if whole == 0
            || whole > self.whole
            || fraction > self.fraction
            || (whole > 1 && unsigned[0] == b'0')
        {
            return None;
        }
        let units = u128::from(before) * WIDE_TENS[self.scale]
            + u128::from(after) * WIDE_TENS[self.scale - fraction];
        Some(if unsigned.len() < text.len() {
            -(units as i128)
        } else {
            units as i128
        })
    }
}

/// The number that `text` starts with, which may have wrapped, and its digits.
#[inline(always)]
fn leading_digits(text: &[u8]) -> (u64, usize) {
    let (mut value, mut count) = (0u64, 0);
    loop {
        // Near the end, the last word is shifted down, and the lanes above it are no digits.
        let rest = text.len() - count;
        let lanes = match (word(text, count), word(text, text.len().wrapping_sub(8))) {
            (Some(lanes), _) => lanes,
            (None, Some(last)) => last.unbounded_shr(64 - 8 * rest as u32),
            (None, None) => text[count..]
                .iter()
                .rev()
                .fold(0, |lanes, byte| lanes << 8 | u64::from(*byte)),
        } ^ splat(b'0');
        let digits = not_digits(lanes).trailing_zeros() as usize / 8;
        value = value
            .wrapping_mul(ten_to(digits))
            .wrapping_add(value_of(lanes.unbounded_shl(64 - 8 * digits as u32)));
        count += digits;
        if digits < 8 {
            return (value, count);
        }
    }
}

/// Sets the top bit of the lowest lane that is ten or more. Higher lanes may be set falsely.
#[inline(always)]
fn not_digits(lanes: u64) -> u64 {
    (lanes | lanes.wrapping_add(splat(0x76))) & splat(0x80)
}

/// Whether each lane is below ten.
#[inline(always)]
pub(crate) fn all_digits(lanes: u64) -> bool {
    not_digits(lanes) == 0
}

/// The number whose digits are the lanes, the first in the lowest.
#[inline(always)]
fn value_of(digits: u64) -> u64 {
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// The inverse of [`value_of`], for a value below 10^8.
#[inline(always)]
pub(crate) fn digits_of(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

/// Prints `units` with `scale` digits after the point, which are at most 38.
#[inline(always)]
pub(crate) fn push_decimal(out: &mut Room<'_>, units: i128, scale: usize) {
    out.push_first(b"-", usize::from(units < 0));
    let units = units.unsigned_abs();
    if units >= u128::from(ten_to(8)) || scale > 7 {
        let (text, len) = long_decimal(units, scale);
        return out.push_first(&text, len);
    }
    let digits = digits_of(units as u64);
    let zeros = (digits.trailing_zeros() as usize / 8).min(7 - scale);
    let text = digits | splat(b'0');
    out.push_first(&(text >> (8 * zeros)).to_le_bytes(), 8 - scale - zeros);
    if scale > 0 {
        out.push_first(
            &(text >> (64 - 8 * scale) << 8 | u64::from(b'.')).to_le_bytes(),
            scale + 1,
        );
    }
}

/// The text, and its length.
fn long_decimal(units: u128, scale: usize) -> ([u8; 40], usize) {
    let (mut buffer, mut text) = (itoa::Buffer::new(), [b'0'; 40]);
    let digits = match u64::try_from(units) {
        Ok(units) => buffer.format(units),
        Err(_) => buffer.format(units),
    };
    let (whole, fraction) = digits
        .as_bytes()
        .split_at(digits.len().saturating_sub(scale));
    let point = whole.len().max(1);
    text[..whole.len()].copy_from_slice(whole);
    text[point] = b'.';
    text[point + 1 + scale - fraction.len()..][..fraction.len()].copy_from_slice(fraction);
    (text, point + usize::from(scale > 0) + scale)
}

//! Prints integers and decimals, up to eight digits at a time.

use super::digits::{digits_of, ten_to};
use crate::swar::splat;
use crate::text::lines::ValueWriter;

/// Prints an unscaled value with `scale` digits after the point. The scale must be at most 38.
#[inline(always)]
pub fn push_decimal(out: &mut ValueWriter<'_>, unscaled: i128, scale: usize) {
    out.push_first(b"-", usize::from(unscaled < 0));
    let unscaled = unscaled.unsigned_abs();
    if unscaled >= u128::from(ten_to(8)) || scale > 7 {
        let (text, len) = long_decimal(unscaled, scale);
        return out.push_first(&text, len);
    }
    let digits = digits_of(unscaled as u64);
    // Leading zeros are dropped, except for one before the point.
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

/// Formats a value of any size, and returns a buffer with the length of the text in it.
fn long_decimal(unscaled: u128, scale: usize) -> ([u8; 40], usize) {
    let mut buffer = itoa::Buffer::new();
    let mut text = [b'0'; 40];
    // Formatting 64 bits is much faster than formatting 128.
    let digits = match u64::try_from(unscaled) {
        Ok(unscaled) => buffer.format(unscaled),
        Err(_) => buffer.format(unscaled),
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

//! Helpers that treat a `u64` as eight lanes of one byte each ("SIMD within a register").

/// A word with `byte` in each of its eight lanes.
#[inline]
pub(crate) const fn splat(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// Loads the eight bytes from `at`, with the first in the lowest lane. Returns `None` if fewer are
/// left.
#[inline(always)]
pub fn load_word(bytes: &[u8], at: usize) -> Option<u64> {
    let lanes = bytes.get(at..at.checked_add(8)?)?;
    Some(u64::from_le_bytes(lanes.try_into().ok()?))
}

/// Sets the top bit of the lowest lane of `word` that holds `byte`, or returns 0 if none does.
/// Higher lanes may be set falsely, so only the lowest set bit has a meaning.
#[inline(always)]
pub fn find_in_word(word: u64, byte: u8) -> u64 {
    let difference = word ^ splat(byte);
    difference.wrapping_sub(splat(1)) & !difference & splat(0x80)
}

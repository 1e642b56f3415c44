//! The inner loops. Each handles only the common case, and is tested against a plain twin.

pub(crate) mod calendar;
pub(crate) mod digits;
pub mod separators;
pub(crate) mod strings;

/// A word with `byte` in each of its eight lanes.
pub(crate) const fn splat(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// The eight bytes from `at`, the first in the lowest lane.
#[inline(always)]
pub(crate) fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Sets the top bit of the lowest lane of `word` that holds `byte`. Higher lanes may be set falsely.
#[inline(always)]
pub(crate) fn lanes_of(word: u64, byte: u8) -> u64 {
    let difference = word ^ splat(byte);
    difference.wrapping_sub(splat(1)) & !difference & splat(0x80)
}

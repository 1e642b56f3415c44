//! The inner loops. Each handles only the common case, and is tested against a plain twin.

#[cfg(target_arch = "x86_64")]
mod avx2;
pub(crate) mod calendar;
pub(crate) mod dictionary;
pub(crate) mod digits;
pub(crate) mod lines;
pub mod separators;
pub(crate) mod strings;

use crate::grid::Cell;

/// Parses each cell into its value, and lists the rows of those that `parse` refuses.
#[inline(never)]
pub(crate) fn parse_each<T>(
    cells: &[Cell],
    values: &mut [T],
    refused: &mut Vec<u32>,
    parse: impl Fn(Cell) -> Option<T>,
) {
    for ((cell, value), row) in cells.iter().zip(values).zip(0..) {
        match parse(*cell) {
            Some(parsed) => *value = parsed,
            None => refused.push(row),
        }
    }
}

/// A word with `byte` in each of its eight lanes.
pub(crate) const fn splat(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// The eight bytes from `at`, the first in the lowest lane.
#[inline(always)]
pub(crate) fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(
        bytes.get(at..at.checked_add(8)?)?.try_into().ok()?,
    ))
}

/// Sets the top bit of the lowest lane of `word` that holds `byte`. Higher lanes may be set falsely.
#[inline(always)]
pub(crate) fn lanes_of(word: u64, byte: u8) -> u64 {
    let difference = word ^ splat(byte);
    difference.wrapping_sub(splat(1)) & !difference & splat(0x80)
}

//! Parses a column of numbers, with vector instructions where the numbers are short enough.

use super::pattern::{NumberPattern, Unscaled};
use crate::cell::{TextCell, parse_each};

/// Parses `cells` into unscaled `values`, and appends to `refused` the rows that it does not parse.
///
/// The vector kernel also refuses some cells that match the pattern, so a caller should try
/// [`NumberPattern::parse_cell`] on each refused row.
pub fn parse_numbers<T: Unscaled>(
    pattern: &NumberPattern,
    bytes: &[u8],
    cells: &[TextCell],
    values: &mut [T],
    refused: &mut Vec<u32>,
) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect()
        && pattern.scale < 8
        && pattern.max_whole + pattern.max_fraction < 10
    {
        return super::avx2::parse_numbers(avx2, pattern, bytes, cells, values, refused);
    }
    parse_each(cells, values, refused, |cell| {
        pattern.parse_cell(bytes, cell)?.try_into().ok()
    });
}

//! Parses a column of numbers, with vector instructions where the processor has them.

use super::pattern::{NumberPattern, Unscaled};
use crate::cell::{TextCell, parse_each};

/// Parses `cells` into unscaled `values`, and appends to `refused` the rows that it does not parse.
///
/// The vector kernels also refuse some cells that match the pattern, so a caller should try
/// [`NumberPattern::parse_cell`] on each refused row.
pub fn parse_numbers<T: Unscaled>(
    pattern: &NumberPattern,
    bytes: &[u8],
    cells: &[TextCell],
    values: &mut [T],
    refused: &mut Vec<u32>,
) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        let longer_than = |len| {
            cells
                .iter()
                .take(32)
                .filter(|cell| cell.len() > len)
                .count()
        };
        if pattern.scale < 8 && longer_than(8) <= 4 {
            return super::avx2::parse_numbers(avx2, pattern, bytes, cells, values, refused);
        }
        if longer_than(17) <= 4 {
            return super::long_avx2::parse_numbers(avx2, pattern, bytes, cells, values, refused);
        }
    }
    parse_each(cells, values, refused, |cell| {
        pattern.parse_cell(bytes, cell)?.try_into().ok()
    });
}

/// Parses the `cells` that match `pattern` into the nearest floats, and appends to `refused` the
/// rows that it does not parse. The pattern's scale plays no part.
///
/// It refuses any number with more than 17 significant digits, and may refuse others. On a
/// processor for which there is no kernel, it refuses all.
pub fn parse_floats(
    pattern: &NumberPattern,
    bytes: &[u8],
    cells: &[TextCell],
    values: &mut [f64],
    refused: &mut Vec<u32>,
) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        return super::long_avx2::parse_floats(avx2, pattern, bytes, cells, values, refused);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (pattern, bytes, values);
    refused.extend(0..cells.len() as u32);
}

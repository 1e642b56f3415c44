//! What the AVX2 kernels share: detection of the instructions, and a loop over cells in fours.
//!
//! Each AVX2 kernel has a portable counterpart beside it, whose comments explain the method.

use std::arch::x86_64::*;

use crate::cell::TextCell;
use crate::swar::load_word;

/// A token that exists only if the processor has AVX2, BMI1, FMA, LZCNT, PCLMULQDQ and POPCNT. A
/// safe function that takes one may use those instructions.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    #[inline]
    pub fn detect() -> Option<Self> {
        let supported = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("pclmulqdq")
            && is_x86_feature_detected!("popcnt");
        supported.then_some(Self(()))
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn from_lanes([a, b, c, d]: [u64; 4]) -> __m256i {
    _mm256_setr_epi64x(a as i64, b as i64, c as i64, d as i64)
}

/// Loads the eight bytes that start `skip` bytes into each cell. Returns `None` near the end of
/// `bytes`.
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn load_words(
    bytes: &[u8],
    [a, b, c, d]: &[TextCell; 4],
    skip: usize,
) -> Option<__m256i> {
    let at = |cell: &TextCell| load_word(bytes, cell.start() + skip);
    Some(from_lanes([at(a)?, at(b)?, at(c)?, at(d)?]))
}

/// [`TextCell::len_unless`] for four cells.
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn lengths([a, b, c, d]: &[TextCell; 4], flag: u32) -> __m256i {
    _mm256_and_si256(
        _mm256_srli_epi64::<32>(from_lanes([a.0, b.0, c.0, d.0])),
        _mm256_set1_epi64x((TextCell::LENGTH | flag).into()),
    )
}

/// Parses cells four at a time, and appends to `refused` the rows that it does not parse.
///
/// `check` returns a vector whose lanes are zero for the valid cells, and two vectors from which
/// `finish` computes the values. Each of the two runs in its own loop over a tile of cells, because
/// together they make a longer dependency chain than the processor can overlap with the next.
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn in_fours<T>(
    cells: &[TextCell],
    values: &mut [T],
    refused: &mut Vec<u32>,
    check: impl Fn(&[TextCell; 4]) -> Option<(__m256i, [__m256i; 2])>,
    finish: impl Fn([__m256i; 2], &mut [T; 4]),
) {
    const TILE: usize = 32;
    let (fours, rest) = cells.as_chunks::<4>();
    let zero = _mm256_setzero_si256();
    let mut checked = [[zero; 2]; TILE];
    let mut taken = [0; TILE];
    let value_tiles = values.as_chunks_mut().0.chunks_mut(TILE);
    for (tile, (fours, values)) in fours.chunks(TILE).zip(value_tiles).enumerate() {
        for ((cells, checked), taken) in fours.iter().zip(&mut checked).zip(&mut taken) {
            let faults;
            (faults, *checked) = check(cells).unwrap_or((_mm256_set1_epi8(-1), [zero; 2]));
            *taken = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(faults, zero)));
        }
        for (checked, values) in checked.iter().zip(values) {
            finish(*checked, values);
        }
        let all_taken = taken[..fours.len()]
            .iter()
            .fold(0b1111, |all, taken| all & taken);
        if all_taken != 0b1111 {
            let left = (0..fours.len() * 4).filter(|row| taken[row / 4] >> (row % 4) & 1 == 0);
            refused.extend(left.map(|row| (tile * TILE * 4 + row) as u32));
        }
    }
    refused.extend((cells.len() - rest.len()) as u32..cells.len() as u32);
}

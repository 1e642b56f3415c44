//! The kernels in AVX2. Each does what its portable twin does, which says how it works.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::calendar::{FIRST_YEAR, MONTH_STARTS, YEARS};
use super::digits::{PlainNumbers, Units, ten_to};
use super::separators::{SLACK, Separators};
use super::word;
use crate::grid::Cell;

/// Proof that this processor has the instructions.
#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let able = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("pclmulqdq")
            && is_x86_feature_detected!("popcnt");
        able.then_some(Self(()))
    }

    pub fn find_separators(
        self,
        found: &mut Separators,
        text: &[u8],
        delimiter: u8,
        quote: Option<u8>,
    ) {
        // SAFETY: `self` proves the features.
        unsafe { find_separators(found, text, delimiter, quote) }
    }

    /// The scale must be below 8. Numbers of more than eight bytes are left.
    pub fn parse_numbers<T: Units>(
        self,
        plain: &PlainNumbers,
        bytes: &[u8],
        cells: &[Cell],
        values: &mut [T],
        refused: &mut Vec<u32>,
    ) {
        // SAFETY: `self` proves the features.
        unsafe { parse_numbers(plain, bytes, cells, values, refused) }
    }

    pub fn parse_dates(
        self,
        bytes: &[u8],
        cells: &[Cell],
        days: &mut [i32],
        refused: &mut Vec<u32>,
    ) {
        // SAFETY: `self` proves the features.
        unsafe { parse_dates(bytes, cells, days, refused) }
    }
}

#[target_feature(enable = "avx2,bmi1,pclmulqdq,popcnt")]
fn find_separators(found: &mut Separators, text: &[u8], delimiter: u8, quote: Option<u8>) {
    let mask = |chunk: &[u8; 64], byte: u8| {
        // SAFETY: the chunk has 64 bytes, and these loads need no alignment.
        let halves = unsafe {
            [
                _mm256_loadu_si256(chunk.as_ptr().cast()),
                _mm256_loadu_si256(chunk[32..].as_ptr().cast()),
            ]
        };
        let equal = |half| {
            u64::from(
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8))) as u32,
            )
        };
        equal(halves[0]) | equal(halves[1]) << 32
    };
    // A carry-less product with all ones is the running parity.
    let parity = |bits: u64| {
        _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(
            _mm_cvtsi64_si128(bits as i64),
            _mm_set1_epi8(-1),
        )) as u64
    };
    found.find_with((text, delimiter, quote), mask, parity, |masks, slots| {
        list_positions(masks, slots)
    });
}

/// For each byte, which of its bits are set.
static BITS_OF: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u8;
        }
        index += 1;
    }
    table
};

/// A byte of mask at a time, and without a branch: the next byte's positions overwrite the excess.
#[inline(never)]
#[target_feature(enable = "avx2,popcnt")]
fn list_positions(masks: &[u64], mut slots: &mut [u32]) {
    // Seeing that its lanes are equal, the compiler would broadcast it anew for each byte.
    let mut base = std::hint::black_box(_mm256_setzero_si256());
    for mask in masks {
        let mut next = slots[..SLACK].as_mut_ptr();
        // SAFETY: any eight bytes are a valid array of them, and on this processor the lowest comes first.
        for &byte in unsafe { &*std::ptr::from_ref(mask).cast::<[u8; 8]>() } {
            let bits = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(
                BITS_OF[usize::from(byte)],
            )));
            // SAFETY: the at most seven bytes before have moved `next` by 56 at most, which leaves eight of the 64 slots.
            unsafe { _mm256_storeu_si256(next.cast(), _mm256_add_epi32(base, bits)) };
            (next, base) = (
                next.wrapping_add(byte.count_ones() as usize),
                _mm256_add_epi32(base, _mm256_set1_epi32(8)),
            );
        }
        slots = &mut slots[mask.count_ones() as usize..];
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn pack([a, b, c, d]: [u64; 4]) -> __m256i {
    _mm256_setr_epi64x(a as i64, b as i64, c as i64, d as i64)
}

#[inline]
#[target_feature(enable = "avx2")]
fn store_units<T: Units>(lanes: __m256i, values: &mut [T; 4]) {
    let to = values.as_mut_ptr().cast::<__m256i>();
    if size_of::<T>() == size_of::<i64>() {
        // SAFETY: four such integers take 32 bytes, and this store needs no alignment.
        return unsafe { _mm256_storeu_si256(to, lanes) };
    }
    let lanes = _mm256_permute4x64_epi64::<0b11_01_10_00>(lanes);
    let signs = _mm256_cmpgt_epi64(_mm256_setzero_si256(), lanes);
    // SAFETY: the only other units are `i128`, four of which take 64 bytes.
    unsafe {
        _mm256_storeu_si256(to, _mm256_unpacklo_epi64(lanes, signs));
        _mm256_storeu_si256(to.add(1), _mm256_unpackhi_epi64(lanes, signs));
    }
}

/// The eight bytes from `skip` into each cell. None near the end of `bytes`.
#[inline]
#[target_feature(enable = "avx2")]
fn words(bytes: &[u8], [a, b, c, d]: &[Cell; 4], skip: usize) -> Option<__m256i> {
    let at = |cell: &Cell| word(bytes, cell.start() + skip);
    Some(pack([at(a)?, at(b)?, at(c)?, at(d)?]))
}

/// The length of each cell, or a huge one if it has `flag`.
#[inline]
#[target_feature(enable = "avx2")]
fn lengths([a, b, c, d]: &[Cell; 4], flag: u32) -> __m256i {
    _mm256_and_si256(
        _mm256_srli_epi64::<32>(pack([a.0, b.0, c.0, d.0])),
        _mm256_set1_epi64x((Cell::LENGTH | flag).into()),
    )
}

/// Gives cells to `check` in fours. That returns lanes that are zero for those it takes, and what `finish` needs to
/// write their values.
///
/// Each has a loop of its own: the steps of both make a longer chain than the processor can overlap with the next.
#[inline]
#[target_feature(enable = "avx2")]
fn in_fours<T>(
    (cells, values, refused): (&[Cell], &mut [T], &mut Vec<u32>),
    check: impl Fn(&[Cell; 4]) -> Option<(__m256i, [__m256i; 2])>,
    finish: impl Fn([__m256i; 2], &mut [T; 4]),
) {
    const TILE: usize = 32;
    let ((fours, rest), zero) = (cells.as_chunks::<4>(), _mm256_setzero_si256());
    let (mut checked, mut taken) = ([[zero; 2]; TILE], [0; TILE]);
    for (tile, (fours, values)) in fours
        .chunks(TILE)
        .zip(values.as_chunks_mut().0.chunks_mut(TILE))
        .enumerate()
    {
        for ((cells, checked), taken) in fours.iter().zip(&mut checked).zip(&mut taken) {
            let faults;
            (faults, *checked) = check(cells).unwrap_or((_mm256_set1_epi8(-1), [zero; 2]));
            *taken = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(faults, zero)));
        }
        checked
            .iter()
            .zip(values)
            .for_each(|(checked, values)| finish(*checked, values));
        if taken[..fours.len()]
            .iter()
            .fold(0b1111, |all, taken| all & taken)
            != 0b1111
        {
            let left = (0..fours.len() * 4).filter(|row| taken[row / 4] >> (row % 4) & 1 == 0);
            refused.extend(left.map(|row| (tile * TILE * 4 + row) as u32));
        }
    }
    refused.extend((cells.len() - rest.len()) as u32..cells.len() as u32);
}

#[target_feature(enable = "avx2")]
fn parse_numbers<T: Units>(
    plain: &PlainNumbers,
    bytes: &[u8],
    cells: &[Cell],
    values: &mut [T],
    refused: &mut Vec<u32>,
) {
    let (each, lanes) = (
        |byte: u8| _mm256_set1_epi8(byte as i8),
        |value: usize| _mm256_set1_epi64x(value as i64),
    );
    let (or, and, sub, above) = (
        |a, b| _mm256_or_si256(a, b),
        |a, b| _mm256_and_si256(a, b),
        |a, b| _mm256_sub_epi64(a, b),
        |a, b| _mm256_cmpgt_epi64(a, b),
    );
    let starts_with =
        |text, byte: u8| _mm256_cmpeq_epi64(and(text, lanes(0xff)), lanes(byte.into()));
    let (zero, one) = (lanes(0), lanes(1));
    let factor = |fraction: usize| ten_to(plain.scale.saturating_sub(fraction).min(7)) as i32;
    let factors = _mm256_setr_epi32(
        factor(0),
        factor(1),
        factor(2),
        factor(3),
        factor(4),
        factor(5),
        factor(6),
        factor(7),
    );
    let (mark, most_whole, most_fraction) = (
        each(plain.mark ^ b'0'),
        lanes(plain.whole),
        lanes(plain.fraction),
    );
    let check = |cells: &[Cell; 4]| {
        let (text, len) = (words(bytes, cells, 0)?, lengths(cells, Cell::STRING));
        let too_long = above(len, lanes(8));
        let negative = starts_with(text, b'-');
        let (text, len) = (
            _mm256_srlv_epi64(text, and(negative, lanes(8))),
            _mm256_add_epi64(len, negative),
        );
        let digits = _mm256_sllv_epi64(
            _mm256_xor_si256(text, each(b'0')),
            sub(lanes(64), _mm256_slli_epi64::<3>(len)),
        );

        let marks = _mm256_cmpeq_epi8(digits, mark);
        let unmarked = _mm256_cmpeq_epi64(marks, zero);
        let through_mark = sub(_mm256_slli_epi64::<8>(and(marks, sub(zero, marks))), one);
        let fraction = _mm256_sad_epu8(_mm256_andnot_si256(through_mark, each(1)), zero);
        let digits = _mm256_blendv_epi8(
            digits,
            _mm256_slli_epi64::<8>(digits),
            _mm256_andnot_si256(unmarked, through_mark),
        );
        let whole = sub(sub(len, fraction), _mm256_andnot_si256(unmarked, one));

        let misspelt = or(
            _mm256_subs_epu8(digits, each(9)),
            and(starts_with(text, b'0'), above(whole, one)),
        );
        let too_few = or(
            above(one, whole),
            _mm256_andnot_si256(unmarked, _mm256_cmpeq_epi64(fraction, zero)),
        );
        let too_many = or(
            too_long,
            or(above(whole, most_whole), above(fraction, most_fraction)),
        );
        Some((
            or(misspelt, or(too_few, too_many)),
            [digits, or(fraction, _mm256_slli_epi64::<31>(negative))],
        ))
    };
    in_fours(
        (cells, values, refused),
        check,
        |[digits, fraction_and_sign], values| {
            let pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(10 | 1 << 8));
            let fours = _mm256_madd_epi16(pairs, _mm256_set1_epi32(100 | 1 << 16));
            let value = _mm256_add_epi64(
                _mm256_mul_epu32(fours, lanes(10_000)),
                _mm256_srli_epi64::<32>(fours),
            );
            let factor = _mm256_permutevar8x32_epi32(factors, fraction_and_sign);
            store_units(
                _mm256_mul_epi32(value, _mm256_sign_epi32(factor, or(fraction_and_sign, one))),
                values,
            );
        },
    );
}

#[target_feature(enable = "avx2")]
fn parse_dates(bytes: &[u8], cells: &[Cell], days: &mut [i32], refused: &mut Vec<u32>) {
    let lanes = |value: u64| _mm256_set1_epi64x(value as i64);
    let (or, and, xor) = (
        |a, b| _mm256_or_si256(a, b),
        |a, b| _mm256_and_si256(a, b),
        |a, b| _mm256_xor_si256(a, b),
    );
    let outside = |values, least, most| {
        or(
            _mm256_cmpgt_epi64(least, values),
            _mm256_cmpgt_epi64(values, most),
        )
    };
    let check = |cells: &[Cell; 4]| {
        let head = xor(
            words(bytes, cells, 0)?,
            lanes(u64::from_le_bytes(*b"0000-00-")),
        );
        let day = and(
            xor(words(bytes, cells, 2)?, lanes(0x3030 << 48)),
            lanes(0xffff << 48),
        );
        let digits = or(
            or(
                and(head, lanes(0xffff_ffff)),
                and(_mm256_srli_epi64::<8>(head), lanes(0xffff << 32)),
            ),
            day,
        );
        let misspelt = or(
            _mm256_subs_epu8(digits, _mm256_set1_epi8(9)),
            and(head, lanes(0xff00_00ff << 32)),
        );

        // Century, year, month and day; then the months of the years, and the month.
        let pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(10 | 1 << 8));
        let months = _mm256_madd_epi16(pairs, lanes(1200 | 12 << 16 | 1 << 32));
        let (month, day) = (
            _mm256_srli_epi64::<32>(months),
            _mm256_srli_epi64::<48>(pairs),
        );
        let index = _mm256_sub_epi64(
            _mm256_add_epi64(and(months, lanes(0xffff_ffff)), month),
            lanes(FIRST_YEAR as u64 * 12 + 1),
        );
        let unknown = or(
            outside(index, lanes(0), lanes(YEARS as u64 * 12 - 1)),
            outside(month, lanes(1), lanes(12)),
        );

        let index = _mm256_andnot_si256(unknown, index);
        // SAFETY: each index is 0 or that of a month in the table, which has one more entry after the last month.
        let bounds = unsafe { _mm256_i64gather_epi64::<4>(MONTH_STARTS.as_ptr().cast(), index) };
        let length = and(
            _mm256_sub_epi32(_mm256_srli_epi64::<32>(bounds), bounds),
            lanes(0xffff_ffff),
        );
        let faults = or(
            or(misspelt, xor(lengths(cells, 0), lanes(10))),
            or(unknown, outside(day, lanes(1), length)),
        );
        Some((faults, [bounds, day]))
    };
    in_fours((cells, days, refused), check, |[month_start, day], days| {
        let wide = _mm256_add_epi64(month_start, _mm256_sub_epi64(day, lanes(1)));
        let narrow = _mm256_permutevar8x32_epi32(wide, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
        // SAFETY: four days take 16 bytes, and this store needs no alignment.
        unsafe { _mm_storeu_si128(days.as_mut_ptr().cast(), _mm256_castsi256_si128(narrow)) };
    });
}

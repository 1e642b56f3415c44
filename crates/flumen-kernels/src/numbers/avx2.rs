//! Parses four numbers at once, by the method of [`NumberPattern::parse_cell`].

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::digits::ten_to;
use super::pattern::{NumberPattern, Unscaled};
use crate::avx2::{Avx2, in_fours, lengths, load_words};
use crate::cell::TextCell;

/// The pattern's scale must be below 8. Numbers of more than eight bytes are refused.
pub(super) fn parse_numbers<T: Unscaled>(
    _: Avx2,
    pattern: &NumberPattern,
    bytes: &[u8],
    cells: &[TextCell],
    values: &mut [T],
    refused: &mut Vec<u32>,
) {
    // SAFETY: the token shows that the processor has the features.
    unsafe { parse_numbers_avx2(pattern, bytes, cells, values, refused) }
}

#[target_feature(enable = "avx2")]
fn parse_numbers_avx2<T: Unscaled>(
    pattern: &NumberPattern,
    bytes: &[u8],
    cells: &[TextCell],
    values: &mut [T],
    refused: &mut Vec<u32>,
) {
    let each = |byte: u8| _mm256_set1_epi8(byte as i8);
    let lanes = |value: usize| _mm256_set1_epi64x(value as i64);
    // Short names for the operations on 64-bit lanes. A comparison gives all ones for true.
    let or = |a, b| _mm256_or_si256(a, b);
    let and = |a, b| _mm256_and_si256(a, b);
    let sub = |a, b| _mm256_sub_epi64(a, b);
    let above = |a, b| _mm256_cmpgt_epi64(a, b);
    let starts_with =
        |text, byte: u8| _mm256_cmpeq_epi64(and(text, lanes(0xff)), lanes(byte.into()));
    let zero = lanes(0);
    let one = lanes(1);
    // For each count of digits after the mark, the factor that brings a value to the scale.
    let factor = |fraction: usize| ten_to(pattern.scale.saturating_sub(fraction).min(7)) as i32;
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
    let mark = each(pattern.mark ^ b'0');
    let max_whole = lanes(pattern.max_whole);
    let max_fraction = lanes(pattern.max_fraction);
    let check = |cells: &[TextCell; 4]| {
        let text = load_words(bytes, cells, 0)?;
        let len = lengths(cells, TextCell::STRING);
        let too_long = above(len, lanes(8));
        // Drops the sign, and moves the last digit to the top byte.
        let negative = starts_with(text, b'-');
        let text = _mm256_srlv_epi64(text, and(negative, lanes(8)));
        let len = _mm256_add_epi64(len, negative);
        let digits = _mm256_sllv_epi64(
            _mm256_xor_si256(text, each(b'0')),
            sub(lanes(64), _mm256_slli_epi64::<3>(len)),
        );

        // Counts the digits on each side of the decimal mark, and closes the gap that it leaves.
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
            or(above(whole, max_whole), above(fraction, max_fraction)),
        );
        Some((
            or(misspelt, or(too_few, too_many)),
            [digits, or(fraction, _mm256_slli_epi64::<31>(negative))],
        ))
    };
    // Combines the digits into pairs, fours and then the value, which is scaled and given its sign.
    let finish = |[digits, fraction_and_sign]: [__m256i; 2], values: &mut [T; 4]| {
        let pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(10 | 1 << 8));
        let fours = _mm256_madd_epi16(pairs, _mm256_set1_epi32(100 | 1 << 16));
        let value = _mm256_add_epi64(
            _mm256_mul_epu32(fours, lanes(10_000)),
            _mm256_srli_epi64::<32>(fours),
        );
        let factor = _mm256_permutevar8x32_epi32(factors, fraction_and_sign);
        store_unscaled(
            _mm256_mul_epi32(value, _mm256_sign_epi32(factor, or(fraction_and_sign, one))),
            values,
        );
    };
    in_fours(cells, values, refused, check, finish);
}

/// Stores four 64-bit lanes, sign-extended if `T` is `i128`.
#[inline]
#[target_feature(enable = "avx2")]
fn store_unscaled<T: Unscaled>(lanes: __m256i, values: &mut [T; 4]) {
    let to = values.as_mut_ptr().cast::<__m256i>();
    if size_of::<T>() == size_of::<i64>() {
        // SAFETY: four such integers take 32 bytes, and this store needs no alignment.
        return unsafe { _mm256_storeu_si256(to, lanes) };
    }
    let lanes = _mm256_permute4x64_epi64::<0b11_01_10_00>(lanes);
    let signs = _mm256_cmpgt_epi64(_mm256_setzero_si256(), lanes);
    // SAFETY: the trait is sealed, and its only other type is `i128`, four of which take 64 bytes.
    unsafe {
        _mm256_storeu_si256(to, _mm256_unpacklo_epi64(lanes, signs));
        _mm256_storeu_si256(to.add(1), _mm256_unpackhi_epi64(lanes, signs));
    }
}

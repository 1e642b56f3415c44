//! Parses four ISO dates at once, by the method of [`parse_date`](crate::parse_date).

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::calendar::{FIRST_YEAR, MONTH_STARTS, YEARS};
use crate::avx2::{Avx2, in_fours, lengths, load_words};
use crate::cell::TextCell;

pub(super) fn parse_dates(
    _: Avx2,
    bytes: &[u8],
    cells: &[TextCell],
    days: &mut [i32],
    refused: &mut Vec<u32>,
) {
    // SAFETY: the token shows that the processor has the features.
    unsafe { parse_dates_avx2(bytes, cells, days, refused) }
}

#[target_feature(enable = "avx2")]
fn parse_dates_avx2(bytes: &[u8], cells: &[TextCell], days: &mut [i32], refused: &mut Vec<u32>) {
    let lanes = |value: u64| _mm256_set1_epi64x(value as i64);
    let or = |a, b| _mm256_or_si256(a, b);
    let and = |a, b| _mm256_and_si256(a, b);
    let xor = |a, b| _mm256_xor_si256(a, b);
    let outside = |values, min, max| {
        or(
            _mm256_cmpgt_epi64(min, values),
            _mm256_cmpgt_epi64(values, max),
        )
    };
    let check = |cells: &[TextCell; 4]| {
        // Subtracts the template, and puts the eight digits of `YYYYMMDD` side by side.
        let head = xor(
            load_words(bytes, cells, 0)?,
            lanes(u64::from_le_bytes(*b"0000-00-")),
        );
        let day = and(
            xor(load_words(bytes, cells, 2)?, lanes(0x3030 << 48)),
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

        // `pairs` holds the century, the year, the month and the day. `months` holds twelve times
        // the full year in its low half, and the month in its high half.
        let pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(10 | 1 << 8));
        let months = _mm256_madd_epi16(pairs, lanes(1200 | 12 << 16 | 1 << 32));
        let month = _mm256_srli_epi64::<32>(months);
        let day = _mm256_srli_epi64::<48>(pairs);
        let index = _mm256_sub_epi64(
            _mm256_add_epi64(and(months, lanes(0xffff_ffff)), month),
            lanes(FIRST_YEAR as u64 * 12 + 1),
        );
        let unknown = or(
            outside(index, lanes(0), lanes(YEARS as u64 * 12 - 1)),
            outside(month, lanes(1), lanes(12)),
        );

        // One load fetches the start of the month and that of the next.
        let index = _mm256_andnot_si256(unknown, index);
        // SAFETY: each index is 0 or that of a month in the table, which has one more entry after
        // the last month.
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
    in_fours(cells, days, refused, check, |[month_start, day], days| {
        let wide = _mm256_add_epi64(month_start, _mm256_sub_epi64(day, lanes(1)));
        let narrow = _mm256_permutevar8x32_epi32(wide, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
        // SAFETY: four days take 16 bytes, and this store needs no alignment.
        unsafe { _mm_storeu_si128(days.as_mut_ptr().cast(), _mm256_castsi256_si128(narrow)) };
    });
}

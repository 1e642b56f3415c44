//! The vector operations of the separator search, in AVX2.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::separators::{SLACK, Separators};
use crate::avx2::Avx2;

pub(super) fn find_separators(
    _: Avx2,
    found: &mut Separators,
    text: &[u8],
    delimiter: u8,
    quote: Option<u8>,
) {
    // SAFETY: the token shows that the processor has the features.
    unsafe { find_separators_avx2(found, text, delimiter, quote) }
}

#[target_feature(enable = "avx2,bmi1,pclmulqdq,popcnt")]
fn find_separators_avx2(found: &mut Separators, text: &[u8], delimiter: u8, quote: Option<u8>) {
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
    let parity = |bits| parity(bits);
    found.find_with(text, delimiter, quote, mask, parity, |masks, slots| {
        list_positions(masks, slots)
    });
}

/// Sets each bit that has an odd number of set bits at or below it, as a carry-less product with
/// all ones does.
#[inline]
#[target_feature(enable = "pclmulqdq")]
pub(super) fn parity(bits: u64) -> u64 {
    let product = _mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(bits as i64), _mm_set1_epi8(-1));
    _mm_cvtsi128_si64(product) as u64
}

/// For each value of a byte, the positions of its set bits.
static SET_BITS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let byte = index / 8;
        let bit = index % 8;
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u8;
        }
        index += 1;
    }
    table
};

/// Writes the position of each set bit of `masks` to `slots`. To avoid a branch, it writes eight
/// positions for each byte of a mask, and those of the next byte overwrite the excess.
#[inline(never)]
#[target_feature(enable = "avx2,popcnt")]
fn list_positions(masks: &[u64], mut slots: &mut [u32]) {
    // If the compiler saw that the lanes of `base` are equal, it would broadcast it for each byte.
    let mut base = std::hint::black_box(_mm256_setzero_si256());
    for mask in masks {
        let mut next = slots[..SLACK].as_mut_ptr();
        // SAFETY: any eight bytes are a valid array of them, and on this processor the lowest comes
        // first.
        for &byte in unsafe { &*std::ptr::from_ref(mask).cast::<[u8; 8]>() } {
            let bits = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(
                SET_BITS[usize::from(byte)],
            )));
            // SAFETY: the at most seven bytes before have moved `next` by 56 at most, which leaves
            // eight of the 64 slots.
            unsafe { _mm256_storeu_si256(next.cast(), _mm256_add_epi32(base, bits)) };
            next = next.wrapping_add(byte.count_ones() as usize);
            base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
        }
        slots = &mut slots[mask.count_ones() as usize..];
    }
}

//! The vector operations of the separator search, in AVX-512.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::avx2::parity;
use super::separators::{SLACK, Separators};
use crate::avx512::{Avx512, BYTE_INDICES, load};

pub(super) fn find_separators(
    _: Avx512,
    found: &mut Separators,
    text: &[u8],
    delimiter: u8,
    quote: Option<u8>,
) {
    // SAFETY: the token shows that the processor has the features.
    unsafe { find_separators_avx512(found, text, delimiter, quote) }
}

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,bmi1,pclmulqdq,popcnt")]
fn find_separators_avx512(found: &mut Separators, text: &[u8], delimiter: u8, quote: Option<u8>) {
    found.find_with(
        text,
        delimiter,
        quote,
        |chunk, byte| _mm512_cmpeq_epi8_mask(load(chunk), _mm512_set1_epi8(byte as i8)),
        |bits| parity(bits),
        |masks, slots| list_positions(masks, slots),
    );
}

/// Writes the position of each set bit of `masks` to `slots`, sixteen at a time. Those of the next
/// mask overwrite the excess.
#[inline(never)]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,popcnt")]
fn list_positions(masks: &[u64], mut slots: &mut [u32]) {
    let indices = load(&BYTE_INDICES);
    let mut base = _mm512_setzero_si512();
    for &mask in masks {
        let count = mask.count_ones() as usize;
        let mut bits = _mm512_maskz_compress_epi8(mask, indices);
        for (index, sixteen) in slots[..SLACK].chunks_exact_mut(16).enumerate() {
            let positions = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(bits));
            let positions = _mm512_add_epi32(base, positions);
            // SAFETY: sixteen slots take 64 bytes, and this store needs no alignment.
            unsafe { _mm512_storeu_si512(sixteen.as_mut_ptr().cast(), positions) };
            if count <= 16 * (index + 1) {
                break;
            }
            bits = _mm512_alignr_epi32::<4>(bits, bits);
        }
        base = _mm512_add_epi32(base, _mm512_set1_epi32(64));
        slots = &mut slots[count..];
    }
}

//! Decodes the short elements of Snappy in windows of 64 bytes.
//!
//! Each element's place follows from the one before it, which limits a plain loop to one element in
//! some nine cycles. Here every byte of a window is taken for a tag, and mapped to the place of the
//! element that would follow. Composing that map with itself five times finds up to 32 elements.

#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::avx512::{Avx512, BYTE_INDICES, load};

/// The most elements in a window, and the most bytes that are moved for each.
const LANES: usize = 32;
/// The low byte of each 16-bit lane.
const LOW_BYTES: u64 = 0x5555_5555_5555_5555;
/// For each bit of a lane's index, the low bytes of the lanes that have that bit.
const LANES_WITH_BIT: [u64; 5] = [
    0x4444_4444_4444_4444,
    0x5050_5050_5050_5050,
    0x5500_5500_5500_5500,
    0x5555_0000_5555_0000,
    0x5555_5555_0000_0000,
];

/// Decodes the elements from `read` until `output` has `wanted` bytes, or one is long, overlaps its
/// source, is invalid or is near an end. Returns where that one starts.
pub(super) fn short_elements(
    _: Avx512,
    input: &[u8],
    read: usize,
    output: &mut Vec<u8>,
    wanted: usize,
) -> usize {
    // SAFETY: the token shows that the processor has the features.
    unsafe { short_elements_avx512(input, read, output, wanted) }
}

#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi,bmi1")]
fn short_elements_avx512(
    input: &[u8],
    mut read: usize,
    output: &mut Vec<u8>,
    wanted: usize,
) -> usize {
    let each = |value: usize| _mm512_set1_epi16(value as i16);
    let above = |a, b| _mm512_cmpgt_epu16_mask(a, b);
    let limit = wanted.min(output.capacity().saturating_sub((LANES + 1) * LANES));
    let mut written = output.len();
    while written < limit
        && let Some(source) = input.get(read..read + 64 + LANES)
        && let Some(window) = source.first_chunk()
    {
        let window = load(window);
        let (places, end) = find_elements(window);
        let Elements {
            copies,
            lens,
            distances,
            has_long_distance,
        } = decode_elements(window, places);
        let starts = _mm512_sub_epi16(running_sums(lens), lens);
        let reach = _mm512_adds_epu16(starts, each(written.min(0xffff)));
        let refused = above(lens, each(LANES))
            | has_long_distance
            | copies & (above(lens, distances) | above(distances, reach));
        // The lanes after the last element all have its end for their place.
        let present = _mm512_cmpneq_epi16_mask(places, each(end));
        // The first element starts at 0 and each takes two bytes, so the last lane is never one.
        let count = (refused | !present | 1 << (LANES - 1)).trailing_zeros() as usize;

        let target = output.as_mut_ptr().wrapping_add(written);
        let forward = _mm512_mask_mov_epi16(_mm512_add_epi16(places, each(1)), copies, starts);
        let back = _mm512_maskz_mov_epi16(copies, distances);
        let offsets = |forward, back| {
            _mm512_sub_epi32(_mm512_cvtepu16_epi32(forward), _mm512_cvtepu16_epi32(back))
        };
        let offsets = [
            offsets(
                _mm512_castsi512_si256(forward),
                _mm512_castsi512_si256(back),
            ),
            offsets(
                _mm512_extracti64x4_epi64::<1>(forward),
                _mm512_extracti64x4_epi64::<1>(back),
            ),
        ];
        // SAFETY: any bytes are valid integers.
        let (offsets, starts, places) = unsafe {
            (
                transmute::<[__m512i; 2], [i32; LANES]>(offsets),
                transmute::<__m512i, [u16; LANES]>(starts),
                transmute::<__m512i, [u16; LANES]>(places),
            )
        };
        let move_all = |bytes: usize| {
            for lane in 0..count {
                let is_copy = copies >> lane & 1 == 1;
                let base =
                    std::hint::select_unpredictable(is_copy, target, source.as_ptr().cast_mut());
                // SAFETY: a literal starts within the window, and `LANES` more bytes of `source`
                // follow that. A copy's own bytes lie within what has been written before it. The
                // output has room for `LANES` elements of `LANES` bytes.
                unsafe {
                    let from = base.offset(offsets[lane] as isize);
                    target.add(starts[lane].into()).copy_from(from, bytes);
                }
            }
        };
        // A load that overlaps a recent store in part must wait for it, and a short one seldom does.
        if present & above(lens, each(8)) == 0 {
            move_all(8);
        } else {
            move_all(LANES);
        }
        written += usize::from(starts[count]);
        if present & refused != 0 || end == 0 {
            read += usize::from(places[count]);
            break;
        }
        read += end;
    }
    // SAFETY: each element has initialised its bytes, within the capacity.
    unsafe { output.set_len(written) };
    read
}

/// The place of an element in each 16-bit lane, and the place of the first that is not followed by
/// another in the window.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
fn find_elements(window: __m512i) -> (__m512i, usize) {
    let each = |byte: u8| _mm512_set1_epi8(byte as i8);
    let indices = load(&BYTE_INDICES);
    let kinds = _mm512_and_si512(window, each(3));
    let after_copy = _mm512_add_epi8(_mm512_add_epi8(indices, each(1)), kinds);
    let next = _mm512_mask_add_epi8(
        after_copy,
        _mm512_testn_epi8_mask(window, each(3)),
        _mm512_add_epi8(indices, each(2)),
        _mm512_and_si512(_mm512_srli_epi16::<2>(window), each(63)),
    );
    // An element that reaches the end of the window leads to itself.
    let mut next = _mm512_mask_mov_epi8(next, _mm512_cmpgt_epu8_mask(next, each(63)), indices);
    let mut places = _mm512_setzero_si512();
    for lanes in LANES_WITH_BIT {
        places = _mm512_mask_permutexvar_epi8(places, lanes, places, next);
        next = _mm512_permutexvar_epi8(next, next);
    }
    let end = _mm_cvtsi128_si32(_mm512_castsi512_si128(next)) as u8;
    (places, end.into())
}

/// An element in each 16-bit lane, or each bit of a mask.
struct Elements {
    copies: u32,
    lens: __m512i,
    distances: __m512i,
    /// The copies whose distance takes four bytes, which no usual compressor writes.
    has_long_distance: u32,
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
fn decode_elements(window: __m512i, places: __m512i) -> Elements {
    let each = |value: i16| _mm512_set1_epi16(value);
    let and = |lanes, mask| _mm512_and_si512(lanes, each(mask));
    let tags = _mm512_maskz_permutexvar_epi8(LOW_BYTES, places, window);
    let twice = _mm512_or_si512(places, _mm512_slli_epi16::<8>(places));
    let trailers = _mm512_permutexvar_epi8(_mm512_add_epi16(twice, each(0x0201)), window);
    let high = _mm512_srli_epi16::<2>(tags);
    let near = _mm512_cmpeq_epi16_mask(and(tags, 3), each(1));
    let near_high = _mm512_slli_epi16::<8>(_mm512_srli_epi16::<5>(tags));
    Elements {
        copies: _mm512_test_epi16_mask(tags, each(3)),
        lens: _mm512_mask_add_epi16(_mm512_add_epi16(high, each(1)), near, and(high, 7), each(4)),
        distances: _mm512_mask_add_epi16(trailers, near, and(trailers, 0xff), near_high),
        has_long_distance: _mm512_cmpeq_epi16_mask(and(tags, 3), each(3)),
    }
}

/// The sum of each 16-bit lane and all below it.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn running_sums(mut lanes: __m512i) -> __m512i {
    let indices = _mm512_cvtepu8_epi16(_mm512_castsi512_si256(load(&BYTE_INDICES)));
    for shift in [1, 2, 4, 8, 16] {
        let below = _mm512_sub_epi16(indices, _mm512_set1_epi16(shift));
        let shifted = _mm512_maskz_permutexvar_epi16(u32::MAX << shift, below, lanes);
        lanes = _mm512_add_epi16(lanes, shifted);
    }
    lanes
}

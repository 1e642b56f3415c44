//! The entry points of the separator search, which choose the instructions that it uses.

use super::separators::Separators;

/// Replaces `found` by the separators of `text`, which must start at a record. It uses the best
/// instructions that the processor has.
#[inline]
pub fn find_separators(found: &mut Separators, text: &[u8], delimiter: u8, quote: Option<u8>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = crate::avx512::Avx512::detect() {
        return super::avx512::find_separators(avx512, found, text, delimiter, quote);
    }
    find_separators_narrowly(found, text, delimiter, quote);
}

/// [`find_separators`] without AVX-512, so that a processor which has it can test the others.
#[inline]
pub fn find_separators_narrowly(
    found: &mut Separators,
    text: &[u8],
    delimiter: u8,
    quote: Option<u8>,
) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        return super::avx2::find_separators(avx2, found, text, delimiter, quote);
    }
    find_separators_portably(found, text, delimiter, quote);
}

/// [`find_separators`] in plain code, which the compiler vectorises for any processor.
pub fn find_separators_portably(
    found: &mut Separators,
    text: &[u8],
    delimiter: u8,
    quote: Option<u8>,
) {
    let mask = |chunk: &[u8; 64], byte| {
        let equal = chunk.map(|other| u8::from(other == byte));
        // The product collects the lowest bit of each of eight bytes in its top byte.
        let gather =
            |lanes: &[u8; 8]| u64::from_le_bytes(*lanes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let (words, _) = equal.as_chunks();
        words
            .iter()
            .rev()
            .fold(0, |mask, lanes| mask << 8 | gather(lanes))
    };
    let parity = |bits| {
        [1, 2, 4, 8, 16, 32]
            .iter()
            .fold(bits, |bits: u64, shift| bits ^ bits << shift)
    };
    let list = |masks: &[u64], slots: &mut [u32]| {
        let mut slots = slots.iter_mut();
        for (&(mut mask), base) in masks.iter().zip((0..).step_by(64)) {
            for slot in slots.by_ref().take(mask.count_ones() as usize) {
                *slot = base + mask.trailing_zeros();
                mask &= mask - 1;
            }
        }
    };
    found.find_with(text, delimiter, quote, mask, parity, list);
}

//! Frame-of-reference bit packing: whole numbers as offsets from their least, in as few bits as
//! the greatest offset needs. Any one value can be read without the others.

const WORD_BYTES: usize = size_of::<u64>();
/// The least value and the number of bits.
const HEADER_BYTES: usize = size_of::<i128>() + 1;
/// An offset is read and written as one word that starts on a byte. A wider one might not fit in
/// that, and so takes the whole word.
const MAX_PACKED_BITS: u32 = 56;

/// Appends the packed form of `values`. Returns false, and appends nothing, if they span more than
/// 64 bits.
pub(super) fn pack<T: Copy + Ord + Into<i128>>(values: &[T], output: &mut Vec<u8>) -> bool {
    let (least, greatest) = match bounds(values) {
        Some((least, greatest)) => (least.into(), greatest.into()),
        None => (0, 0),
    };
    let Ok(span) = u64::try_from(greatest.abs_diff(least)) else {
        return false;
    };
    let bits = match u64::BITS - span.leading_zeros() {
        bits @ 0..=MAX_PACKED_BITS => bits,
        _ => u64::BITS,
    };
    output.extend(least.to_le_bytes());
    output.push(bits as u8);
    let start = output.len();
    // The last offset's word must exist in full too.
    output.resize(start + values.len() * bits as usize / 8 + WORD_BYTES, 0);
    let packed = &mut output[start..];

    let offset = |&value: &T| (value.into() as u64).wrapping_sub(least as u64);
    if bits == u64::BITS {
        for (word, offset) in packed.chunks_mut(WORD_BYTES).zip(values.iter().map(offset)) {
            word.copy_from_slice(&offset.to_le_bytes());
        }
    } else if bits > 0 {
        let mut position = 0;
        let mut pending = 0_u64;
        let mut pending_bits = 0;
        for offset in values.iter().map(offset) {
            pending |= offset << pending_bits;
            pending_bits += bits;
            packed[position..position + WORD_BYTES].copy_from_slice(&pending.to_le_bytes());
            position += pending_bits as usize / 8;
            pending >>= pending_bits / 8 * 8;
            pending_bits %= 8;
        }
    }
    true
}

/// The least and the greatest value, in one pass.
pub(super) fn bounds<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
    let first = *values.first()?;
    let widen = |(least, greatest): (T, T), &value: &T| (least.min(value), greatest.max(value));
    Some(values.iter().fold((first, first), widen))
}

/// Values that [`pack`] wrote.
#[derive(Clone, Copy)]
pub(super) struct PackedValues<'a> {
    least: i128,
    bits: usize,
    mask: u64,
    offsets: &'a [u8],
}

impl<'a> PackedValues<'a> {
    pub(super) fn new(packed: &'a [u8]) -> Self {
        let bits = usize::from(packed[HEADER_BYTES - 1]);
        let mut least = [0; size_of::<i128>()];
        least.copy_from_slice(&packed[..size_of::<i128>()]);
        Self {
            least: i128::from_le_bytes(least),
            bits,
            mask: ((1_u128 << bits) - 1) as u64,
            offsets: &packed[HEADER_BYTES..],
        }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> i128 {
        let start = index * self.bits;
        let mut word = [0; WORD_BYTES];
        word.copy_from_slice(&self.offsets[start / 8..start / 8 + WORD_BYTES]);
        let offset = (u64::from_le_bytes(word) >> (start % 8)) & self.mask;
        self.least.wrapping_add(offset.into())
    }
}

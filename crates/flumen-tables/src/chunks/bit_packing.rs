//! Frame-of-reference bit packing: whole numbers as offsets from their least, in as few bits as
//! the greatest offset needs. Any one value can be read without the others.

/// The least value and the number of bits.
const HEADER_BYTES: usize = size_of::<i128>() + 1;

/// Appends the packed form of `values`. Returns false, and appends nothing, if they span more than
/// 64 bits.
pub(super) fn pack<T: Copy + Ord + Into<i128>>(values: &[T], output: &mut Vec<u8>) -> bool {
    let least = values.iter().copied().min().map_or(0, Into::into);
    let greatest = values.iter().copied().max().map_or(0, Into::into);
    let Ok(span) = u64::try_from(greatest.abs_diff(least)) else {
        return false;
    };
    let bits = u64::BITS - span.leading_zeros();
    output.reserve(values.len() * bits as usize / 8);
    output.extend(least.to_le_bytes());
    output.push(bits as u8);

    let mut pending = 0_u128;
    let mut pending_bits = 0;
    for &value in values {
        let offset = (value.into() as u64).wrapping_sub(least as u64);
        pending |= u128::from(offset) << pending_bits;
        pending_bits += bits;
        if pending_bits >= u64::BITS {
            output.extend((pending as u64).to_le_bytes());
            pending >>= u64::BITS;
            pending_bits -= u64::BITS;
        }
    }
    output.extend((pending as u64).to_le_bytes());
    // A value is read by loading 16 bytes, which must exist for the last one too.
    output.extend([0; size_of::<u128>()]);
    true
}

/// Values that [`pack`] wrote.
pub(super) struct PackedValues<'a> {
    least: i128,
    bits: usize,
    mask: u64,
    offsets: &'a [u8],
}

impl<'a> PackedValues<'a> {
    pub(super) fn new(packed: &'a [u8]) -> Self {
        let bits = usize::from(packed[HEADER_BYTES - 1]);
        Self {
            least: load(packed) as i128,
            bits,
            mask: ((1_u128 << bits) - 1) as u64,
            offsets: &packed[HEADER_BYTES..],
        }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> i128 {
        let start = index * self.bits;
        let offset = (load(&self.offsets[start / 8..]) >> (start % 8)) as u64 & self.mask;
        self.least.wrapping_add(offset.into())
    }
}

#[inline]
fn load(bytes: &[u8]) -> u128 {
    let mut word = [0; size_of::<u128>()];
    word.copy_from_slice(&bytes[..size_of::<u128>()]);
    u128::from_le_bytes(word)
}

//! Replaces values by small keys, and packs the keys into bits.

use super::word;

/// Past this many distinct values a dictionary outgrows the cache, and saves little.
const MOST_ENTRIES: usize = 1 << 15;
const VACANT: u16 = u16::MAX;
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A value that a dictionary can hold.
pub(crate) trait Entry: Copy {
    /// A summary. Values with the same one are equal, unless they are long.
    fn digest(self) -> u64;

    /// Whether it equals `other`, which has the same digest.
    fn confirms(self, _other: Self) -> bool {
        true
    }
}

impl Entry for i32 {
    fn digest(self) -> u64 {
        self as u64
    }
}

impl Entry for i64 {
    fn digest(self) -> u64 {
        self as u64
    }
}

impl Entry for f64 {
    fn digest(self) -> u64 {
        self.to_bits()
    }
}

impl Entry for &[u8] {
    /// Up to seven bytes are their own digest, with their length. The top bit tells those of longer texts apart.
    #[inline(always)]
    fn digest(self) -> u64 {
        let Some(last) = word(self, self.len().wrapping_sub(8)) else {
            return self.iter().fold(self.len() as u64, |digest, byte| digest << 8 | u64::from(*byte));
        };
        let mix =
            |digest: u64, word: &[u8; 8]| (digest.rotate_left(23) ^ u64::from_le_bytes(*word)).wrapping_mul(GOLDEN);
        self.as_chunks().0.iter().fold(last, mix) | 1 << 63
    }

    #[inline(always)]
    fn confirms(self, other: Self) -> bool {
        self.len() < 8 || self == other
    }
}

/// The distinct values in the order first seen, and the key of each value. None if too few of them repeat.
pub(crate) fn intern<V: Entry>(values: &[V]) -> Option<(Vec<V>, Vec<u16>)> {
    let most = (values.len() / 2).min(MOST_ENTRIES);
    let mut slots = vec![VACANT; (2 * most + 2).next_power_of_two()];
    let shift = u64::BITS - slots.len().ilog2();
    let (mut entries, mut digests, mut keys) = (Vec::<V>::new(), Vec::new(), vec![0; values.len()]);
    for (value, key) in values.iter().zip(&mut keys) {
        let digest = value.digest();
        let mut slot = ((digest ^ digest >> 32).wrapping_mul(GOLDEN) >> shift) as usize;
        *key = loop {
            let found = usize::from(slots[slot]);
            match digests.get(found) {
                Some(known) if *known == digest && value.confirms(entries[found]) => break found as u16,
                Some(_) => slot = (slot + 1) & (slots.len() - 1),
                None if entries.len() == most => return None,
                None => {
                    slots[slot] = entries.len() as u16;
                    entries.push(*value);
                    digests.push(digest);
                    break slots[slot];
                }
            }
        };
    }
    Some((entries, keys))
}

/// Appends `width` bits of each key, the lowest first, padded to a multiple of eight keys.
pub(crate) fn pack(keys: &[u16], width: usize, out: &mut Vec<u8>) {
    let (eights, rest) = keys.as_chunks::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    for eight in eights.iter().chain((!rest.is_empty()).then_some(&last)) {
        let four =
            |keys: &[u16]| u128::from(keys.iter().rev().fold(0, |bits: u64, key| bits << width | u64::from(*key)));
        let end = out.len() + width;
        out.extend_from_slice(&(four(&eight[..4]) | four(&eight[4..]) << (4 * width)).to_le_bytes());
        out.truncate(end);
    }
}

//! The keys that a run redoes.

use std::ops::RangeInclusive;

use hashbrown::HashSet;

/// A set is held as a bitmap if that has at most so many bits for each member.
const MAX_BITS_PER_KEY: u64 = 256;

/// A set of [key codes](super::key_codes).
#[derive(Debug)]
pub struct KeySet {
    sorted: Vec<i64>,
    members: Members,
}

/// Every saved key of a source may be looked up, so this is what a small change costs.
#[derive(Debug)]
enum Members {
    /// A bit for each code from `least` on.
    Dense {
        least: i64,
        words: Vec<u64>,
    },
    Sparse(HashSet<i64>),
}

impl KeySet {
    /// The set of these codes, which may repeat.
    pub fn new(mut codes: Vec<i64>) -> Self {
        codes.sort_unstable();
        codes.dedup();
        let least = codes.first().copied().unwrap_or_default();
        let span = codes.last().map_or(0, |last| last.abs_diff(least));
        let members = if span / MAX_BITS_PER_KEY <= codes.len() as u64 {
            let mut words = vec![0; span as usize / 64 + 1];
            for offset in codes.iter().map(|code| code.abs_diff(least)) {
                words[offset as usize / 64] |= 1 << (offset % 64);
            }
            Members::Dense { least, words }
        } else {
            Members::Sparse(codes.iter().copied().collect())
        };
        Self {
            sorted: codes,
            members,
        }
    }

    /// The codes, in ascending order.
    pub fn codes(&self) -> &[i64] {
        &self.sorted
    }

    /// Whether the set has this code.
    #[inline]
    pub fn contains(&self, code: i64) -> bool {
        match &self.members {
            Members::Dense { least, words } => {
                let offset = code.wrapping_sub(*least) as u64;
                let word = words.get((offset / 64) as usize);
                word.is_some_and(|word| word >> (offset % 64) & 1 == 1)
            }
            Members::Sparse(members) => members.contains(&code),
        }
    }

    /// Whether the set has any code in this range.
    pub fn overlaps(&self, range: &RangeInclusive<i64>) -> bool {
        let first = self.sorted.partition_point(|code| code < range.start());
        self.sorted
            .get(first)
            .is_some_and(|code| code <= range.end())
    }
}

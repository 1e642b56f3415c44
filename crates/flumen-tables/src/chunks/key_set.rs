//! The keys that a run redoes.

use std::ops::RangeInclusive;

use hashbrown::HashSet;

/// A set of [key codes](super::key_codes).
#[derive(Debug, Default)]
pub struct KeySet {
    sorted: Vec<i64>,
    members: HashSet<i64>,
}

impl KeySet {
    /// The set of these codes, which may repeat.
    pub fn new(mut codes: Vec<i64>) -> Self {
        codes.sort_unstable();
        codes.dedup();
        Self {
            members: codes.iter().copied().collect(),
            sorted: codes,
        }
    }

    /// The codes, in ascending order.
    pub fn codes(&self) -> &[i64] {
        &self.sorted
    }

    /// Whether the set has this code.
    #[inline]
    pub fn contains(&self, code: i64) -> bool {
        self.members.contains(&code)
    }

    /// Whether the set has any code in this range.
    pub fn overlaps(&self, range: &RangeInclusive<i64>) -> bool {
        let first = self.sorted.partition_point(|code| code < range.start());
        self.sorted
            .get(first)
            .is_some_and(|code| code <= range.end())
    }
}

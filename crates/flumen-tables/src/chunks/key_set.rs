//! The keys that a run redoes.

use std::ops::RangeInclusive;

use hashbrown::HashSet;

use super::bit_packing::bounds;

/// A set is held as a bitmap if that has at most so many bits for each member.
const MAX_BITS_PER_KEY: u64 = 256;
/// A word of a filter serves at most so many keys, which lets some 2% of other codes through.
const KEYS_PER_FILTER_WORD: usize = 4;
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A set of [key codes](super::key_codes).
#[derive(Debug)]
pub struct KeySet {
    sorted: Vec<i64>,
    members: Members,
}

/// Every saved key of a source may be looked up, so this is what a small change costs.
#[derive(Debug)]
enum Members {
    Dense(Bitmap),
    /// The filter stays in the processor's cache, where the set would not.
    Sparse(BloomFilter, HashSet<i64>),
}

/// A bit for each code from `least` on.
#[derive(Debug)]
struct Bitmap {
    least: i64,
    words: Vec<u64>,
}

/// Two bits of one word for each code. The number of words is a power of two.
#[derive(Debug)]
struct BloomFilter(Vec<u64>);

impl KeySet {
    /// The set of these codes, which may repeat.
    pub fn new(mut codes: Vec<i64>) -> Self {
        let (least, greatest) = bounds(&codes).unwrap_or_default();
        let span = greatest.abs_diff(least);
        if span / MAX_BITS_PER_KEY <= codes.len() as u64 {
            let bitmap = Bitmap::new(&codes, least, span);
            return Self {
                sorted: bitmap.codes(),
                members: Members::Dense(bitmap),
            };
        }
        codes.sort_unstable();
        codes.dedup();
        Self {
            members: Members::Sparse(BloomFilter::new(&codes), codes.iter().copied().collect()),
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
        match &self.members {
            Members::Dense(bitmap) => bitmap.contains(code),
            Members::Sparse(filter, all) => filter.may_contain(code) && all.contains(&code),
        }
    }

    /// Of so many `rows`, those whose `code` is in the set.
    #[inline]
    pub(super) fn rows_among(&self, rows: usize, code: impl Fn(usize) -> i64) -> Vec<u32> {
        match &self.members {
            Members::Dense(bitmap) => rows_where(rows, |row| bitmap.contains(code(row))),
            Members::Sparse(filter, all) => {
                let mut found = rows_where(rows, |row| filter.may_contain(code(row)));
                found.retain(|&row| all.contains(&code(row as usize)));
                found
            }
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

/// The loop has no branch on the test, whose outcome cannot be predicted.
#[inline]
fn rows_where(rows: usize, test: impl Fn(usize) -> bool) -> Vec<u32> {
    let mut found = vec![0; rows];
    let mut count = 0;
    for row in 0..rows {
        found[count] = row as u32;
        count += usize::from(test(row));
    }
    found.truncate(count);
    found.shrink_to_fit();
    found
}

impl Bitmap {
    fn new(codes: &[i64], least: i64, span: u64) -> Self {
        let mut words = vec![0; span as usize / 64 + 1];
        for offset in codes.iter().map(|code| code.abs_diff(least)) {
            words[offset as usize / 64] |= 1 << (offset % 64);
        }
        Self { least, words }
    }

    #[inline]
    fn contains(&self, code: i64) -> bool {
        let offset = code.wrapping_sub(self.least) as u64;
        let word = self.words.get((offset / 64) as usize);
        word.is_some_and(|word| word >> (offset % 64) & 1 == 1)
    }

    fn codes(&self) -> Vec<i64> {
        let mut codes = Vec::new();
        for (index, mut word) in (0_i64..).zip(self.words.iter().copied()) {
            while word != 0 {
                codes.push(self.least + (index * 64 + i64::from(word.trailing_zeros())));
                word &= word - 1;
            }
        }
        codes
    }
}

impl BloomFilter {
    fn new(codes: &[i64]) -> Self {
        let words = (codes.len() / KEYS_PER_FILTER_WORD).next_power_of_two();
        let mut filter = Self(vec![0; words]);
        for &code in codes {
            let (word, bits) = filter.place(code);
            filter.0[word] |= bits;
        }
        filter
    }

    /// The index of a code's word, and its bits in that.
    #[inline]
    fn place(&self, code: i64) -> (usize, u64) {
        let hash = (code as u64).wrapping_mul(HASH_MULTIPLIER);
        let bits = 1 << (hash >> 58) | 1 << (hash >> 52 & 63);
        ((hash >> 26) as usize & (self.0.len() - 1), bits)
    }

    #[inline]
    fn may_contain(&self, code: i64) -> bool {
        let (word, bits) = self.place(code);
        self.0[word] & bits == bits
    }
}

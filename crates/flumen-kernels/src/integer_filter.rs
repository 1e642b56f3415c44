//! A set of integers that is quick to ask, at the price of a few false positives.

use std::ops::RangeInclusive;

use arrow::buffer::BooleanBuffer;

use crate::bounds::bounds;
use crate::hash::GOLDEN_RATIO;

/// A bitmap of up to this many bits stays in the cache, however few of them are set.
const MIN_EXACT_BITS: u64 = 1 << 23;
/// The bits that a member may take. About one in so many of the other values is a false positive.
const BITS_PER_MEMBER: u64 = 16;

/// A bitmap that has a bit for each value in the members' range. If that range is too wide, values
/// share bits by their hash.
#[derive(Debug)]
pub struct IntegerFilter {
    min: i64,
    max: i64,
    /// A value's bit is its distance from `min`, times `multiplier`, shifted right by `shift`.
    multiplier: u64,
    shift: u32,
    /// The last word is zero, and stands for all bits beyond the others.
    words: Vec<u64>,
}

impl IntegerFilter {
    /// Returns `None` if there are no members.
    pub fn new(members: impl Iterator<Item = i64> + Clone) -> Option<Self> {
        let (min, max) = bounds(members.clone())?;
        let hashed_bits = (members.clone().count() as u64 * BITS_PER_MEMBER).next_power_of_two();
        let span = max.abs_diff(min);
        let (bits, multiplier, shift) = if span < hashed_bits.max(MIN_EXACT_BITS) {
            (span + 1, 1, 0)
        } else {
            (hashed_bits, GOLDEN_RATIO, u64::BITS - hashed_bits.ilog2())
        };
        let mut filter = Self {
            min,
            max,
            multiplier,
            shift,
            words: vec![0; bits.div_ceil(64) as usize + 1],
        };
        for member in members {
            let bit = filter.bit(member);
            filter.words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        Some(filter)
    }

    /// From the least member to the greatest.
    pub fn range(&self) -> RangeInclusive<i64> {
        self.min..=self.max
    }

    /// For each value, whether it may be a member.
    pub fn may_contain(&self, values: &[i64]) -> BooleanBuffer {
        let last = self.words.len() as u64 - 1;
        BooleanBuffer::collect_bool(values.len(), |row| {
            let bit = self.bit(values[row]);
            self.words[(bit / 64).min(last) as usize] >> (bit % 64) & 1 == 1
        })
    }

    #[inline(always)]
    fn bit(&self, value: i64) -> u64 {
        (value.wrapping_sub(self.min) as u64).wrapping_mul(self.multiplier) >> self.shift
    }
}

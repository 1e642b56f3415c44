//! A character class of a regular expression as a set of bytes, which is tested 16 at a time.

use regex_syntax::hir::{Class, Hir, HirKind};

/// How many bytes are tested at once.
const WINDOW: usize = 16;

/// A set of bytes, made from a character class.
#[derive(Clone, Debug)]
pub struct ByteSet {
    members: [bool; 256],
    /// The members again as ranges, for the vector code. Each holds its first byte and the count of
    /// bytes after that, repeated in every lane. A range may wrap from 255 to 0.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    ranges: Vec<[[u8; WINDOW]; 2]>,
}

/// How many of the non-ASCII characters a class matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NonAscii {
    None,
    Some,
    All,
}

impl ByteSet {
    /// The set for a separator pattern that matches one ASCII character of a class, or a run of
    /// them. Returns `None` for any other pattern.
    pub fn of_separator(pattern: &str) -> Option<Self> {
        let pattern = regex_syntax::parse(pattern).ok()?;
        let one = match pattern.kind() {
            HirKind::Repetition(run) if run.min == 1 => &run.sub,
            _ => &pattern,
        };
        let (set, non_ascii) = Self::of_character(one)?;
        (non_ascii == NonAscii::None).then_some(set)
    }

    /// For a pattern that matches exactly one character, the set of its ASCII characters and
    /// whether it has others.
    pub(crate) fn of_character(pattern: &Hir) -> Option<(Self, NonAscii)> {
        let ranges: Vec<(char, char)> = match pattern.kind() {
            HirKind::Literal(literal) if literal.0.len() == 1 => {
                vec![(literal.0[0].into(), literal.0[0].into())]
            }
            HirKind::Class(Class::Unicode(class)) => class
                .iter()
                .map(|range| (range.start(), range.end()))
                .collect(),
            HirKind::Class(Class::Bytes(class)) => class
                .iter()
                .map(|range| (range.start().into(), range.end().into()))
                .collect(),
            _ => return None,
        };
        let holds = |byte: u8| {
            byte.is_ascii()
                && ranges
                    .iter()
                    .any(|&(first, last)| (first..=last).contains(&byte.into()))
        };
        let non_ascii = match ranges.last() {
            Some(&(first, char::MAX)) if first <= '\u{80}' => NonAscii::All,
            Some((_, last)) if !last.is_ascii() => NonAscii::Some,
            _ => NonAscii::None,
        };
        let members = std::array::from_fn(|byte| holds(byte as u8));
        Some((Self::new(members), non_ascii))
    }

    fn new(members: [bool; 256]) -> Self {
        let holds = |byte: u8| members[usize::from(byte)];
        // A set of all bytes has no gap for its range to start after, so that range starts at 0.
        let starts_range = |&byte: &u8| {
            holds(byte) && (!holds(byte.wrapping_sub(1)) || byte == 0 && !members.contains(&false))
        };
        let more = |first: u8| {
            (1..=u8::MAX)
                .take_while(|more| holds(first.wrapping_add(*more)))
                .count() as u8
        };
        let ranges = (0..=u8::MAX)
            .filter(starts_range)
            .map(|first| [[first; WINDOW], [more(first); WINDOW]]);
        Self {
            ranges: ranges.collect(),
            members,
        }
    }

    /// Adds every byte that can be part of a non-ASCII character.
    pub(crate) fn with_all_non_ascii(mut self) -> Self {
        self.members[0x80..].fill(true);
        Self::new(self.members)
    }

    #[inline(always)]
    fn contains(&self, byte: u8) -> bool {
        self.members[usize::from(byte)]
    }

    /// How many members `bytes` starts with, counting no further than `max`.
    #[inline(always)]
    pub(crate) fn run_length(&self, bytes: &[u8], max: usize) -> usize {
        let mut length = 0;
        while let Some(window) = bytes[length..].first_chunk() {
            let members = self.window_mask(window).trailing_ones() as usize;
            length += members;
            if members < WINDOW || length >= max {
                return length.min(max);
            }
        }
        let tail = bytes[length..max].iter();
        length + tail.take_while(|&&byte| self.contains(byte)).count()
    }

    /// A bit for each member among the first `count` bytes. The count must be from 1 to 64.
    #[inline(always)]
    pub(crate) fn member_mask(&self, bytes: &[u8], count: usize) -> u64 {
        let Some(chunk) = bytes.first_chunk::<64>() else {
            return self.scalar_mask(&bytes[..count]);
        };
        let (windows, _) = chunk.as_chunks();
        let bits = windows
            .iter()
            .rev()
            .fold(0, |bits, window| bits << WINDOW | self.window_mask(window));
        bits & u64::MAX >> (64 - count)
    }

    #[inline(always)]
    fn scalar_mask(&self, bytes: &[u8]) -> u64 {
        bytes
            .iter()
            .rev()
            .fold(0, |bits, &byte| bits << 1 | u64::from(self.contains(byte)))
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn window_mask(&self, window: &[u8; WINDOW]) -> u64 {
        self.scalar_mask(window)
    }

    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "the compiler does not vectorise this by itself")]
    #[inline(always)]
    fn window_mask(&self, window: &[u8; WINDOW]) -> u64 {
        use std::arch::x86_64::*;
        // SAFETY: every x86-64 processor has SSE2, and each load is of an array of 16 bytes and
        // needs no alignment.
        unsafe {
            let load = |bytes: &[u8; WINDOW]| _mm_loadu_si128(bytes.as_ptr().cast());
            // A byte's excess over a range is zero exactly if the byte is in the range.
            let excess = |[first, more]: &[[u8; WINDOW]; 2]| {
                _mm_subs_epu8(_mm_sub_epi8(load(window), load(first)), load(more))
            };
            let min = self
                .ranges
                .iter()
                .map(excess)
                .fold(_mm_set1_epi8(-1), |min, excess| _mm_min_epu8(min, excess));
            _mm_movemask_epi8(_mm_cmpeq_epi8(min, _mm_setzero_si128())) as u64
        }
    }
}

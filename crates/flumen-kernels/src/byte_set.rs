//! Character classes as tables of bytes.

use regex_syntax::hir::{Class, Hir, HirKind};

/// The bytes that are compared at once.
const WINDOW: usize = 16;

/// A set of bytes.
#[derive(Clone, Debug)]
pub struct ByteSet {
    members: [bool; 256],
    /// The same as ranges, which may wrap: the first byte of each and how many follow, in every lane of a vector.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    ranges: Vec<[[u8; WINDOW]; 2]>,
}

/// Which characters past ASCII a class holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Beyond {
    None,
    Some,
    All,
}

impl ByteSet {
    /// The ASCII characters of a pattern that matches one of them, or a run of them, and nothing else.
    pub fn of_separator(pattern: &str) -> Option<Self> {
        let pattern = regex_syntax::parse(pattern).ok()?;
        let one = match pattern.kind() {
            HirKind::Repetition(run) if run.min == 1 => &run.sub,
            _ => &pattern,
        };
        Self::of_character(one).and_then(|(set, beyond)| (beyond == Beyond::None).then_some(set))
    }

    /// The ASCII characters of a pattern that matches exactly one character, and what else it matches.
    pub(crate) fn of_character(pattern: &Hir) -> Option<(Self, Beyond)> {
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
        let beyond = match ranges.last() {
            Some(&(first, char::MAX)) if first <= '\u{80}' => Beyond::All,
            Some((_, last)) if !last.is_ascii() => Beyond::Some,
            _ => Beyond::None,
        };
        Some((
            Self::new(std::array::from_fn(|byte| holds(byte as u8))),
            beyond,
        ))
    }

    fn new(members: [bool; 256]) -> Self {
        let holds = |byte: u8| members[usize::from(byte)];
        let is_first = |&byte: &u8| {
            holds(byte) && (!holds(byte.wrapping_sub(1)) || byte == 0 && !members.contains(&false))
        };
        let more = |first: u8| {
            (1..=u8::MAX)
                .take_while(|more| holds(first.wrapping_add(*more)))
                .count() as u8
        };
        let ranges = (0..=u8::MAX)
            .filter(is_first)
            .map(|first| [[first; WINDOW], [more(first); WINDOW]]);
        Self {
            ranges: ranges.collect(),
            members,
        }
    }

    pub(crate) fn with_all_beyond_ascii(mut self) -> Self {
        self.members[0x80..].fill(true);
        Self::new(self.members)
    }

    #[inline(always)]
    fn contains(&self, byte: u8) -> bool {
        self.members[usize::from(byte)]
    }

    /// How many members `bytes` starts with, up to `most`.
    #[inline(always)]
    pub(crate) fn run(&self, bytes: &[u8], most: usize) -> usize {
        let mut length = 0;
        while let Some(window) = bytes[length..].first_chunk() {
            let members = self.in_window(window).trailing_ones() as usize;
            length += members;
            if members < WINDOW || length >= most {
                return length.min(most);
            }
        }
        length
            + bytes[length..most]
                .iter()
                .take_while(|&&byte| self.contains(byte))
                .count()
    }

    /// A bit for each member among the first `count` bytes, which are from 1 to 64.
    #[inline(always)]
    pub(crate) fn among(&self, bytes: &[u8], count: usize) -> u64 {
        let Some(chunk) = bytes.first_chunk::<64>() else {
            return self.one_by_one(&bytes[..count]);
        };
        let bits = chunk
            .as_chunks()
            .0
            .iter()
            .rev()
            .fold(0, |bits, window| bits << WINDOW | self.in_window(window));
        bits & u64::MAX >> (64 - count)
    }

    #[inline(always)]
    fn one_by_one(&self, bytes: &[u8]) -> u64 {
        bytes
            .iter()
            .rev()
            .fold(0, |bits, &byte| bits << 1 | u64::from(self.contains(byte)))
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn in_window(&self, window: &[u8; WINDOW]) -> u64 {
        self.one_by_one(window)
    }

    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "the compiler does not vectorise this by itself")]
    #[inline(always)]
    fn in_window(&self, window: &[u8; WINDOW]) -> u64 {
        use std::arch::x86_64::*;
        // SAFETY: every such processor has SSE2, and each load is of an array of 16 bytes and needs no alignment.
        unsafe {
            let load = |bytes: &[u8; WINDOW]| _mm_loadu_si128(bytes.as_ptr().cast());
            let excess = |[first, more]: &[[u8; WINDOW]; 2]| {
                _mm_subs_epu8(_mm_sub_epi8(load(window), load(first)), load(more))
            };
            let least = self
                .ranges
                .iter()
                .map(excess)
                .fold(_mm_set1_epi8(-1), |least, excess| {
                    _mm_min_epu8(least, excess)
                });
            _mm_movemask_epi8(_mm_cmpeq_epi8(least, _mm_setzero_si128())) as u64
        }
    }
}

//! Character classes as tables of bytes.

use regex_syntax::hir::{Class, Hir, HirKind};

/// A set of bytes.
#[derive(Clone, Debug)]
pub struct ByteSet {
    members: [bool; 256],
    /// Its member, if it has just one.
    only: Option<u8>,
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
            HirKind::Literal(literal) if literal.0.len() == 1 => vec![(literal.0[0].into(), literal.0[0].into())],
            HirKind::Class(Class::Unicode(class)) => class.iter().map(|range| (range.start(), range.end())).collect(),
            HirKind::Class(Class::Bytes(class)) => {
                class.iter().map(|range| (range.start().into(), range.end().into())).collect()
            }
            _ => return None,
        };
        let holds =
            |byte: u8| byte.is_ascii() && ranges.iter().any(|&(first, last)| (first..=last).contains(&byte.into()));
        let beyond = match ranges.last() {
            Some(&(first, char::MAX)) if first <= '\u{80}' => Beyond::All,
            Some((_, last)) if !last.is_ascii() => Beyond::Some,
            _ => Beyond::None,
        };
        let only = if let [(first, last)] = ranges[..] {
            (first == last && first.is_ascii()).then_some(first as u8)
        } else {
            None
        };
        Some((Self { members: std::array::from_fn(|byte| holds(byte as u8)), only }, beyond))
    }

    pub(crate) fn with_all_beyond_ascii(mut self) -> Self {
        self.members[0x80..].fill(true);
        self
    }

    #[inline(always)]
    pub(crate) fn contains(&self, byte: u8) -> bool {
        self.members[usize::from(byte)]
    }

    /// A bit for each member among the first `count` bytes, which are from 1 to 64.
    #[inline(always)]
    pub(crate) fn among(&self, bytes: &[u8], count: usize) -> u64 {
        let (Some(only), Some(chunk)) = (self.only, bytes.first_chunk::<64>()) else {
            return bytes[..count].iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(self.contains(byte)));
        };
        // The compiler vectorises the comparison, and the product moves eight bytes' low bits into one byte.
        let equal = chunk.map(|byte| u8::from(byte == only));
        let bits = |lanes: &[u8; 8]| u64::from_le_bytes(*lanes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        equal.as_chunks().0.iter().rev().fold(0, |mask, lanes| mask << 8 | bits(lanes)) & u64::MAX >> (64 - count)
    }
}

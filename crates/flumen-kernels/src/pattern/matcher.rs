//! Matches the kind of pattern that log lines are parsed with, in one pass and with no
//! backtracking.
//!
//! Of all the ways in which a pattern could match, a regular expression prefers the one that starts
//! first and takes the most at each repetition. This matcher tries only that way. If it succeeds,
//! the regex crate would give the same groups. If it fails, the caller must ask the regex crate.

use std::ops::Range;

use arrow::array::{Array, StringArray};
use regex_syntax::hir::{Hir, HirKind, Look};

use super::byte_set::{ByteSet, NonAscii};

/// How many texts are matched together. They stay in the L1 cache from one step to the next.
const TILE: usize = 64;

/// A compiled pattern made of literals, repeated character classes and alternations of literals,
/// with any capture groups.
#[derive(Clone, Debug)]
pub struct GreedyMatcher {
    steps: Vec<MatchStep>,
    groups: usize,
}

#[derive(Clone, Debug)]
enum MatchStep {
    /// A literal of one byte, as most separators are.
    Byte(u8),
    Literal(Box<[u8]>),
    /// Takes the first of these literals that matches.
    Choice(Vec<Box<[u8]>>),
    Repeat(Box<ClassRepetition>),
    /// Saves the position in this slot. Group `n` starts in slot `2n` and ends in slot `2n + 1`.
    Save(usize),
    Start,
    End,
}

/// A greedy repetition of a character class.
#[derive(Clone, Debug)]
struct ClassRepetition {
    bytes: ByteSet,
    min: usize,
    max: usize,
    /// Whether the class has non-ASCII characters that `bytes` lacks. A run that stops at a
    /// non-ASCII byte may then be too short, so the match is given up.
    has_unlisted_characters: bool,
}

impl GreedyMatcher {
    /// Compiles `pattern`. Returns `None` if it has anything that this matcher does not support.
    pub fn new(pattern: &str) -> Option<Self> {
        let pattern = regex_syntax::parse(pattern).ok()?;
        let mut matcher = Self {
            steps: Vec::new(),
            groups: pattern.properties().explicit_captures_len() + 1,
        };
        matcher.add(&pattern)?;
        Some(matcher)
    }

    fn add(&mut self, pattern: &Hir) -> Option<()> {
        let literal = |pattern: &Hir| {
            if let HirKind::Literal(literal) = pattern.kind() {
                Some(literal.0.clone())
            } else {
                None
            }
        };
        let step = match pattern.kind() {
            HirKind::Empty => return Some(()),
            HirKind::Concat(steps) => return steps.iter().try_for_each(|step| self.add(step)),
            HirKind::Capture(group) => {
                self.steps.push(MatchStep::Save(2 * group.index as usize));
                self.add(&group.sub)?;
                MatchStep::Save(2 * group.index as usize + 1)
            }
            HirKind::Literal(literal) => match *literal.0 {
                [byte] => MatchStep::Byte(byte),
                _ => MatchStep::Literal(literal.0.clone()),
            },
            HirKind::Alternation(choices) => {
                MatchStep::Choice(choices.iter().map(literal).collect::<Option<_>>()?)
            }
            HirKind::Class(_) => ClassRepetition::of(pattern, 1, Some(1))?,
            HirKind::Repetition(run) if run.greedy => {
                ClassRepetition::of(&run.sub, run.min, run.max)?
            }
            HirKind::Look(Look::Start) => MatchStep::Start,
            HirKind::Look(Look::End) => MatchStep::End,
            _ => return None,
        };
        self.steps.push(step);
        Some(())
    }

    /// Matches every text from its start. Each step is applied to many texts in turn, because the
    /// steps of one text depend on each other and could not overlap in the processor.
    pub fn matches(&self, texts: &StringArray) -> GreedyMatches {
        let all = texts.value_data();
        let mut found = Vec::with_capacity(texts.len());
        let mut slots = vec![Vec::new(); 2 * self.groups];
        for first in (0..texts.len()).step_by(TILE) {
            let spans = texts.value_offsets()[first..].array_windows().take(TILE);
            let cursors = spans
                .clone()
                .zip(first..)
                .map(|(&[start, end], row)| MatchCursor {
                    at: start as usize,
                    end: end as usize,
                    is_matching: texts.is_valid(row),
                });
            let cursors = &mut cursors.collect::<Vec<_>>()[..];
            for step in &self.steps {
                match step {
                    &MatchStep::Byte(byte) => advance(cursors, all, |rest, left| {
                        (left > 0 && rest[0] == byte).then_some(1)
                    }),
                    MatchStep::Literal(literal) => {
                        advance(cursors, all, |rest, left| prefix(&rest[..left], literal))
                    }
                    MatchStep::Choice(literals) => advance(cursors, all, |rest, left| {
                        literals
                            .iter()
                            .find_map(|literal| prefix(&rest[..left], literal))
                    }),
                    MatchStep::Repeat(run) => {
                        advance(cursors, all, |rest, left| run.length(rest, left))
                    }
                    MatchStep::Save(slot) => {
                        slots[*slot].extend(cursors.iter().map(|cursor| cursor.at))
                    }
                    MatchStep::Start => {
                        for (cursor, &[start, _]) in cursors.iter_mut().zip(spans.clone()) {
                            cursor.is_matching &= cursor.at == start as usize;
                        }
                    }
                    MatchStep::End => advance(cursors, all, |_, left| (left == 0).then_some(0)),
                }
            }
            found.extend(cursors.iter().map(|cursor| cursor.is_matching));
        }
        GreedyMatches { found, slots }
    }
}

/// The results of a [`GreedyMatcher`] for an array of texts.
#[derive(Debug, Default)]
pub struct GreedyMatches {
    found: Vec<bool>,
    /// For each slot, the position that it saved for each text.
    slots: Vec<Vec<usize>>,
}

impl GreedyMatches {
    /// Whether the greedy match succeeded. If it did not, the text may still match in another way.
    #[inline]
    pub fn is_found(&self, row: usize) -> bool {
        self.found.get(row) == Some(&true)
    }

    /// For a text that [`is_found`](Self::is_found), the range of a capture group in the bytes of
    /// the whole array. Groups are numbered from 1.
    #[inline]
    pub fn group(&self, row: usize, group: usize) -> Option<Range<usize>> {
        Some(*self.slots[2 * group].get(row)?..self.slots[2 * group + 1][row])
    }
}

/// How far one text has been matched.
struct MatchCursor {
    at: usize,
    end: usize,
    is_matching: bool,
}

/// Applies one step to every cursor. `take` is given all the bytes from a cursor on and how many of
/// them belong to its text, and returns how many the step consumes.
#[inline(never)]
fn advance(cursors: &mut [MatchCursor], all: &[u8], take: impl Fn(&[u8], usize) -> Option<usize>) {
    for cursor in cursors {
        match take(&all[cursor.at..], cursor.end - cursor.at) {
            Some(length) => cursor.at += length,
            None => cursor.is_matching = false,
        }
    }
}

/// The length of `literal`, if `text` starts with it. Literals are so short that a call of `memcmp`
/// would cost more than this loop.
#[inline(always)]
fn prefix(text: &[u8], literal: &[u8]) -> Option<usize> {
    text.get(..literal.len())?
        .iter()
        .zip(literal)
        .all(|(a, b)| a == b)
        .then_some(literal.len())
}

impl ClassRepetition {
    fn of(character: &Hir, min: u32, max: Option<u32>) -> Option<MatchStep> {
        let (mut bytes, mut non_ascii) = ByteSet::of_character(character)?;
        // If the class has every non-ASCII character and nothing is counted, bytes can stand for
        // characters.
        if non_ascii == NonAscii::All && min <= 1 && max.is_none() {
            bytes = bytes.with_all_non_ascii();
            non_ascii = NonAscii::None;
        }
        let min = min as usize;
        let max = max.map_or(usize::MAX, |max| max as usize);
        Some(MatchStep::Repeat(Box::new(Self {
            bytes,
            min,
            max,
            has_unlisted_characters: non_ascii != NonAscii::None,
        })))
    }

    #[inline(always)]
    fn length(&self, rest: &[u8], left: usize) -> Option<usize> {
        let max = left.min(self.max);
        let length = self.bytes.run_length(rest, max);
        let is_unsure = self.has_unlisted_characters && length < max && !rest[length].is_ascii();
        (length >= self.min && !is_unsure).then_some(length)
    }
}

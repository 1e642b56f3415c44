//! Matches patterns of the kind that log lines are parsed with, in one pass.
//!
//! Of all the ways in which a pattern could match, a regular expression prefers the one that starts first and takes the
//! most at each repetition. If that very way succeeds it is the answer, and it needs no backtracking to find.

use std::ops::Range;

use arrow::array::{Array, StringArray};
use regex_syntax::hir::{Hir, HirKind, Look};

use crate::ByteSet;
use crate::byte_set::Beyond;

/// So many texts stay in the first cache from one part to the next.
const TILE: usize = 64;

/// A pattern of literals, runs of a class and choices of literals, in any groups.
#[derive(Clone, Debug)]
pub struct GreedyMatcher {
    parts: Vec<Part>,
    groups: usize,
}

#[derive(Clone, Debug)]
enum Part {
    Literal(Box<[u8]>),
    /// The first that is there.
    Choice(Vec<Box<[u8]>>),
    Run(Box<Run>),
    /// Notes the place in this slot: group `n` starts in `2n` and ends in `2n + 1`.
    Mark(usize),
    Start,
    End,
}

#[derive(Clone, Debug)]
struct Run {
    bytes: ByteSet,
    least: usize,
    most: usize,
    /// Whether a character past ASCII that ends the run might belong to it.
    may_go_on: bool,
}

impl GreedyMatcher {
    /// None for a pattern with anything else in it.
    pub fn new(pattern: &str) -> Option<Self> {
        let pattern = regex_syntax::parse(pattern).ok()?;
        let mut matcher = Self {
            parts: Vec::new(),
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
        let part = match pattern.kind() {
            HirKind::Empty => return Some(()),
            HirKind::Concat(parts) => return parts.iter().try_for_each(|part| self.add(part)),
            HirKind::Capture(group) => {
                self.parts.push(Part::Mark(2 * group.index as usize));
                self.add(&group.sub)?;
                Part::Mark(2 * group.index as usize + 1)
            }
            HirKind::Literal(_) => Part::Literal(literal(pattern)?),
            HirKind::Alternation(choices) => {
                Part::Choice(choices.iter().map(literal).collect::<Option<_>>()?)
            }
            HirKind::Class(_) => Run::of(pattern, 1, Some(1))?,
            HirKind::Repetition(run) if run.greedy => Run::of(&run.sub, run.min, run.max)?,
            HirKind::Look(Look::Start) => Part::Start,
            HirKind::Look(Look::End) => Part::End,
            _ => return None,
        };
        self.parts.push(part);
        Some(())
    }

    /// Tries each part on many texts in turn, since the steps on one text must wait for each other.
    pub fn matches(&self, texts: &StringArray) -> Matches {
        let (all, mut found) = (texts.value_data(), Vec::with_capacity(texts.len()));
        let mut slots = vec![Vec::new(); 2 * self.groups];
        for first in (0..texts.len()).step_by(TILE) {
            let spans = texts.value_offsets()[first..].array_windows().take(TILE);
            let cursors = spans
                .clone()
                .zip(first..)
                .map(|(&[start, end], row)| Cursor {
                    at: start as usize,
                    end: end as usize,
                    is_matching: texts.is_valid(row),
                });
            let cursors = &mut cursors.collect::<Vec<_>>()[..];
            for part in &self.parts {
                match part {
                    Part::Literal(literal) => {
                        advance(cursors, all, |rest, left| prefix(&rest[..left], literal))
                    }
                    Part::Choice(literals) => advance(cursors, all, |rest, left| {
                        literals
                            .iter()
                            .find_map(|literal| prefix(&rest[..left], literal))
                    }),
                    Part::Run(run) => advance(cursors, all, |rest, left| run.length(rest, left)),
                    Part::Mark(slot) => slots[*slot].extend(cursors.iter().map(|cursor| cursor.at)),
                    Part::Start => {
                        let starts = cursors.iter_mut().zip(spans.clone());
                        starts.for_each(|(cursor, &[start, _])| {
                            cursor.is_matching &= cursor.at == start as usize
                        });
                    }
                    Part::End => advance(cursors, all, |_, left| (left == 0).then_some(0)),
                }
            }
            found.extend(cursors.iter().map(|cursor| cursor.is_matching));
        }
        Matches { found, slots }
    }
}

/// What a [`GreedyMatcher`] made of some texts.
#[derive(Debug, Default)]
pub struct Matches {
    found: Vec<bool>,
    /// For each slot, its place in each text.
    slots: Vec<Vec<usize>>,
}

impl Matches {
    /// If not, the text may match all the same in some other way, and the regular expression must be asked.
    #[inline]
    pub fn is_found(&self, row: usize) -> bool {
        self.found.get(row) == Some(&true)
    }

    /// Where a group, from 1 on, of a text that is found lies among the bytes of all the texts.
    #[inline]
    pub fn group(&self, row: usize, group: usize) -> Option<Range<usize>> {
        Some(*self.slots[2 * group].get(row)?..self.slots[2 * group + 1][row])
    }
}

/// How far one text has been matched.
struct Cursor {
    at: usize,
    end: usize,
    is_matching: bool,
}

/// `take` is given all the bytes from a cursor on, and how many of them are its text's.
#[inline(never)]
fn advance(cursors: &mut [Cursor], all: &[u8], take: impl Fn(&[u8], usize) -> Option<usize>) {
    for cursor in cursors {
        match take(&all[cursor.at..], cursor.end - cursor.at) {
            Some(length) => cursor.at += length,
            None => cursor.is_matching = false,
        }
    }
}

/// Literals are a few bytes, for which a call of `memcmp` costs more than the loop.
#[inline(always)]
fn prefix(text: &[u8], literal: &[u8]) -> Option<usize> {
    text.get(..literal.len())?
        .iter()
        .zip(literal)
        .all(|(a, b)| a == b)
        .then_some(literal.len())
}

impl Run {
    fn of(character: &Hir, least: u32, most: Option<u32>) -> Option<Part> {
        let (mut bytes, mut beyond) = ByteSet::of_character(character)?;
        // Bytes can stand for characters where they need not be counted.
        if beyond == Beyond::All && least <= 1 && most.is_none() {
            (bytes, beyond) = (bytes.with_all_beyond_ascii(), Beyond::None);
        }
        let (least, most) = (
            least as usize,
            most.map_or(usize::MAX, |most| most as usize),
        );
        Some(Part::Run(Box::new(Self {
            bytes,
            least,
            most,
            may_go_on: beyond != Beyond::None,
        })))
    }

    #[inline(always)]
    fn length(&self, rest: &[u8], left: usize) -> Option<usize> {
        let most = left.min(self.most);
        let length = self.bytes.run(rest, most);
        let is_unsure = self.may_go_on && length < most && !rest[length].is_ascii();
        (length >= self.least && !is_unsure).then_some(length)
    }
}

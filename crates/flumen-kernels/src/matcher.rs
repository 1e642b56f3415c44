//! Matches patterns of the kind that log lines are parsed with, in one pass.
//!
//! Of all the ways in which a pattern could match, a regular expression prefers the one that starts first and takes the
//! most at each repetition. If that very way succeeds it is the answer, and it needs no backtracking to find.

use regex_syntax::hir::{Hir, HirKind, Look};

use crate::ByteSet;
use crate::byte_set::Beyond;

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
        let mut matcher = Self { parts: Vec::new(), groups: pattern.properties().explicit_captures_len() + 1 };
        matcher.add(&pattern)?;
        Some(matcher)
    }

    fn add(&mut self, pattern: &Hir) -> Option<()> {
        let literal =
            |pattern: &Hir| if let HirKind::Literal(literal) = pattern.kind() { Some(literal.0.clone()) } else { None };
        let part = match pattern.kind() {
            HirKind::Empty => return Some(()),
            HirKind::Concat(parts) => return parts.iter().try_for_each(|part| self.add(part)),
            HirKind::Capture(group) => {
                self.parts.push(Part::Mark(2 * group.index as usize));
                self.add(&group.sub)?;
                Part::Mark(2 * group.index as usize + 1)
            }
            HirKind::Literal(_) => Part::Literal(literal(pattern)?),
            HirKind::Alternation(choices) => Part::Choice(choices.iter().map(literal).collect::<Option<_>>()?),
            HirKind::Class(_) => Run::of(pattern, 1, Some(1))?,
            HirKind::Repetition(run) if run.greedy => Run::of(&run.sub, run.min, run.max)?,
            HirKind::Look(Look::Start) => Part::Start,
            HirKind::Look(Look::End) => Part::End,
            _ => return None,
        };
        self.parts.push(part);
        Some(())
    }

    /// How many slots [`matches`](Self::matches) needs.
    pub fn slots(&self) -> usize {
        2 * self.groups
    }

    /// If true, group `n` is `text[slots[2 * n]..slots[2 * n + 1]]`, from 1 on. If false, the text may match all the
    /// same in some other way, and the regular expression must be asked.
    pub fn matches(&self, text: &str, slots: &mut [usize]) -> bool {
        let text = text.as_bytes();
        let taken = self.parts.iter().try_fold(0, |at, part| {
            let rest = &text[at..];
            let length = match part {
                Part::Literal(literal) => prefix(rest, literal)?,
                Part::Choice(literals) => literals.iter().find_map(|literal| prefix(rest, literal))?,
                Part::Run(run) => run.length(rest)?,
                Part::Mark(slot) => {
                    slots[*slot] = at;
                    0
                }
                Part::Start => (at == 0).then_some(0)?,
                Part::End => rest.is_empty().then_some(0)?,
            };
            Some(at + length)
        });
        taken.is_some()
    }
}

/// Literals are a few bytes, for which a call of `memcmp` costs more than the loop.
#[inline(always)]
fn prefix(text: &[u8], literal: &[u8]) -> Option<usize> {
    text.get(..literal.len())?.iter().zip(literal).all(|(a, b)| a == b).then_some(literal.len())
}

impl Run {
    fn of(character: &Hir, least: u32, most: Option<u32>) -> Option<Part> {
        let (mut bytes, mut beyond) = ByteSet::of_character(character)?;
        // Bytes can stand for characters where they need not be counted.
        if beyond == Beyond::All && least <= 1 && most.is_none() {
            (bytes, beyond) = (bytes.with_all_beyond_ascii(), Beyond::None);
        }
        let (least, most) = (least as usize, most.map_or(usize::MAX, |most| most as usize));
        Some(Part::Run(Box::new(Self { bytes, least, most, may_go_on: beyond != Beyond::None })))
    }

    #[inline(always)]
    fn length(&self, text: &[u8]) -> Option<usize> {
        let text = &text[..text.len().min(self.most)];
        let length = text.iter().position(|&byte| !self.bytes.contains(byte)).unwrap_or(text.len());
        let is_unsure = self.may_go_on && text.get(length).is_some_and(|next| !next.is_ascii());
        (length >= self.least && !is_unsure).then_some(length)
    }
}

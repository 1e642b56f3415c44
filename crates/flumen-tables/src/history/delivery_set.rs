//! Sets of deliveries, by their places in a manifest's list.

use std::fmt::Write;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Some of a folder's deliveries. Every part of a sorted folder may come from thousands, so the set
/// is held as ranges, and stored as text such as `0-364,400`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DeliverySet(Vec<RangeInclusive<usize>>);

impl DeliverySet {
    /// The members, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.0.iter().cloned().flatten()
    }

    /// Whether the set has no member.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, member: usize) -> bool {
        self.0.iter().any(|range| range.contains(&member))
    }

    pub(super) fn has_several(&self) -> bool {
        self.iter().nth(1).is_some()
    }

    /// Whether every member is a place in a list of this length.
    pub(super) fn fits(&self, length: usize) -> bool {
        self.0.iter().all(|range| *range.end() < length)
    }
}

impl FromIterator<usize> for DeliverySet {
    fn from_iter<I: IntoIterator<Item = usize>>(members: I) -> Self {
        let mut members = Vec::from_iter(members);
        members.sort_unstable();
        let runs = members.chunk_by(|a, b| b - a <= 1);
        Self(runs.map(|run| run[0]..=run[run.len() - 1]).collect())
    }
}

impl From<DeliverySet> for String {
    fn from(set: DeliverySet) -> Self {
        let mut text = String::new();
        for range in set.0 {
            let separator = if text.is_empty() { "" } else { "," };
            let _ = match range.into_inner() {
                (first, last) if first == last => write!(text, "{separator}{first}"),
                (first, last) => write!(text, "{separator}{first}-{last}"),
            };
        }
        text
    }
}

impl TryFrom<String> for DeliverySet {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let range = first.parse().ok()?..=last.parse().ok()?;
            (!range.is_empty()).then_some(range)
        };
        let ranges: Option<_> = text.split_terminator(',').map(parse).collect();
        ranges
            .map(Self)
            .ok_or_else(|| format!("`{text}` is no list of deliveries"))
    }
}

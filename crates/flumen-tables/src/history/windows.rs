//! Recognises a file that holds a moving window, such as the last seven days.
//!
//! Each new version of such a file shares partitions with the one before, and so corrects it. But
//! the partitions that the window has left behind are not corrected: they have expired.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use flumen_base::ContentHash;

use super::delivery_set::DeliverySet;
use super::matching::{Fate, Matches};
use super::run::{FolderRun, OldFolder, OldPart};

/// The old deliveries whose windows have moved on, by their places.
#[derive(Default)]
pub(super) struct MovedWindows<'a>(HashMap<usize, MovedWindow<'a>>);

struct MovedWindow<'a> {
    /// The first partition of the new version.
    first: &'a str,
    /// The hashes of the new version's parts that lie past the old version's last partition.
    added: HashSet<ContentHash>,
}

/// A part's partition and hash.
type PlacedPart<'a> = (&'a str, ContentHash);

impl<'a> MovedWindows<'a> {
    /// `origins` has the deliveries of each new part.
    pub(super) fn find(
        old: &OldFolder,
        run: &FolderRun<'a>,
        matches: &Matches,
        origins: &[DeliverySet],
    ) -> Self {
        let old_parts = old.parts.iter();
        let old_parts = by_delivery(
            old_parts.map(|part| ((&*part.partition, part.entry.hash), &part.origin.deliveries)),
        );
        let new_parts = run
            .parts
            .iter()
            .zip(origins)
            .filter(|(part, _)| part.rows > 0);
        let new_parts =
            by_delivery(new_parts.map(|(part, origin)| ((&*part.partition, part.hash), origin)));
        let mut moved = HashMap::new();
        for (place, before) in old_parts {
            if let Fate::Changed(new) = matches.fates[place]
                && let Some(after) = new_parts.get(&new)
            {
                let (last, _) = before[before.len() - 1];
                let (first, _) = after[0];
                let added = after
                    .iter()
                    .filter(|(partition, _)| compare(partition, last).is_gt());
                let added: HashSet<_> = added.map(|&(_, hash)| hash).collect();
                if !added.is_empty() {
                    moved.insert(place, MovedWindow { first, added });
                }
            }
        }
        Self(moved)
    }

    /// Whether a delivery's new version starts after this part's partition, and ends later than the
    /// old one did. If the part's own rows are what lies at the new end, their date was corrected.
    pub(super) fn has_left(&self, delivery: usize, part: &OldPart) -> bool {
        self.0.get(&delivery).is_some_and(|window| {
            has_number(&part.partition)
                && compare(&part.partition, window.first).is_lt()
                && !window.added.contains(&part.entry.hash)
        })
    }
}

/// The parts that each delivery has to itself, in the order of their partitions.
fn by_delivery<'a, 'b>(
    parts: impl Iterator<Item = (PlacedPart<'a>, &'b DeliverySet)>,
) -> HashMap<usize, Vec<PlacedPart<'a>>> {
    let mut lists: HashMap<usize, Vec<PlacedPart<'a>>> = HashMap::new();
    for (part, deliveries) in parts {
        if let Some(delivery) = deliveries.iter().next()
            && !deliveries.has_several()
            && has_number(part.0)
        {
            lists.entry(delivery).or_default().push(part);
        }
    }
    for list in lists.values_mut() {
        list.sort_by(|(a, _), (b, _)| compare(a, b));
    }
    lists
}

/// A partition with no number, such as that of missing values, has no place in a window.
fn has_number(partition: &str) -> bool {
    numbers(partition).next().is_some()
}

/// Orders partitions by the numbers in their values, so that `month=9/` comes before `month=10/`.
/// Partitions that differ only in letters, as `shop=north/` and `shop=south/` do, are equal.
fn compare(a: &str, b: &str) -> Ordering {
    numbers(a).cmp(numbers(b))
}

/// Each run of digits in a text, as its length and its digits without leading zeros.
fn numbers(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let runs = text
        .split(|c: char| !c.is_ascii_digit())
        .filter(|run| !run.is_empty());
    runs.map(|run| run.trim_start_matches('0'))
        .map(|digits| (digits.len(), digits))
}

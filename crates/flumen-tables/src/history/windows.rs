//! Recognises a file that holds a moving window, such as the last seven days.
//!
//! Each new version of such a file shares partitions with the one before, and so corrects it. But
//! the partitions that the window has left behind are not corrected: they have expired.

use std::collections::{HashMap, HashSet};

use flumen_base::ContentHash;

use super::delivery_set::DeliverySet;
use super::matching::{Fate, Matches};
use super::run::{FolderRun, OldFolder, OldPart};

/// The words by which a field's name says that its numbers are times.
const TIME_WORDS: [&str; 7] = ["year", "quarter", "month", "week", "day", "date", "hour"];

/// The old deliveries whose windows have moved on, by their places.
#[derive(Default)]
pub(super) struct MovedWindows(HashMap<usize, MovedWindow>);

struct MovedWindow {
    /// The time of the new version's first partition.
    start: PartitionTime,
    /// The hashes of the old parts that reappear past the old version's end, and so have not
    /// expired: their date was corrected.
    redated: HashSet<ContentHash>,
}

/// The numbers in those folders of a partition that are times, so that `month=9/` comes before
/// `month=10/`.
type PartitionTime = Vec<u64>;

/// A part's time and hash.
type TimedPart = (PartitionTime, ContentHash);

impl MovedWindows {
    /// `origins` has the deliveries of each new part.
    pub(super) fn find(
        old: &OldFolder,
        run: &FolderRun<'_>,
        matches: &Matches,
        origins: &[DeliverySet],
    ) -> Self {
        let old_parts = (old.parts.iter())
            .map(|part| (&*part.partition, part.entry.hash, &part.origin.deliveries));
        let new_parts = (run.parts.iter().zip(origins))
            .filter(|(part, _)| part.rows > 0)
            .map(|(part, origin)| (&*part.partition, part.hash, origin));
        let new_parts = by_delivery(new_parts);
        let files = &old.inputs.deliveries;
        let listed: HashSet<ContentHash> = files.iter().map(|file| file.content).collect();
        let mut moved = HashMap::new();
        for (place, before) in by_delivery(old_parts) {
            if let Fate::Changed(new) = matches.fates[place]
                && let Some(after) = new_parts.get(&new)
            {
                // Only a window leaves parts of a version that it has corrected.
                let has_moved_before = files[place].replaces.iter().any(|it| listed.contains(it));
                let window = MovedWindow::between(&before, after, has_moved_before);
                moved.extend(window.map(|window| (place, window)));
            }
        }
        Self(moved)
    }

    /// Whether a delivery is a window that has left this part behind.
    pub(super) fn has_left(&self, delivery: usize, part: &OldPart) -> bool {
        let time = time_of(&part.partition);
        self.0.get(&delivery).is_some_and(|window| {
            !time.is_empty() && time < window.start && !window.redated.contains(&part.entry.hash)
        })
    }
}

impl MovedWindow {
    /// The move from one version's parts to the next one's, which are in order and not empty.
    fn between(before: &[TimedPart], after: &[TimedPart], has_moved_before: bool) -> Option<Self> {
        let (end, _) = before.last()?;
        let added = after.iter().filter(|(time, _)| time > end);
        let mut redated: HashSet<ContentHash> = added.map(|&(_, hash)| hash).collect();
        // After a day with no rows, a window has only become shorter.
        let has_shrunk = has_moved_before && after.iter().all(|part| before.contains(part));
        if redated.is_empty() && !has_shrunk {
            return None;
        }
        // The rows of two days may well be equal, as a part does not hold its partition's fields.
        let occurrences = |hash: &ContentHash| before.iter().filter(|(_, it)| it == hash).count();
        redated.retain(|hash| !has_moved_before && occurrences(hash) == 1);
        Some(Self {
            start: after.first()?.0.clone(),
            redated,
        })
    }
}

/// The parts that each delivery has to itself, in the order of their times.
fn by_delivery<'a>(
    parts: impl Iterator<Item = (&'a str, ContentHash, &'a DeliverySet)>,
) -> HashMap<usize, Vec<TimedPart>> {
    let mut lists: HashMap<usize, Vec<TimedPart>> = HashMap::new();
    for (partition, hash, deliveries) in parts {
        let time = time_of(partition);
        if let Some(delivery) = deliveries.iter().next()
            && !deliveries.has_several()
            && !time.is_empty()
        {
            lists.entry(delivery).or_default().push((time, hash));
        }
    }
    for list in lists.values_mut() {
        list.sort_unstable();
    }
    lists
}

/// A partition with no time, such as `shop=7/` or that of missing values, gives an empty list.
fn time_of(partition: &str) -> PartitionTime {
    let folders = partition.split('/').filter_map(|name| name.split_once('='));
    let times = folders.filter(|(field, value)| is_time(field, value));
    let runs = times.flat_map(|(_, value)| value.split(|c: char| !c.is_ascii_digit()));
    runs.filter_map(|digits| digits.parse().ok()).collect()
}

/// Whether a field is named as a time is, or its value starts with a year and goes on, as
/// `2025-03-01`, `202503` and `2025W09` do.
fn is_time(field: &str, value: &str) -> bool {
    let field = field.to_lowercase();
    let starts_with_year = matches!(
        value.as_bytes(),
        [b'1', b'9', b'0'..=b'9', b'0'..=b'9', _, _, ..]
            | [b'2', b'0', b'0'..=b'9', b'0'..=b'9', _, _, ..]
    );
    starts_with_year || TIME_WORDS.iter().any(|word| field.contains(word))
}

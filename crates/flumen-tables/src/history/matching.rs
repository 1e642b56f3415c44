//! Finds each delivery of earlier runs among those of this one.
//!
//! Content decides, and each delivery of the run accounts for one old delivery at most. A name only
//! says which of several equal files is which, and which file has taken another's place.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use flumen_base::{ContentHash, Result};

use super::growth::GrowthCandidates;
use super::manifest::DeliveryRecord;
use super::part_names::without_compression;
use super::run::{FolderRun, InputStatus};

/// What has become of an old delivery. A number is a place among the run's deliveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// The run reads the same content, under any name.
    Read(usize),
    /// The run reads a file that starts with the same content.
    Grown(usize),
    /// The run reads the same rows, but not as one of its deliveries.
    Reread,
    /// The flow whose folder the rows came through has corrected them.
    Corrected,
    /// The file of its name has another content, or some file has completed its last line.
    Changed(usize),
    /// The run reads the file that its rows came through, but cannot tell whether they are there.
    Untraceable,
    /// None of those.
    Gone,
}

impl Fate {
    /// The delivery of the run that has all the rows of the old one.
    pub(super) fn successor(self) -> Option<usize> {
        match self {
            Self::Read(new) | Self::Grown(new) => Some(new),
            _ => None,
        }
    }
}

/// For each old delivery, its fate and the delivery of the run that has its name.
pub(super) struct Matches {
    pub(super) fates: Vec<Fate>,
    pub(super) namesakes: Vec<Option<usize>>,
    /// The old deliveries whose last line a delivery of the run has completed, each with that one.
    pub(super) completed: Vec<(usize, usize)>,
}

pub(super) fn match_deliveries(old: &[DeliveryRecord], run: &FolderRun<'_>) -> Result<Matches> {
    let new = &run.inputs.deliveries;
    let mut matcher = DeliveryMatcher {
        old,
        new,
        fates: vec![Fate::Gone; old.len()],
        predecessors: vec![None; new.len()],
        completed: Vec::new(),
    };
    matcher.pair_by(|file| (&file.via, &file.name, file.stored_content()));
    matcher.pair_by(|file| (&file.via, file.content));
    matcher.pair_by(|file| file.content);
    matcher.pair_by(DeliveryRecord::stored_content);
    matcher.find_copies();
    matcher.pair_grown(run)?;

    // Without `old: keep` no file is history, so a URL that gets a new token is the same file.
    let name_of = |file| full_name(file, run.keeps());
    let by_name: HashMap<_, usize> = (new.iter().zip(0..))
        .filter(|(file, _)| !file.displaced)
        .map(|(file, place)| (name_of(file), place))
        .collect();
    // The file that displaced a delivery stays its namesake, even if it is renamed.
    let renamed: HashMap<_, usize> = (old.iter().zip(&matcher.fates))
        .filter(|(file, _)| !file.displaced)
        .filter_map(|(file, fate)| Some((name_of(file), fate.successor()?)))
        .collect();
    let namesake_of = |file| {
        let name = name_of(file);
        match renamed.get(&name) {
            Some(&new) if file.displaced => Some(new),
            _ => by_name.get(&name).copied(),
        }
    };
    let mut namesakes: Vec<Option<usize>> = old.iter().map(namesake_of).collect();
    let lookups: HashSet<ContentHash> = run.inputs.lookups.values().copied().collect();

    let DeliveryMatcher {
        mut fates,
        predecessors,
        completed,
        ..
    } = matcher;
    for ((fate, file), namesake) in fates.iter_mut().zip(old).zip(&mut namesakes) {
        if *fate != Fate::Gone {
            continue;
        }
        // A file that was moved onto this name, as in a rotation, is no new version of this one.
        let is_new_version = |&new: &usize| {
            let is_other_file = |before: usize| old[before].name != file.name;
            let was_moved = predecessors[new].is_some_and(is_other_file);
            !file.displaced && !was_moved
        };
        let upstream = run.lookup.upstream_status(file);
        if let Some(InputStatus::Rewritten(new)) = upstream {
            *namesake = Some(new);
        }
        *fate = match upstream {
            Some(InputStatus::Reread) => Fate::Reread,
            Some(InputStatus::Corrected) => Fate::Corrected,
            Some(InputStatus::Untraceable) => Fate::Untraceable,
            _ if let Some(new) = namesake.filter(is_new_version) => Fate::Changed(new),
            _ if lookups.contains(&file.stored_content()) => Fate::Reread,
            _ if run.inputs.lookups.contains_key(&file.name) && !file.displaced => Fate::Corrected,
            _ => Fate::Gone,
        };
    }
    Ok(Matches {
        fates,
        namesakes,
        completed,
    })
}

/// What tells one file's name from another's.
fn full_name(file: &DeliveryRecord, with_secret: bool) -> impl Eq + Hash + '_ {
    let secret = if with_secret { file.secret } else { None };
    (&file.via, without_compression(&file.name), secret)
}

struct DeliveryMatcher<'a> {
    old: &'a [DeliveryRecord],
    new: &'a [DeliveryRecord],
    fates: Vec<Fate>,
    /// For each new delivery, the old one that it is paired with.
    predecessors: Vec<Option<usize>>,
    completed: Vec<(usize, usize)>,
}

impl<'a> DeliveryMatcher<'a> {
    /// The old deliveries that have no pair yet. Those that the last run read come last.
    fn unpaired_old(&self) -> Vec<usize> {
        let mut unpaired: Vec<usize> = (0..self.old.len())
            .filter(|&old| self.fates[old] == Fate::Gone)
            .collect();
        unpaired.sort_by_key(|&old| !self.old[old].gone);
        unpaired
    }

    fn unpaired_new(&self) -> Vec<usize> {
        (0..self.new.len())
            .filter(|&new| self.predecessors[new].is_none())
            .collect()
    }

    fn pair_by<K: Eq + Hash>(&mut self, key: impl Fn(&'a DeliveryRecord) -> K) {
        let mut waiting: HashMap<K, Vec<usize>> = HashMap::new();
        for old in self.unpaired_old() {
            waiting.entry(key(&self.old[old])).or_default().push(old);
        }
        for new in self.unpaired_new() {
            if let Some(old) = waiting.get_mut(&key(&self.new[new])).and_then(Vec::pop) {
                self.fates[old] = Fate::Read(new);
                self.predecessors[new] = Some(old);
            }
        }
    }

    /// Finds the deliveries that were moved in two steps, with a run in between that read both the
    /// file and its copy. Equal files are otherwise separate deliveries, so the names must agree.
    fn find_copies(&mut self) {
        let mut by_content: HashMap<_, Vec<&str>> = HashMap::new();
        for file in self.new {
            let equal = by_content.entry((file.via.as_deref(), file.content));
            equal.or_default().push(&file.name);
        }
        for old in self.unpaired_old() {
            let file = &self.old[old];
            let key = (file.via.as_deref(), file.content);
            let mut equal = by_content.get(&key).into_iter().flatten();
            if !file.gone && equal.any(|name| is_copy_name(name, &file.name)) {
                self.fates[old] = Fate::Reread;
            }
        }
    }

    /// Pairs each new delivery with the longest old one that it starts with.
    fn pair_grown(&mut self, run: &FolderRun<'_>) -> Result<()> {
        let mut unpaired = self.unpaired_old();
        unpaired.retain(|&old| !self.old[old].empty);
        let by_content: HashMap<_, _> = (unpaired.iter())
            .map(|&old| (self.old[old].content, old))
            .collect();
        let candidates = GrowthCandidates::new(self.old, &unpaired, run.is_archived);
        for new in self.unpaired_new() {
            let file = &self.new[new];
            let longest = |contents: &[ContentHash]| {
                let known = contents
                    .iter()
                    .rev()
                    .filter_map(|hash| by_content.get(hash));
                known.copied().find(|&old| self.fates[old] == Fate::Gone)
            };
            let mut found = longest(&file.earlier).map(|old| (old, Fate::Grown(new)));
            // Only the flow that read the file could see that its last line was completed.
            if found.is_none()
                && let Some(old) = longest(&file.unfinished)
                && run.lookup.upstream_status(&self.old[old]).is_none()
            {
                found = Some((old, Fate::Changed(new)));
            }
            let lengths = candidates.lengths(file);
            if found.is_none()
                && file.via.is_none()
                && !lengths.is_empty()
                && let Some(old) = longest(&run.lookup.prefixes(new, &lengths)?)
            {
                // Otherwise the last record has become another, as `12` becomes `125`.
                let is_whole = run
                    .lookup
                    .ends_line(new, self.old[old].size.unwrap_or_default())?;
                found = Some((
                    old,
                    if is_whole {
                        Fate::Grown(new)
                    } else {
                        Fate::Changed(new)
                    },
                ));
            }
            if let Some((old, fate)) = found {
                self.fates[old] = fate;
                self.predecessors[new] = Some(old);
                if fate == Fate::Changed(new) {
                    self.completed.push((old, new));
                }
            }
        }
        Ok(())
    }
}

/// Whether `copy` is named as a copy of `original` is: `a.csv.gz`, `a.csv.1` or `done/a.csv`, for
/// `a.csv`.
fn is_copy_name(copy: &str, original: &str) -> bool {
    let (folder, name) = original.split_at(original.rfind('/').map_or(0, |slash| slash + 1));
    let copy_name = copy
        .strip_prefix(folder)
        .and_then(|path| path.rsplit('/').next());
    let suffix = copy_name.and_then(|copy| copy.strip_prefix(without_compression(name)));
    copy != original
        && suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with(['.', '-']))
}

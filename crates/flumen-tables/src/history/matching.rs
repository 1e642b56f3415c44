//! Finds each delivery of earlier runs among those of this one.
//!
//! Content decides, and each delivery of the run accounts for one old delivery at most. A name only
//! says which of several equal files is which, and which file has taken another's place.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use flumen_base::{ContentHash, Result};

use super::manifest::DeliveryRecord;
use super::part_names::{without_compression, without_extensions};
use super::run::{FolderRun, InputStatus};

/// How many old deliveries of one name, and of one stem, a new one may have grown from.
const MAX_GROWTH_CANDIDATES: usize = 16;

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
    /// The file of its name has another content.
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
}

pub(super) fn match_deliveries(old: &[DeliveryRecord], run: &FolderRun<'_>) -> Result<Matches> {
    let new = &run.inputs.deliveries;
    let mut matcher = DeliveryMatcher {
        old,
        new,
        fates: vec![Fate::Gone; old.len()],
        predecessors: vec![None; new.len()],
    };
    matcher.pair_by(|file| (&file.via, &file.name, file.stored_content()));
    matcher.pair_by(|file| (&file.via, file.content));
    matcher.pair_by(|file| file.content);
    matcher.pair_by(DeliveryRecord::stored_content);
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
    Ok(Matches { fates, namesakes })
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

    /// Pairs each new delivery with the longest old one that it starts with. A log often grows and
    /// is then rotated between two runs, so `app.log.1` and `app-1.log` are tried for `app.log`.
    fn pair_grown(&mut self, run: &FolderRun<'_>) -> Result<()> {
        let mut by_content = HashMap::new();
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        let mut by_stem: HashMap<&str, Vec<usize>> = HashMap::new();
        for old in self.unpaired_old() {
            let file = &self.old[old];
            if file.empty {
                continue;
            }
            by_content.insert(file.content, old);
            // Without `old: keep`, a file that grows and one that changes come to the same.
            if run.keeps() {
                let name = without_compression(&file.name);
                by_name.entry(name).or_default().push(old);
            }
            if !file.gone {
                let stem = without_extensions(&file.name);
                by_stem.entry(stem).or_default().push(old);
            }
        }
        for new in self.unpaired_new() {
            let file = &self.new[new];
            let is_unpaired = |old: &usize| self.fates[*old] == Fate::Gone;
            let longest = |contents: &[ContentHash]| {
                let known = contents
                    .iter()
                    .rev()
                    .filter_map(|hash| by_content.get(hash));
                known.copied().find(is_unpaired)
            };
            let mut found = longest(&file.earlier);
            if found.is_none() && file.via.is_none() {
                let latest = |list: Option<&Vec<usize>>| -> Vec<usize> {
                    let list = list.into_iter().flatten().rev();
                    list.take(MAX_GROWTH_CANDIDATES).copied().collect()
                };
                let mut candidates = latest(by_name.get(without_compression(&file.name)));
                for (end, _) in file.name.match_indices(['.', '-', '_']) {
                    let others = latest(by_stem.get(&file.name[..end])).into_iter();
                    candidates.extend(others.filter(|&old| self.old[old].name != file.name));
                }
                let mut lengths: Vec<u64> = (candidates.iter())
                    .filter_map(|&old| self.old[old].size)
                    .filter(|&length| file.size.is_some_and(|size| length < size))
                    .collect();
                lengths.sort_unstable();
                if !lengths.is_empty() {
                    found = longest(&run.lookup.prefixes(new, &lengths)?);
                }
            }
            if let Some(old) = found {
                self.fates[old] = Fate::Grown(new);
                self.predecessors[new] = Some(old);
            }
        }
        Ok(())
    }
}

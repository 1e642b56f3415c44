//! Chooses the old deliveries that a new file may start with.
//!
//! A file often grows and is then rotated or moved between two runs, and a cumulative export gets a
//! new name each day. Each candidate costs a hash, so only the likeliest are tried.

use std::collections::HashMap;

use super::manifest::DeliveryRecord;
use super::part_names::{without_compression, without_extensions};

/// How many candidates are taken from each of the lists in [`GrowthCandidates`].
const MAX_PER_LIST: usize = 16;

/// Old deliveries that no file of the run equals, by their places.
pub(super) struct GrowthCandidates<'a> {
    old: &'a [DeliveryRecord],
    /// If the rows are archived, all the candidates, by their paths. Otherwise a file's rows are
    /// replaced whether it grew or changed, so growth need not be found.
    by_path: HashMap<&'a str, Vec<usize>>,
    /// Those that the last run read, by their names without folders or extensions.
    by_stem: HashMap<&'a str, Vec<usize>>,
    /// If the rows are archived, all that the last run read.
    recent: Vec<usize>,
}

impl<'a> GrowthCandidates<'a> {
    pub(super) fn new(old: &'a [DeliveryRecord], unpaired: &[usize], is_archived: bool) -> Self {
        let mut candidates = Self {
            old,
            by_path: HashMap::new(),
            by_stem: HashMap::new(),
            recent: Vec::new(),
        };
        for &place in unpaired {
            let file = &old[place];
            if is_archived {
                let path = without_compression(&file.name);
                candidates.by_path.entry(path).or_default().push(place);
            }
            if !file.gone {
                let stem = without_extensions(file_name(&file.name));
                candidates.by_stem.entry(stem).or_default().push(place);
                candidates.recent.extend(is_archived.then_some(place));
            }
        }
        candidates
    }

    /// The lengths at which `new` may have the content of an old delivery, in ascending order.
    pub(super) fn lengths(&self, new: &DeliveryRecord) -> Vec<u64> {
        let mut places = latest(self.by_path.get(without_compression(&new.name)));
        places.extend(latest(Some(&self.recent)));
        // `app.log.1` and `old/app-1.log` are tried for `app.log`.
        let name = file_name(&new.name);
        let ends = name.match_indices(['.', '-', '_']).map(|(end, _)| end);
        for end in ends.chain([name.len()]) {
            let others = latest(self.by_stem.get(&name[..end])).into_iter();
            places.extend(others.filter(|&old| self.old[old].name != new.name));
        }
        let mut lengths: Vec<u64> = (places.iter())
            .filter_map(|&old| self.old[old].size)
            .filter(|&length| new.size.is_some_and(|size| length < size))
            .collect();
        lengths.sort_unstable();
        lengths.dedup();
        lengths
    }
}

fn latest(list: Option<&Vec<usize>>) -> Vec<usize> {
    let list = list.into_iter().flatten().rev();
    list.take(MAX_PER_LIST).copied().collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

//! Says which deliveries each new part may have rows from.
//!
//! A part that is made from one segment has that segment's deliveries. After a sort or a group, any
//! delivery may be behind any part. But if the same steps and parameters have read a delivery
//! before and gave a partition no rows then, that delivery gives it none now. So in a folder that
//! is written night by night, a day's partition does not depend on the files of the days before it.

use std::collections::{HashMap, HashSet};

use super::delivery_set::DeliverySet;
use super::matching::{Fate, Matches};
use super::run::{FolderRun, OldFolder};

/// The deliveries of each of the run's parts.
pub(super) fn new_origins(
    old: &OldFolder,
    run: &FolderRun<'_>,
    matches: &Matches,
) -> Vec<DeliverySet> {
    let deliveries = &run.inputs.deliveries;
    let all = || (0..deliveries.len()).filter(|&new| !deliveries[new].empty);
    let is_same_flow = !run.crosses_partitions
        && old.inputs.steps == run.inputs.steps
        && old.inputs.params == run.inputs.params
        && old.inputs.lookups == run.inputs.lookups;
    // For each delivery of the run that the last run read too, its place in the old list.
    let mut read_before = vec![None; deliveries.len()];
    for (place, (fate, file)) in matches.fates.iter().zip(&old.inputs.deliveries).enumerate() {
        if let Fate::Read(new) = *fate
            && is_same_flow
            && !file.gone
        {
            read_before[new] = Some(place);
        }
    }
    let mut old_origins: HashMap<&str, HashSet<&DeliverySet>> = HashMap::new();
    for part in &old.parts {
        let origins = old_origins.entry(&part.partition).or_default();
        origins.insert(&part.origin.deliveries);
    }

    let of_partition = |partition: &str| -> DeliverySet {
        let mut had_rows = vec![false; old.inputs.deliveries.len()];
        let origins = old_origins.get(partition).into_iter().flatten();
        for place in origins.flat_map(|origin| origin.iter()) {
            had_rows[place] = true;
        }
        let possible: DeliverySet = all()
            .filter(|&new| read_before[new].is_none_or(|place| had_rows[place]))
            .collect();
        if possible.is_empty() {
            all().collect()
        } else {
            possible
        }
    };
    let mut known: HashMap<&str, DeliverySet> = HashMap::new();
    let origins = run.parts.iter().map(|part| match &part.deliveries {
        Some(own) => own.clone(),
        None => known
            .entry(&part.partition)
            .or_insert_with(|| of_partition(&part.partition))
            .clone(),
    });
    origins.collect()
}

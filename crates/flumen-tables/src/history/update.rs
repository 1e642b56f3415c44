//! Takes a folder's history from one run to the next.

use std::collections::{BTreeSet, HashMap, HashSet};

use flumen_base::{ContentHash, Result};
use flumen_graph::Old;
use flumen_taps::ManifestPart;

use super::delivery_set::DeliverySet;
use super::kept_keys::check_kept_keys;
use super::manifest::{DeliveryRecord, FolderInputs, PartOrigin};
use super::matching::{Fate, Matches, match_deliveries};
use super::origins::new_origins;
use super::part_names::without_serial;
use super::refusals;
use super::repeats::Repeats;
use super::retention::{Retention, RetentionCheck};
use super::run::{FolderRun, OldFolder};
use super::versions::VersionCheck;

/// How many of a growing file's contents are remembered, for a folder downstream that runs less
/// often.
const MAX_EARLIER_CONTENTS: usize = 16;

/// What the next manifest says, and what becomes of the old parts. Those that are neither kept nor
/// set aside are deleted.
#[derive(Debug)]
pub struct HistoryUpdate {
    /// The manifest's `inputs`.
    pub inputs: FolderInputs,
    /// The origin of each of the run's parts, or none for a part that is not to be published.
    pub origins: Vec<Option<PartOrigin>>,
    /// The old parts that stay as history, with their new origins.
    pub kept: Vec<(ManifestPart, PartOrigin)>,
    /// The names of the old parts to set aside.
    pub set_aside: Vec<String>,
}

/// Decides what a folder holds after a run. Fails if rows would be lost.
pub fn update_history(old: &OldFolder, run: &FolderRun<'_>) -> Result<HistoryUpdate> {
    check_owner(old, run)?;
    let matches = match_deliveries(&old.inputs.deliveries, run)?;
    let origins = new_origins(old, run, &matches);
    let mut retention = RetentionCheck::new(old, run, &matches, &origins)?.decide()?;
    let repeats = Repeats::settle(old, run, &matches, &origins, &mut retention)?;
    VersionCheck::new(old, run, &matches, &origins).check(&retention)?;
    check_kept_keys(old, run, &retention)?;

    let (mut inputs, places) = list_deliveries(old, run, &matches, &retention);
    let first_read = inputs.deliveries.len() - run.inputs.deliveries.len();
    if run.keeps() {
        let read = &mut inputs.deliveries[first_read..];
        record_replaced(old, &matches, &retention, &repeats, read);
    }
    inputs.superseded = old.inputs.superseded.clone();
    for part in &retention.superseded {
        inputs.superseded.insert(without_serial(&part.entry.name));
    }
    if run.keeps() {
        let corrected = retention.corrected.iter();
        let corrected = corrected.map(|&place| old.inputs.deliveries[place].content);
        inputs.corrected = corrected.chain(old.inputs.corrected.clone()).collect();
        for file in &inputs.deliveries {
            inputs.corrected.remove(&file.content);
        }
    }

    let mut shifted: HashMap<&DeliverySet, DeliverySet> = HashMap::new();
    let mut published = Vec::new();
    for (new, (part, deliveries)) in run.parts.iter().zip(&origins).enumerate() {
        let deliveries = shifted
            .entry(deliveries)
            .or_insert_with(|| deliveries.iter().map(|place| first_read + place).collect());
        published.push((!retention.withheld.contains(&new)).then(|| PartOrigin {
            deliveries: deliveries.clone(),
            via: part.via.clone(),
            input: part.input.clone(),
            params: run.params().clone(),
            signature: repeats.signature(&part.partition, part.hash),
            repeated: repeats.is_marked(&part.partition, part.hash),
            ..PartOrigin::default()
        }));
    }
    let kept = retention.kept.into_iter().map(|(part, origin)| {
        let deliveries = origin.deliveries.iter().filter_map(|old| places[old]);
        let origin = PartOrigin {
            deliveries: deliveries.collect(),
            kept: true,
            signature: repeats.signature(&part.partition, part.entry.hash),
            repeated: false,
            ..origin
        };
        (part.entry.clone(), origin)
    });
    // A part that the run writes again, byte for byte, needs no copy.
    let written: HashSet<(&str, ContentHash)> = (run.parts.iter())
        .map(|part| (&*part.partition, part.hash))
        .collect();
    let set_aside = (retention.set_aside.iter())
        .filter(|part| !written.contains(&(&*part.partition, part.entry.hash)));
    Ok(HistoryUpdate {
        inputs,
        origins: published,
        kept: kept.collect(),
        set_aside: set_aside.map(|part| part.entry.name.clone()).collect(),
    })
}

/// The inputs of a run that keeps no old rows, with the contents that each delivery has grown from.
pub(crate) fn inputs_with_growth(old: &OldFolder, run: &FolderRun<'_>) -> Result<FolderInputs> {
    let matches = match_deliveries(&old.inputs.deliveries, run)?;
    let (inputs, _) = list_deliveries(old, run, &matches, &Retention::default());
    Ok(inputs)
}

/// Tells each of the deliveries that were `read` which old contents it stands for.
fn record_replaced(
    old: &OldFolder,
    matches: &Matches,
    retention: &Retention<'_>,
    repeats: &Repeats<'_>,
    read: &mut [DeliveryRecord],
) {
    let mut replaced = repeats.absorbed.clone();
    for (place, fate) in matches.fates.iter().enumerate() {
        if let Some(new) = fate.successor() {
            let before = &old.inputs.deliveries[place];
            read[new].replaces.extend(&before.replaces);
            // The flow above has forgotten what a file that is restored to it had grown from.
            if before.gone && before.via.is_some() {
                read[new].replaces.extend(&before.earlier);
            }
        } else if let Fate::Changed(new) = *fate
            && retention.corrected.contains(&place)
        {
            replaced.push((place, new));
        }
    }
    for (place, new) in replaced {
        let before = &old.inputs.deliveries[place];
        let contents = before.replaces.iter().chain(&before.earlier);
        let file = &mut read[new];
        file.replaces.extend(contents.chain([&before.content]));
        file.replaces.remove(&file.content);
    }
}

/// Fails if the folder has rows that another pipeline wrote with other steps. Within one pipeline
/// no two flows can write a folder, so there another name means that the flow was renamed.
fn check_owner(old: &OldFolder, run: &FolderRun<'_>) -> Result<()> {
    let is_anothers = old.inputs.flow.is_some()
        && old.inputs.pipeline != run.inputs.pipeline
        && old.inputs.steps != run.inputs.steps;
    let has_rows = old.parts.iter().any(|part| !part.is_deleted);
    if is_anothers && has_rows && run.policy != Some(Old::Drop) {
        return Err(refusals::other_owner(run.path, &old.inputs));
    }
    Ok(())
}

/// The run's inputs, with the old deliveries that only kept parts still stand for listed before
/// its own. Also returns each old delivery's place in that list.
fn list_deliveries(
    old: &OldFolder,
    run: &FolderRun<'_>,
    matches: &Matches,
    retention: &Retention<'_>,
) -> (FolderInputs, Vec<Option<usize>>) {
    let origins: HashSet<&DeliverySet> = (retention.kept.iter())
        .map(|(_, origin)| &origin.deliveries)
        .collect();
    let mut to_list: BTreeSet<usize> = origins.iter().flat_map(|set| set.iter()).collect();
    if run.keeps() {
        // A file that gave no part may have given trapped rows, which stay while it is listed.
        let origins: HashSet<_> = old
            .parts
            .iter()
            .map(|part| &part.origin.deliveries)
            .collect();
        let in_parts: HashSet<usize> = origins.iter().flat_map(|set| set.iter()).collect();
        to_list.extend((0..matches.fates.len()).filter(|place| {
            let has_records = !old.inputs.deliveries[*place].empty;
            matches.fates[*place] == Fate::Gone && has_records && !in_parts.contains(place)
        }));
    }
    let correctable: HashSet<usize> = (retention.kept.iter())
        .filter(|(_, origin)| origin.correctable)
        .flat_map(|(_, origin)| origin.deliveries.iter())
        .collect();
    let mut places = vec![None; old.inputs.deliveries.len()];
    let mut deliveries = Vec::new();
    for place in to_list {
        let fate = matches.fates[place];
        if fate.successor().is_none() {
            let mut file = old.inputs.deliveries[place].clone();
            file.gone = true;
            if let Some(new) = matches.namesakes[place] {
                // The file that is to correct a part is found by its name, whatever that becomes.
                let namesake = &run.inputs.deliveries[new];
                if correctable.contains(&place) && file.via == namesake.via {
                    file.name.clone_from(&namesake.name);
                }
                file.displaced = true;
            }
            places[place] = Some(deliveries.len());
            deliveries.push(file);
        }
    }
    let first_read = deliveries.len();
    deliveries.extend_from_slice(&run.inputs.deliveries);
    for (place, fate) in matches.fates.iter().enumerate() {
        let Some(new) = fate.successor() else {
            continue;
        };
        places[place] = Some(first_read + new);
        let before = &old.inputs.deliveries[place];
        let file = &mut deliveries[first_read + new];
        if file.via.is_none() {
            file.earlier.clone_from(&before.earlier);
            file.unfinished.clone_from(&before.unfinished);
            if let Fate::Grown(_) = fate {
                file.earlier.push(before.content);
            }
            forget_oldest(&mut file.earlier);
        }
    }
    for &(place, new) in &matches.completed {
        let before = &old.inputs.deliveries[place];
        let file = &mut deliveries[first_read + new];
        if file.via.is_none() {
            file.unfinished.clone_from(&before.unfinished);
            file.unfinished.extend(&before.earlier);
            file.unfinished.push(before.content);
            forget_oldest(&mut file.unfinished);
        }
    }
    let inputs = FolderInputs {
        deliveries,
        ..run.inputs.clone()
    };
    (inputs, places)
}

fn forget_oldest(contents: &mut Vec<ContentHash>) {
    let surplus = contents.len().saturating_sub(MAX_EARLIER_CONTENTS);
    contents.drain(..surplus);
}

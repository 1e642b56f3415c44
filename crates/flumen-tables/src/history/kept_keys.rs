//! Stops a run in which a step with keys has not seen kept rows that it would have needed.
//!
//! A dedupe would store such a key twice, and a running total would leave the kept rows out. Rows
//! that were kept under other parameters do not count, since no run would see them together with
//! this one's.

use std::collections::{BTreeMap, HashMap, HashSet};

use flumen_base::Result;

use super::refusals;
use super::retention::Retention;
use super::run::{FolderRun, OldFolder, OldPart, StepKey};

/// Fails if a partition that changes has a row whose key may be that of a kept row.
pub(super) fn check_kept_keys(
    old: &OldFolder,
    run: &FolderRun<'_>,
    retention: &Retention<'_>,
) -> Result<()> {
    let mut kept = Vec::from_iter(&retention.kept);
    kept.retain(|(_, origin)| origin.params == *run.params());
    if run.keys.is_empty() || kept.is_empty() {
        return Ok(());
    }
    let changed = changed_parts(old, run, retention)?;
    for key in run.keys {
        let mut new_by_folders: HashMap<Vec<&str>, Vec<usize>> = HashMap::new();
        for &new in &changed {
            let folders = key_folders(&run.parts[new].partition, key);
            new_by_folders.entry(folders).or_default().push(new);
        }
        let mut new_keys = HashMap::new();
        for (part, origin) in &kept {
            let folders = key_folders(&part.partition, key);
            let Some(new_parts) = new_by_folders.get(&folders) else {
                continue;
            };
            let sharing_part = if key.fields.is_empty() {
                Some(new_parts[0])
            } else {
                if !new_keys.contains_key(&folders) {
                    new_keys.insert(folders.clone(), parts_by_key(run, new_parts, key)?);
                }
                let parts = &new_keys[&folders];
                let hashes = run.lookup.old_key_hashes(part, &key.fields)?;
                hashes.iter().find_map(|hash| parts.get(hash).copied())
            };
            if let Some(new) = sharing_part {
                let file = origin.deliveries.iter().next();
                let name = file.map_or(&part.entry.name, |it| &old.inputs.deliveries[it].name);
                let partition = &run.parts[new].partition;
                return Err(refusals::kept_key(run.path, partition, name, &key.step));
            }
        }
    }
    Ok(())
}

/// The parts that the run publishes in the partitions whose rows change. The others were right when
/// they were first written, and still are.
fn changed_parts(
    old: &OldFolder,
    run: &FolderRun<'_>,
    retention: &Retention<'_>,
) -> Result<Vec<usize>> {
    let mut partitions: BTreeMap<&str, (Vec<&OldPart>, Vec<usize>)> = BTreeMap::new();
    for (new, part) in run.parts.iter().enumerate() {
        if part.rows > 0 && !retention.withheld.contains(&new) {
            partitions.entry(&part.partition).or_default().1.push(new);
        }
    }
    let kept = retention.kept.iter().map(|(part, _)| &*part.entry.name);
    let kept: HashSet<&str> = kept.collect();
    for part in &old.parts {
        if !part.is_deleted
            && !kept.contains(&*part.entry.name)
            && let Some((replaced, _)) = partitions.get_mut(&*part.partition)
        {
            replaced.push(part);
        }
    }
    let mut changed = Vec::new();
    for (replaced, new) in partitions.into_values() {
        if !run.have_same_rows(&replaced, &new)? {
            changed.extend(new);
        }
    }
    Ok(changed)
}

/// Those of a partition's `field=value` folders that all the rows of a key share.
fn key_folders<'p>(partition: &'p str, key: &StepKey) -> Vec<&'p str> {
    let is_of_key = |folder: &&str| {
        let field = folder.split_once('=').map(|(field, _)| field);
        field.is_some_and(|field| key.partition_fields.iter().any(|it| it == field))
    };
    partition.split('/').filter(is_of_key).collect()
}

/// For the hash of each key in some parts of the run, a part that has it.
fn parts_by_key(
    run: &FolderRun<'_>,
    parts: &[usize],
    key: &StepKey,
) -> Result<HashMap<u64, usize>> {
    let mut parts_by_key = HashMap::new();
    for &part in parts {
        let hashes = run.lookup.new_key_hashes(part, &key.fields)?;
        parts_by_key.extend(hashes.into_iter().map(|hash| (hash, part)));
    }
    Ok(parts_by_key)
}

//! Keeping a folder's replaced parts in `.NAME.bak/`, and removing them once they are old.
//!
//! Each commit that sets parts aside makes one subfolder, named after the time in UTC. It has a
//! manifest of its own, so it can be read like the folder that the parts came from.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{NaiveDateTime, Utc};
use flumen_base::{Result, parallel_map};

use super::backup::{backup_address, move_to_free_number};
use super::folder_change::FolderChange;
use super::staging_folder::{IO_THREADS, StagingFolder};
use crate::paths::folders_above;
use crate::store::FileStore;
use crate::{Address, Manifest, Node};

const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// Copies the parts that are to be set aside, and returns a note for the user if there are any.
/// This precedes the commit, so that a crash leaves at worst a needless copy.
pub(super) fn set_parts_aside(
    staging: &StagingFolder,
    change: &FolderChange,
) -> Result<Option<String>> {
    let StagingFolder { store, target, .. } = staging;
    let names: HashSet<_> = change.set_aside.iter().collect();
    let (parts, files): (Vec<_>, Vec<_>) = (change.old.manifest.parts.iter())
        .filter(|part| names.contains(&part.name))
        .filter_map(|part| Some((part.clone(), (&part.name, change.old.file(&part.name)?))))
        .unzip();
    if parts.is_empty() {
        return Ok(None);
    }
    let root = backup_address(target);
    if matches!(store.node(&root)?, Some(Node::File { .. })) {
        // The sink was once a file, and this is its backup.
        move_to_free_number(store, target)?;
    }
    let time = Utc::now().format(TIME_FORMAT);
    let folder = root.join(&format!("{time}-{:08x}", rand::random::<u32>()));
    staging.create_folder(&folder)?;
    staging.keep_permissions(target, &folder)?;
    parallel_map(&files, IO_THREADS, |(name, file)| {
        store.copy(file, &folder.join(name))
    })?;
    let manifest = Manifest {
        parts,
        ..change.old.manifest.clone()
    };
    manifest.write(store, &folder)?;
    let mut folders: HashSet<_> = manifest.names().flat_map(folders_above).collect();
    folders.extend(["..", "../.."]);
    for name in folders {
        store.sync(&folder.join(name))?;
    }
    let plural = if files.len() == 1 { "" } else { "s" };
    Ok(Some(format!(
        "set {} replaced part{plural} aside in `{folder}`",
        files.len()
    )))
}

/// Removes what was set aside from `target` more than `age` ago, and returns the removed folders.
pub(crate) fn remove_set_aside(
    store: &FileStore,
    target: &Address,
    age: Duration,
) -> Result<Vec<Address>> {
    let root = backup_address(target);
    if store.node(&root)? != Some(Node::Folder) {
        return Ok(Vec::new());
    }
    let is_expired = |name: &str| {
        NaiveDateTime::parse_and_remainder(name, TIME_FORMAT).is_ok_and(|(time, _)| {
            let elapsed = Utc::now() - time.and_utc();
            elapsed.to_std().is_ok_and(|elapsed| elapsed >= age)
        })
    };
    let entries = store.list(&root, &|_| true)?;
    let expired: Vec<_> = entries
        .iter()
        .filter(|entry| entry.node == Node::Folder && is_expired(&entry.name))
        .map(|entry| root.join(&entry.name))
        .collect();
    for folder in &expired {
        store.remove(folder)?;
    }
    // Listing again spares what another run has set aside meanwhile.
    if !expired.is_empty() && store.list(&root, &|_| true)?.is_empty() {
        store.remove(&root)?;
    }
    Ok(expired)
}

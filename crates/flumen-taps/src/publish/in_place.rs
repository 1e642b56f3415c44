//! Publishing a folder that cannot be swapped, such as one on S3 or FTP.
//!
//! 1. The journal records the names of the old and new parts, so that a later run can clean up.
//! 2. The new parts move in beside the old ones. Readers ignore them, as they are not in the
//!    manifest.
//! 3. The manifest is replaced. This is the commit.
//! 4. The old parts are removed, and then the journal.

use std::collections::{BTreeSet, HashSet};

use flumen_base::{Result, parallel_map};

use super::FolderState;
use super::commit_lock::CommitLock;
use super::folder_change::FolderChange;
use super::staging_folder::{IO_THREADS, StagingFolder};
use crate::Manifest;
use crate::manifest::{JOURNAL, Journal, MANIFEST};
use crate::paths::folders_above;

/// Publishes the folder. Returns a note for the user if the old parts could not be removed
/// afterwards.
pub(super) fn commit(
    staging: &StagingFolder,
    change: &FolderChange,
    lock: &CommitLock,
) -> Result<Option<String>> {
    let StagingFolder { store, target, .. } = staging;
    let mut names = change.old.ours.clone();
    names.extend(change.staged.iter().map(|(name, _)| name.clone()));
    let journal = Journal {
        names,
        had_manifest: change.old.nodes.contains_key(MANIFEST),
    };
    journal.write(store, target)?;
    store.sync(target)?;

    if let Err(error) = move_parts_in(staging, change) {
        // Readers that ignore the manifest would see the new parts, so they are taken out again. If
        // that fails too, the journal stays for the next run.
        if lock.check().is_ok() {
            let _ = clean_up(staging, &journal, &change.old.manifest);
        }
        return Err(error);
    }

    // Nothing is undone if this fails, since a write whose reply was lost may still have happened.
    lock.check()?;
    if !change
        .manifest
        .replace(store, target, &change.old.manifest)?
    {
        return Err(staging.lost_race_error());
    }
    store.sync(target)?;
    match lock
        .check()
        .and_then(|()| clean_up(staging, &journal, &change.manifest))
    {
        Ok(()) => Ok(None),
        Err(error) => Ok(Some(format!(
            "old parts stay until the folder is next written: {}",
            error.message()
        ))),
    }
}

/// After a failed commit, removes the new parts that neither the manifest nor the journal knows.
/// There are such parts if another run took this one for dead, and published while they moved in.
pub(super) fn remove_strays(staging: &StagingFolder, change: &FolderChange) -> Result<()> {
    let StagingFolder { store, target, .. } = staging;
    let _lock = CommitLock::acquire(staging)?;
    let now = FolderState::read(store, target)?;
    for (name, _) in &change.staged {
        if now.nodes.contains_key(name) && !now.ours.contains(name) {
            store.remove(&target.join(name))?;
        }
    }
    Ok(())
}

fn move_parts_in(staging: &StagingFolder, change: &FolderChange) -> Result<()> {
    let StagingFolder { store, target, .. } = staging;
    parallel_map(&change.staged, IO_THREADS, |(name, file)| {
        staging.keep_permissions(&target.join(name), &file.address)?;
        store.rename(&file.address, &target.join(name))
    })?;
    let folders: BTreeSet<_> = change
        .staged
        .iter()
        .flat_map(|(name, _)| folders_above(name))
        .collect();
    for folder in folders {
        store.sync(&target.join(folder))?;
    }
    Ok(())
}

/// Removes the journal's files that are not in `manifest`, the folders that this empties, and then
/// the journal.
fn clean_up(staging: &StagingFolder, journal: &Journal, manifest: &Manifest) -> Result<()> {
    let StagingFolder { store, target, .. } = staging;
    let kept: HashSet<_> = manifest
        .names()
        .flat_map(|name| folders_above(name).chain([name]))
        .chain([""])
        .collect();
    let files: Vec<_> = journal
        .names
        .iter()
        .map(String::as_str)
        .filter(|name| !kept.contains(name))
        .collect();
    parallel_map(&files, IO_THREADS, |name| store.remove(&target.join(name)))?;
    let folders: BTreeSet<_> = files
        .into_iter()
        .flat_map(folders_above)
        .filter(|name| !kept.contains(name))
        .collect();
    // In reverse order, each folder comes before its parent.
    for folder in folders.into_iter().rev().map(|name| target.join(name)) {
        if store.list(&folder, &|_| true)?.is_empty() {
            store.remove(&folder)?;
        }
    }
    store.remove(&target.join(JOURNAL))
}

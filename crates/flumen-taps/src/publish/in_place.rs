//! Publishing a folder that cannot be swapped: new parts move in beside the old, and the manifest decides between them.

use std::collections::{BTreeSet, HashSet};

use flumen_base::Result;

use super::folder::Change;
use super::{Staging, for_each};
use crate::Manifest;
use crate::listing::folders_above;
use crate::manifest::{JOURNAL, Journal};

/// Returns a note if the folder was published, but its old parts could not be removed.
pub(super) fn commit(staging: &Staging, change: &Change) -> Result<Option<String>> {
    let Staging { store, target, .. } = staging;
    let mut journal = Journal {
        names: change.old.ours.clone(),
    };
    journal
        .names
        .extend(change.staged.iter().map(|(name, _)| name.clone()));
    journal.write(store, target)?;
    store.sync(target)?;

    let folders: BTreeSet<_> = change
        .staged
        .iter()
        .flat_map(|(name, _)| folders_above(name))
        .collect();
    let moved = for_each(&change.staged, |(name, file)| {
        store.rename(&file.address, &target.join(name))
    })
    .and_then(|()| {
        folders
            .iter()
            .try_for_each(|folder| store.sync(&target.join(folder)))
    });
    if let Err(error) = moved {
        // For the sake of readers that ignore the manifest. Failing that, the journal stays for the next run.
        let _ = sweep(staging, &journal, &change.old.manifest);
        return Err(error);
    }

    // Nothing is undone if this fails, since a write whose reply was lost may still have happened.
    change.manifest.write(store, target)?;
    store.sync(target)?;
    let swept = sweep(staging, &journal, &change.manifest);
    Ok(swept.err().map(|error| {
        format!(
            "old parts stay until the folder is next written: {}",
            error.message()
        )
    }))
}

/// Removes the journal's files that are not in `manifest`, the folders that this empties, and then the journal.
fn sweep(staging: &Staging, journal: &Journal, manifest: &Manifest) -> Result<()> {
    let Staging { store, target, .. } = staging;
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
    for_each(&files, |name| store.remove(&target.join(name)))?;
    let folders: BTreeSet<_> = files
        .into_iter()
        .flat_map(folders_above)
        .filter(|name| !kept.contains(name))
        .collect();
    for folder in folders.into_iter().rev().map(|name| target.join(name)) {
        if store.list(&folder, &|_| true)?.is_empty() {
            store.remove(&folder)?;
        }
    }
    store.remove(&target.join(JOURNAL))
}

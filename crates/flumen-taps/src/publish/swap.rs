//! Publishing a local folder by building its successor in the staging folder, and swapping the two
//! atomically.

use std::collections::BTreeSet;

use flumen_base::{Result, parallel_map};

use super::folder_change::FolderChange;
use super::staging_folder::{IO_THREADS, StagingFolder};
use crate::local_fs::is_mount_point;
use crate::paths::{folders_above, has_hidden_segment};
use crate::{Address, Node};

/// A complete new folder that is ready to take the sink's place.
pub(super) struct FolderSwap {
    next: Address,
}

impl FolderSwap {
    /// Builds the new folder, or returns `None` if the sink cannot be swapped.
    pub fn prepare(staging: &StagingFolder, change: &FolderChange) -> Result<Option<Self>> {
        let StagingFolder { store, target, .. } = staging;
        let Some(path) = target.local_path() else {
            return Ok(None);
        };
        let is_staged_inside = staging.address().relative_to(target).is_some();
        // A mount would move with the old folder, and be emptied with it.
        let holds_mount = (change.old.nodes.iter())
            .any(|(name, node)| *node == Node::Folder && is_mount_point(&path.join(name)));
        if is_staged_inside || holds_mount {
            return Ok(None);
        }
        let next = staging.address().join(".next");
        staging.create_folder(&next)?;
        if store.node(target)?.is_some() {
            // Some file systems, such as NFS, cannot swap. Two empty folders show whether this one
            // can.
            let probe = staging.address().join(".probe");
            staging.create_folder(&probe)?;
            if !store.exchange(&probe, &next)? {
                return Ok(None);
            }
        }
        build_folder(staging, change, &next)?;
        Ok(Some(Self { next }))
    }

    /// Swaps the folders, and returns false if the file system refuses to move this sink. `change`
    /// is then ready to be published in place.
    pub fn commit(self, staging: &StagingFolder, change: &mut FolderChange) -> Result<bool> {
        let StagingFolder { store, target, .. } = staging;
        if store.node(target)?.is_none() {
            store.rename(&self.next, target)?;
        } else if !store.exchange(&self.next, target)? {
            for (name, file) in &mut change.staged {
                file.address = self.next.join(name);
            }
            return Ok(false);
        }
        store.sync(&target.join(".."))?;
        Ok(true)
    }
}

/// Fills `next` with the new parts, the manifest, and hard links to the carried parts and to the
/// user's hidden files.
fn build_folder(staging: &StagingFolder, change: &FolderChange, next: &Address) -> Result<()> {
    let StagingFolder { store, target, .. } = staging;
    let mut linked: Vec<&str> = change.carried().collect();
    let mut folders = BTreeSet::from([""]);
    folders.extend(change.manifest.names().flat_map(folders_above));
    for (name, node) in change.old.foreign() {
        if !has_hidden_segment(name) {
            continue;
        }
        folders.extend(folders_above(name));
        if *node == Node::Folder {
            folders.insert(name);
        } else {
            linked.push(name);
        }
    }
    let folders = Vec::from_iter(folders);

    for folder in &folders {
        staging.create_folder(&next.join(folder))?;
    }
    for (name, file) in &change.staged {
        staging.keep_permissions(&target.join(name), &file.address)?;
        store.rename(&file.address, &next.join(name))?;
    }
    for name in linked {
        store.link(&target.join(name), &next.join(name))?;
    }
    change.manifest.write(store, next)?;
    parallel_map(&folders, IO_THREADS, |folder| {
        staging.keep_permissions(&target.join(folder), &next.join(folder))?;
        store.sync(&next.join(folder))
    })?;
    Ok(())
}

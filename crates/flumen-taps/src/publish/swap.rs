//! Publishing a local folder by building its successor in the staging folder, and swapping the two
//! atomically.

use std::collections::BTreeSet;
use std::fs;

use flumen_base::{Error, Result, parallel_map};

use super::FolderState;
use super::folder_change::FolderChange;
use super::staging_folder::{IO_THREADS, StagingFolder};
use crate::paths::{folders_above, has_hidden_segment};
use crate::{Address, Node, Version};

/// A complete new folder that is ready to take the sink's place.
pub(super) struct FolderSwap {
    next: Address,
    /// Whether the sink exists. If not, a plain rename publishes it.
    sink_exists: bool,
}

impl FolderSwap {
    /// Builds the new folder, or returns `None` if the sink cannot be swapped.
    pub fn prepare(staging: &StagingFolder, change: &FolderChange) -> Result<Option<Self>> {
        let StagingFolder { store, target, .. } = staging;
        let is_staged_inside = staging.address().relative_to(target).is_some();
        if target.local_path().is_none() || is_staged_inside {
            return Ok(None);
        }
        let next = staging.address().join(".next");
        create_folder(staging, &next)?;
        let sink_exists = store.node(target)?.is_some();
        if sink_exists {
            // Some file systems, such as NFS, cannot swap. Two empty folders show whether this one
            // can.
            let probe = staging.address().join(".probe");
            create_folder(staging, &probe)?;
            if !store.exchange(&probe, &next)? {
                return Ok(None);
            }
        }
        build_folder(staging, change, &next)?;
        Ok(Some(Self { next, sink_exists }))
    }

    pub fn commit(self, staging: &StagingFolder, change: &FolderChange) -> Result<()> {
        let StagingFolder {
            store,
            target,
            sink,
            ..
        } = staging;
        if !self.sink_exists {
            store.rename(&self.next, target)?;
        } else if has_new_content(&FolderState::read(store, target)?, &change.old) {
            // Anything that arrived since preparing would be deleted with the old folder.
            let message = format!("`{sink}` changed while it was being replaced");
            return Err(Error::io(message).with_hint("run again"));
        } else if !store.exchange(&self.next, target)? {
            return Err(Error::io(format!(
                "`{sink}` cannot be swapped with the folder that is to replace it"
            )));
        }
        store.sync(&target.join(".."))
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
        create_folder(staging, &next.join(folder))?;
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

/// Whether anything was added to the folder or modified in it. The ctime is ignored, because
/// preparing changed it by linking the files.
fn has_new_content(now: &FolderState, before: &FolderState) -> bool {
    let size_and_mtime = |node: &Node| match node {
        Node::File {
            size,
            version: Version::Local { modified, .. },
        } => Some((*size, *modified)),
        _ => None,
    };
    now.nodes
        .iter()
        .any(|(name, node)| match before.nodes.get(name) {
            Some(old) => size_and_mtime(old) != size_and_mtime(node),
            None => true,
        })
}

fn create_folder(staging: &StagingFolder, folder: &Address) -> Result<()> {
    fs::create_dir_all(folder.as_str()).map_err(|error| staging.store.error("write", folder, error))
}

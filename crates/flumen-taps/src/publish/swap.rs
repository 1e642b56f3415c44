//! Publishing a local folder: its successor is put together aside, and the two are swapped at once.

use std::collections::BTreeSet;
use std::fs;

use flumen_base::{Error, Result};

use super::folder::Change;
use super::{Staging, Survey, for_each};
use crate::glob::is_hidden;
use crate::listing::folders_above;
use crate::{Address, Node, Version};

pub(super) struct Swap {
    next: Address,
    replaces: bool,
}

impl Swap {
    /// `None` if the folder cannot be swapped.
    pub fn prepare(staging: &Staging, change: &Change) -> Result<Option<Self>> {
        let Staging { store, target, .. } = staging;
        if target.local_path().is_none() || staging.folder().relative_to(target).is_some() {
            return Ok(None);
        }
        let next = staging.folder().join(".next");
        make_folder(staging, &next)?;
        let replaces = store.node(target)?.is_some();
        if replaces {
            let probe = staging.folder().join(".probe");
            make_folder(staging, &probe)?;
            if !store.exchange(&probe, &next)? {
                return Ok(None);
            }
        }

        let hidden = || {
            change
                .old
                .foreign()
                .filter(|(name, _)| name.split('/').any(is_hidden))
        };
        let hidden_files = hidden()
            .filter(|(_, node)| **node != Node::Folder)
            .map(|(name, _)| name);
        let hidden_folders = hidden()
            .filter(|(_, node)| **node == Node::Folder)
            .map(|(name, _)| name);
        let linked: Vec<_> = change.carried().chain(hidden_files).collect();
        let names = change
            .manifest
            .names()
            .chain(hidden().map(|(name, _)| name));
        let folders: BTreeSet<_> = names
            .flat_map(folders_above)
            .chain(hidden_folders)
            .chain([""])
            .collect();
        let folders = Vec::from_iter(folders);

        folders
            .iter()
            .try_for_each(|folder| make_folder(staging, &next.join(folder)))?;
        for (name, file) in &change.staged {
            staging.keep_permissions(&target.join(name), &file.address)?;
            store.rename(&file.address, &next.join(name))?;
        }
        linked
            .iter()
            .try_for_each(|name| store.link(&target.join(name), &next.join(name)))?;
        change.manifest.write(store, &next)?;
        for_each(&folders, |folder| {
            staging.keep_permissions(&target.join(folder), &next.join(folder))?;
            store.sync(&next.join(folder))
        })?;
        Ok(Some(Self { next, replaces }))
    }

    pub fn commit(self, staging: &Staging, change: &Change) -> Result<()> {
        let Staging {
            store,
            target,
            sink,
            ..
        } = staging;
        if !self.replaces {
            store.rename(&self.next, target)?;
        } else if !same_files(&Survey::of(store, target)?, &change.old) {
            // What has arrived since preparing would go with the old folder.
            return Err(
                Error::io(format!("`{sink}` changed while it was being replaced"))
                    .with_hint("run again"),
            );
        } else if !store.exchange(&self.next, target)? {
            return Err(Error::io(format!(
                "`{sink}` cannot be swapped with the folder that is to replace it"
            )));
        }
        store.sync(&target.join(".."))
    }
}

/// It goes by mtime, since preparing gave files second names, and so changed their ctime.
fn same_files(now: &Survey, before: &Survey) -> bool {
    let stamp = |node: &Node| match node {
        Node::File {
            size,
            version: Version::Local { modified, .. },
        } => Some((*size, *modified)),
        _ => None,
    };
    now.nodes.iter().all(|(name, node)| {
        before
            .nodes
            .get(name)
            .is_some_and(|old| stamp(old) == stamp(node))
    })
}

fn make_folder(staging: &Staging, folder: &Address) -> Result<()> {
    fs::create_dir_all(folder.as_str())
        .map_err(|error| staging.store.failure("write", folder, error))
}

//! What a sink folder holds, and which of its files are Flumen's own.

use std::collections::{BTreeMap, BTreeSet};

use flumen_base::{Error, Result};

use crate::manifest::{JOURNAL, Journal, MANIFEST};
use crate::paths::{has_hidden_segment, is_temporary_name};
use crate::store::{FileStore, expect_file};
use crate::{Address, ListedFile, Manifest, Node, Version};

/// A snapshot of a sink folder.
pub(crate) struct FolderState {
    folder: Address,
    /// The folder's manifest, which is empty if the folder has none.
    pub(super) manifest: Manifest,
    /// The names in the manifest, and the journal's names and temporary files that a dead run left.
    pub(super) ours: BTreeSet<String>,
    /// Everything in the folder, by relative path.
    pub(super) nodes: BTreeMap<String, Node>,
}

impl FolderState {
    pub fn read(store: &FileStore, folder: &Address) -> Result<Self> {
        if matches!(
            store.node(folder)?,
            Some(Node::File { .. } | Node::Other(_))
        ) {
            return Err(Error::io(format!("`{folder}` is a file, not a folder"))
                .with_hint("move it, or write elsewhere"));
        }
        let nodes: BTreeMap<_, _> = store
            .tree(folder)?
            .into_iter()
            .map(|entry| (entry.name, entry.node))
            .collect();
        let manifest = if nodes.contains_key(MANIFEST) {
            Manifest::read(store, folder)?
        } else {
            None
        };
        let journal = if nodes.contains_key(JOURNAL) {
            Journal::read(store, folder)?
        } else {
            None
        };
        if let (None, Some(journal)) = (&manifest, &journal) {
            journal.check_first_publication(folder)?;
        }
        let manifest = manifest.unwrap_or_default();
        let mut ours = journal.unwrap_or_default().names;
        ours.extend(manifest.names().map(str::to_owned));
        ours.extend(nodes.keys().filter(|name| is_temporary_name(name)).cloned());
        Ok(Self {
            folder: folder.clone(),
            manifest,
            ours,
            nodes,
        })
    }

    pub(super) fn file(&self, name: &str) -> Option<ListedFile> {
        expect_file(self.folder.join(name), self.nodes.get(name)?.clone()).ok()
    }

    /// The manifest's parts that exist, in path order.
    pub fn parts(&self) -> Vec<ListedFile> {
        let parts: BTreeMap<_, _> = self.manifest.contents().collect();
        parts
            .into_iter()
            .filter_map(|(name, written)| {
                Some(ListedFile {
                    written: Some(written),
                    ..self.file(name)?
                })
            })
            .collect()
    }

    /// Everything but the files that Flumen wrote. This includes all subfolders.
    pub(super) fn foreign(&self) -> impl Iterator<Item = (&str, &Node)> {
        let all = self.nodes.iter().map(|(name, node)| (name.as_str(), node));
        all.filter(|&(name, node)| {
            let is_ours = self.ours.contains(name) || name == MANIFEST || name == JOURNAL;
            !(is_ours && matches!(node, Node::File { .. }))
        })
    }

    /// Whether anything was added to a local folder or modified in it. The ctime is ignored,
    /// because preparing changes it by linking the files.
    pub(super) fn has_new_content(&self, before: &Self) -> bool {
        let size_and_mtime = |node: &Node| match node {
            Node::File {
                size,
                version: Version::Local { modified, .. },
            } => Some((*size, *modified)),
            _ => None,
        };
        self.nodes
            .iter()
            .any(|(name, node)| match before.nodes.get(name) {
                Some(old) => size_and_mtime(old) != size_and_mtime(node),
                None => true,
            })
    }

    /// Fails if the folder holds a file that is neither Flumen's nor hidden.
    pub fn check_no_foreign_data(&self) -> Result<()> {
        let mut unknown = self
            .foreign()
            .filter(|(name, node)| **node != Node::Folder && !has_hidden_segment(name));
        let Some((first, _)) = unknown.next() else {
            return Ok(());
        };
        let others = match unknown.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Err(Error::io(format!(
            "the folder `{}` holds `{first}`{others}, which Flumen did not write",
            self.folder
        ))
        .with_hint(
            "a folder is replaced as a whole: move such files out, or write to another folder",
        ))
    }
}

//! From a file, folder or glob to the files that it means.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use flumen_base::{Error, Result};

use crate::address::partition;
use crate::builtin::local;
use crate::glob::{Cursor, Glob};
use crate::manifest::{JOURNAL, MANIFEST};
use crate::store::{Store, as_file};
use crate::{Address, Entry, Listed, Manifest, Node};

pub(crate) fn list(store: &Store, pattern: &Address) -> Result<Vec<Listed>> {
    let (root, glob) = pattern.pattern()?;
    let is_glob = root != *pattern;
    let mut node = store.node(&root)?;
    if is_glob {
        if !matches!(node, Some(Node::Folder | Node::Link(_))) {
            return Ok(Vec::new());
        }
        // What exists is itself, whatever its name holds. A store may refuse such a name, or find it too long.
        node = store.node(pattern).unwrap_or(None);
    }
    match node {
        Some(Node::Folder | Node::Link(_)) => walk(store, pattern, &Glob::new("")?),
        Some(node) => Ok(vec![as_file(pattern.clone(), node)?]),
        None if is_glob => walk(store, &root, &glob),
        None => Ok(Vec::new()),
    }
}

fn walk(store: &Store, root: &Address, glob: &Glob) -> Result<Vec<Listed>> {
    let mut walk = Walk {
        store,
        trail: Vec::new(),
        found: Vec::new(),
    };
    match manifest_over(store, root)? {
        Some((owner, manifest)) => {
            walk.take_parts(
                root,
                root.relative_to(&owner).unwrap_or_default(),
                manifest,
                &glob.start(),
            )?;
        }
        None => walk.visit(
            root,
            root.local_path()
                .map_or_else(|| root.path().into(), local::resolve),
            &glob.start(),
        )?,
    }
    walk.found
        .sort_unstable_by(|a, b| a.address.cmp(&b.address));
    Ok(walk.found)
}

/// The manifest of `folder`, or of the folder that it is a partition of.
fn manifest_over(store: &Store, folder: &Address) -> Result<Option<(Address, Manifest)>> {
    for folder in std::iter::successors(Some(folder.clone()), |folder| {
        partition(folder.name()).and(folder.parent())
    }) {
        if let Some(manifest) = Manifest::read(store, &folder)? {
            return Ok(Some((folder, manifest)));
        }
    }
    Ok(None)
}

/// Whether a file of this name means that its folder's manifest decides what is read. A journal with no manifest is a
/// first publication that has not finished.
fn is_marker(name: &str) -> bool {
    name == MANIFEST || name == JOURNAL
}

struct Walk<'a> {
    store: &'a Store,
    /// The real paths of the folders that are being visited.
    trail: Vec<PathBuf>,
    found: Vec<Listed>,
}

impl Walk<'_> {
    fn visit(&mut self, folder: &Address, real: PathBuf, cursor: &Cursor) -> Result<()> {
        if cursor.is_recursive()
            && let Some(entries) = self.store.list_deep(folder)?
        {
            return self.take_deep(folder, entries, cursor);
        }
        let entries = self
            .store
            .list(folder, &|name| is_marker(name) || cursor.admits(name))?;
        if entries.iter().any(|entry| is_marker(&entry.name)) {
            return self.visit_published(folder, cursor);
        }
        self.trail.push(real.clone());
        for Entry { name, node } in entries {
            let real = match node {
                Node::Folder => real.join(&name),
                Node::Link(target) if self.leads_back(target.as_ref()) => continue,
                Node::Link(target) => target.into(),
                node => {
                    if cursor.matches(&name) {
                        self.found.push(as_file(folder.join(&name), node)?);
                    }
                    continue;
                }
            };
            if cursor.admits(&name) {
                self.visit(&folder.join(&name), real, &cursor.descend(&name))?;
            }
        }
        self.trail.pop();
        Ok(())
    }

    fn leads_back(&self, target: &Path) -> bool {
        self.trail.iter().any(|folder| folder.starts_with(target))
    }

    fn take_deep(&mut self, folder: &Address, entries: Vec<Entry>, cursor: &Cursor) -> Result<()> {
        let owner = |entry: &Entry| {
            let (owner, name) = entry.name.rsplit_once('/').unwrap_or(("", &entry.name));
            is_marker(name).then(|| owner.to_owned())
        };
        let published: BTreeSet<_> = entries.iter().filter_map(owner).collect();
        let is_free = |path: &str| !folders_above(path).any(|folder| published.contains(folder));
        for path in published.iter().filter(|path| is_free(path)) {
            let cursor = cursor.descend(path);
            if cursor.is_alive() {
                self.visit_published(&folder.join(path), &cursor)?;
            }
        }
        for Entry { name, node } in entries {
            if is_free(&name) && cursor.descend(&name).is_match() {
                self.found.push(as_file(folder.join(&name), node)?);
            }
        }
        Ok(())
    }

    fn visit_published(&mut self, folder: &Address, cursor: &Cursor) -> Result<()> {
        self.take_parts(
            folder,
            "",
            Manifest::read(self.store, folder)?.unwrap_or_default(),
            cursor,
        )
    }

    /// Takes the matching parts in `folder`, which lies at `within` in the folder of the manifest.
    fn take_parts(
        &mut self,
        folder: &Address,
        within: &str,
        manifest: Manifest,
        cursor: &Cursor,
    ) -> Result<()> {
        let mut nodes: HashMap<_, _> = self
            .store
            .tree(folder)?
            .into_iter()
            .map(|e| (e.name, e.node))
            .collect();
        // A field's name may start with `_`, and so may its partitions.
        let cursor = cursor.seeing_hidden();
        let prefix = if within.is_empty() {
            String::new()
        } else {
            format!("{within}/")
        };
        let parts = manifest
            .contents()
            .filter_map(|(name, written)| Some((name.strip_prefix(&prefix)?, written)));
        for (name, written) in parts.filter(|(name, _)| cursor.descend(name).is_match()) {
            let address = folder.join(name);
            let node = nodes.remove(name).ok_or_else(|| {
                Error::io(format!(
                    "`{address}` is missing, though its folder's `{MANIFEST}` lists it"
                ))
                .with_hint("run the flow that writes the folder, or restore the file")
            })?;
            self.found.push(Listed {
                written: Some(written),
                ..as_file(address, node)?
            });
        }
        Ok(())
    }
}

/// The folders above a relative path, from the innermost to the empty path.
pub(crate) fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/')
        .map(|(at, _)| &path[..at])
        .chain((!path.is_empty()).then_some(""))
}

//! The difference between a folder and its next content, and the checks that the change is safe.

use std::collections::{HashMap, HashSet};

use flumen_base::{Error, Result, parallel_map};

use super::FolderState;
use super::backup::back_up_if_foreign;
use super::staging_folder::{IO_THREADS, StagingFolder};
use crate::{Manifest, StoredFile};

/// How many of a long list of backups get a note of their own.
const NAMED_BACKUPS: usize = 3;

/// A folder as it is now, and as it will be.
pub(super) struct FolderChange {
    pub old: FolderState,
    /// The new manifest.
    pub manifest: Manifest,
    /// The new parts, by their name in the folder.
    pub staged: Vec<(String, StoredFile)>,
    /// The names of the old parts to keep in `.NAME.bak/`.
    pub set_aside: Vec<String>,
}

impl FolderChange {
    /// The names of the parts that are carried over from the old folder.
    pub fn carried(&self) -> impl Iterator<Item = &str> {
        let staged: HashSet<_> = self.staged.iter().map(|(name, _)| name.as_str()).collect();
        self.manifest
            .names()
            .filter(move |name| !staged.contains(name))
    }

    /// Fails if the change would destroy the user's data, or the new manifest would be untrue.
    pub fn check(&self, staging: &StagingFolder) -> Result<()> {
        self.old.check_no_foreign_data()?;
        self.manifest.check_names().map_err(Error::internal)?;
        let mut parts: HashMap<_, _> = self
            .manifest
            .parts
            .iter()
            .map(|part| (&part.name, part))
            .collect();
        for (name, file) in &self.staged {
            let part = parts.remove(name);
            if part.is_none_or(|part| part.size != file.size || part.hash != file.hash) {
                return Err(Error::internal(format!(
                    "the staged part `{name}` does not match its manifest"
                )));
            }
        }
        match self.carried().find(|name| self.old.file(name).is_none()) {
            Some(name) => Err(Error::io(format!(
                "`{}` was to be kept, but is missing",
                staging.sink.join(name)
            ))
            .with_hint("restore it, or run again to rebuild it")),
            None => Ok(()),
        }
    }

    /// Backs up the parts that the user has edited and that are about to be removed or replaced.
    /// Returns the notes for the user. Carried parts are not read, since an edit to one is not
    /// lost.
    pub fn back_up_edited_parts(&self, staging: &StagingFolder) -> Result<Vec<String>> {
        let carried: HashSet<_> = self.carried().collect();
        let new: HashMap<_, _> = self
            .staged
            .iter()
            .map(|(name, file)| (name, file.hash))
            .collect();
        let leaving: Vec<_> = (self.old.manifest.parts.iter())
            .filter(|part| !carried.contains(part.name.as_str()))
            .filter_map(|part| Some((part, self.old.file(&part.name)?)))
            .collect();
        let notes = parallel_map(&leaving, IO_THREADS, |(part, file)| {
            let mut ours = vec![part.hash];
            ours.extend(new.get(&part.name));
            back_up_if_foreign(staging, file, &ours)
        })?;
        let mut notes: Vec<String> = notes.into_iter().flatten().collect();
        if notes.len() > NAMED_BACKUPS + 1 {
            let more = notes.drain(NAMED_BACKUPS..).count();
            notes.push(format!(
                "set {more} more edited parts aside in the same way"
            ));
        }
        Ok(notes)
    }
}

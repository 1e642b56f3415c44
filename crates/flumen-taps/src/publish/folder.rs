//! Publishing a folder: the checks that every store shares, and the choice of method.

use std::collections::{HashMap, HashSet};

use flumen_base::{Error, Result};

use super::aside::set_aside;
use super::swap::Swap;
use super::{Published, Staging, Survey, for_each, in_place};
use crate::{Manifest, Stored};

pub(super) struct FolderPlan {
    change: Change,
    /// `None` where folders cannot be swapped.
    swap: Option<Swap>,
    notes: Vec<String>,
}

/// A folder as it is, and as it is to be.
pub(super) struct Change {
    pub old: Survey,
    pub manifest: Manifest,
    pub staged: Vec<(String, Stored)>,
}

impl FolderPlan {
    pub fn new(staging: &Staging, manifest: Manifest, staged: &[(String, Stored)]) -> Result<Self> {
        let Staging { store, target, .. } = staging;
        let mut change = Change {
            old: Survey::of(store, target)?,
            manifest,
            staged: staged.to_vec(),
        };
        change.check(staging)?;
        for_each(staged, |(_, file)| store.sync(&file.address))?;
        let notes = change.set_edits_aside(staging)?;
        if !notes.is_empty() {
            change.old = Survey::of(store, target)?;
        }
        let swap = Swap::prepare(staging, &change)?;
        staging.check()?;
        Ok(Self {
            change,
            swap,
            notes,
        })
    }

    pub fn commit(mut self, staging: Staging) -> Result<Published> {
        match self.swap {
            Some(swap) => swap.commit(&staging, &self.change)?,
            None => self.notes.extend(in_place::commit(&staging, &self.change)?),
        }
        let (store, sink) = (staging.store.clone(), staging.sink.clone());
        // Removing the old folder changes the ctime of the parts that it shares with the new.
        drop(staging);
        Ok(Published {
            notes: self.notes,
            files: Survey::of(&store, &sink)?.parts(),
        })
    }
}

impl Change {
    /// The parts that stay as they are.
    pub fn carried(&self) -> impl Iterator<Item = &str> {
        let staged: HashSet<_> = self.staged.iter().map(|(name, _)| name.as_str()).collect();
        self.manifest
            .names()
            .filter(move |name| !staged.contains(name))
    }

    fn check(&self, staging: &Staging) -> Result<()> {
        self.old.check()?;
        self.manifest.check_names().map_err(Error::internal)?;
        let mut parts: HashMap<_, _> = self
            .manifest
            .parts
            .iter()
            .map(|part| (&part.name, part))
            .collect();
        for (name, file) in &self.staged {
            if parts
                .remove(name)
                .is_none_or(|part| (part.size, part.hash) != (file.size, file.hash))
            {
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

    /// Only the parts that go are read: an edit to one that stays is not lost.
    fn set_edits_aside(&self, staging: &Staging) -> Result<Vec<String>> {
        let carried: HashSet<_> = self.carried().collect();
        let new: HashMap<_, _> = self
            .staged
            .iter()
            .map(|(name, file)| (name, file.hash))
            .collect();
        let mut notes = Vec::new();
        for part in self
            .old
            .manifest
            .parts
            .iter()
            .filter(|part| !carried.contains(part.name.as_str()))
        {
            if let Some(file) = self.old.file(&part.name) {
                let ours = [part.hash, new.get(&part.name).copied().unwrap_or(part.hash)];
                notes.extend(set_aside(&staging.store, &file, &ours)?);
            }
        }
        Ok(notes)
    }
}

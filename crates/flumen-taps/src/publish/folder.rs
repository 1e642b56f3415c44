//! Publishing a folder: the steps that all stores share, and the choice between swapping and
//! publishing in place.

use flumen_base::{Error, Result, parallel_map};

use super::commit_lock::CommitLock;
use super::folder_change::FolderChange;
use super::set_aside::set_parts_aside;
use super::staging_folder::{IO_THREADS, StagingFolder};
use super::swap::FolderSwap;
use super::{FolderState, FolderUpdate, Published, in_place};
use crate::Manifest;

pub(super) struct PreparedFolder {
    change: FolderChange,
    /// `None` where folders cannot be swapped.
    swap: Option<FolderSwap>,
    notes: Vec<String>,
}

impl PreparedFolder {
    pub fn new(staging: &StagingFolder, update: FolderUpdate) -> Result<Self> {
        let store = &staging.store;
        let previous = update.previous.unwrap_or_default();
        let mut change = FolderChange {
            old: read_unchanged(staging, &previous)?,
            manifest: update.manifest,
            staged: update.staged,
            set_aside: update.set_aside,
        };
        change.check(staging)?;
        parallel_map(&change.staged, IO_THREADS, |(_, file)| {
            store.sync(&file.address)
        })?;
        let notes = change.back_up_edited_parts(staging)?;
        if !notes.is_empty() {
            // The backups are new hidden files, which the next folder must keep.
            change.old = read_unchanged(staging, &previous)?;
        }
        let swap = FolderSwap::prepare(staging, &change)?;
        staging.check_owned()?;
        Ok(Self {
            change,
            swap,
            notes,
        })
    }

    pub fn commit(mut self, staging: StagingFolder) -> Result<Published> {
        let lock = CommitLock::acquire(&staging)?;
        let now = read_unchanged(&staging, &self.change.old.manifest)?;
        if self.swap.is_some() && now.has_new_content(&self.change.old) {
            // Anything that arrived since preparing would be deleted with the old folder.
            let message = format!("`{}` changed while it was being replaced", staging.sink);
            return Err(Error::io(message).with_hint("run again"));
        }
        // A run that died meanwhile may have left parts, which this commit is to remove.
        self.change.old = now;
        self.notes.extend(set_parts_aside(&staging, &self.change)?);
        let is_swapped = match self.swap {
            Some(swap) => {
                lock.check()?;
                swap.commit(&staging, &mut self.change)?
            }
            None => false,
        };
        if !is_swapped {
            match in_place::commit(&staging, &self.change, &lock) {
                Ok(note) => self.notes.extend(note),
                Err(error) => {
                    drop(lock);
                    let _ = in_place::remove_strays(&staging, &self.change);
                    return Err(error);
                }
            }
        }
        let store = staging.store.clone();
        let sink = staging.sink.clone();
        // The old folder is now in the staging folder. Removing it changes the ctime of the parts
        // that it shares with the new one, so it must go before their versions are read.
        drop(staging);
        // The lock is still held, so these are the files of this commit.
        let files = FolderState::read(&store, &sink)?.parts();
        Ok(Published {
            notes: self.notes,
            files,
        })
    }
}

/// Reads the sink, and fails unless its manifest is `expected`.
fn read_unchanged(staging: &StagingFolder, expected: &Manifest) -> Result<FolderState> {
    let state = FolderState::read(&staging.store, &staging.target)?;
    if state.manifest != *expected {
        return Err(staging.lost_race_error());
    }
    Ok(state)
}

//! Publishing a folder: the steps that all stores share, and the choice between swapping and
//! publishing in place.

use flumen_base::{Result, parallel_map};

use super::folder_change::FolderChange;
use super::staging_folder::{IO_THREADS, StagingFolder};
use super::swap::FolderSwap;
use super::{FolderState, Published, in_place};
use crate::{Manifest, StoredFile};

pub(super) struct PreparedFolder {
    change: FolderChange,
    /// `None` where folders cannot be swapped.
    swap: Option<FolderSwap>,
    notes: Vec<String>,
}

impl PreparedFolder {
    pub fn new(
        staging: &StagingFolder,
        manifest: Manifest,
        staged: &[(String, StoredFile)],
    ) -> Result<Self> {
        let StagingFolder { store, target, .. } = staging;
        let mut change = FolderChange {
            old: FolderState::read(store, target)?,
            manifest,
            staged: staged.to_vec(),
        };
        change.check(staging)?;
        parallel_map(staged, IO_THREADS, |(_, file)| store.sync(&file.address))?;
        let notes = change.back_up_edited_parts(staging)?;
        if !notes.is_empty() {
            // The backups are new hidden files, which the next folder must keep.
            change.old = FolderState::read(store, target)?;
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
        match self.swap {
            Some(swap) => swap.commit(&staging, &self.change)?,
            None => self.notes.extend(in_place::commit(&staging, &self.change)?),
        }
        let store = staging.store.clone();
        let sink = staging.sink.clone();
        // The old folder is now in the staging folder. Removing it changes the ctime of the parts
        // that it shares with the new one, so it must go before their versions are read.
        drop(staging);
        Ok(Published {
            notes: self.notes,
            files: FolderState::read(&store, &sink)?.parts(),
        })
    }
}

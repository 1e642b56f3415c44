//! Publishing one file, by a rename, or by overwriting it if it is a mount point.

use std::path::Path;

use flumen_base::Result;

use super::Published;
use super::backup::{back_up_if_foreign, sign};
use super::staging_folder::StagingFolder;
use crate::local_fs::{is_mount_point, overwrite};
use crate::{ContentHash, ListedFile, StoredFile};

pub(super) struct PreparedFile {
    staged: StoredFile,
    /// The hashes of contents that may be replaced without a backup.
    ours: Vec<ContentHash>,
    /// The file at the sink, as it was when it was last checked.
    old: Option<ListedFile>,
    notes: Vec<String>,
}

impl PreparedFile {
    pub fn new(staging: &StagingFolder, file: &StoredFile, ours: &[ContentHash]) -> Result<Self> {
        sign(&file.address, file.hash);
        staging.store.sync(&file.address)?;
        let ours = [ours, &[file.hash]].concat();
        let mut prepared = Self {
            staged: file.clone(),
            ours,
            old: None,
            notes: Vec::new(),
        };
        prepared.protect_old_file(staging)?;
        staging.check_owned()?;
        Ok(prepared)
    }

    /// Copies the old file's permissions and backs it up if needed, unless that has been done since
    /// it last changed.
    fn protect_old_file(&mut self, staging: &StagingFolder) -> Result<()> {
        let StagingFolder { store, target, .. } = staging;
        let Some(old) = store
            .stat(target)?
            .filter(|old| Some(old) != self.old.as_ref())
        else {
            return Ok(());
        };
        staging.keep_permissions(target, &self.staged.address)?;
        let note = back_up_if_foreign(staging, &old, &self.ours)?;
        // A local backup is a hard link, which has changed the file's ctime.
        self.old = if note.is_some() {
            store.stat(target)?
        } else {
            Some(old)
        };
        self.notes.extend(note);
        Ok(())
    }

    pub fn commit(mut self, staging: StagingFolder) -> Result<Published> {
        // The user may have saved an edit while the flow's other sinks were prepared.
        self.protect_old_file(&staging)?;
        let StagingFolder {
            store,
            target,
            sink,
            ..
        } = &staging;
        let staged = &self.staged.address;
        match (staged.local_path(), target.local_path()) {
            (Some(from), Some(to)) if is_mount_point(to) => {
                self.overwrite_mounted(&staging, from, to)?;
            }
            _ => {
                store.rename(staged, target)?;
                store.sync(&target.join(".."))?;
            }
        }
        Ok(Published {
            notes: self.notes,
            files: store.stat(sink)?.into_iter().collect(),
        })
    }

    /// A mount point cannot be replaced in one step. If overwriting it fails, as on a full disk,
    /// the old content is put back.
    fn overwrite_mounted(&self, staging: &StagingFolder, from: &Path, to: &Path) -> Result<()> {
        let store = &staging.store;
        let saved = staging.address().join("old");
        if let Some(old) = &self.old {
            store.copy(old, &saved)?;
        }
        if let Err(error) = overwrite(from, to) {
            if let Some(saved) = saved.local_path() {
                // If this fails too, the next run finds the file edited, and writes it again.
                let _ = overwrite(saved, to);
            }
            return Err(store.error("write", &staging.sink, error));
        }
        sign(&staging.target, self.staged.hash);
        store.sync(&staging.target)
    }
}

//! Publishing one file, by a rename.

use flumen_base::Result;

use super::aside::{set_aside, sign};
use super::{Published, Staging};
use crate::{Address, ContentHash, Listed, Stored};

pub(super) struct FilePlan {
    staged: Address,
    /// The contents that may be written over.
    ours: Vec<ContentHash>,
    /// The file that was there, and has been seen to.
    old: Option<Listed>,
    notes: Vec<String>,
}

impl FilePlan {
    pub fn new(staging: &Staging, file: &Stored, ours: &[ContentHash]) -> Result<Self> {
        sign(file);
        staging.store.sync(&file.address)?;
        let ours = [ours, &[file.hash]].concat();
        let mut plan = Self {
            staged: file.address.clone(),
            ours,
            old: None,
            notes: Vec::new(),
        };
        plan.see_to_old(staging)?;
        staging.check()?;
        Ok(plan)
    }

    fn see_to_old(&mut self, staging: &Staging) -> Result<()> {
        let Staging { store, target, .. } = staging;
        let Some(old) = store
            .stat(target)?
            .filter(|old| Some(old) != self.old.as_ref())
        else {
            return Ok(());
        };
        staging.keep_permissions(target, &self.staged)?;
        let note = set_aside(store, &old, &self.ours)?;
        // Its second name has changed its ctime.
        self.old = if note.is_some() {
            store.stat(target)?
        } else {
            Some(old)
        };
        self.notes.extend(note);
        Ok(())
    }

    pub fn commit(mut self, staging: Staging) -> Result<Published> {
        // The user may have saved an edit while the flow's other sinks were prepared.
        self.see_to_old(&staging)?;
        let Staging {
            store,
            target,
            sink,
            ..
        } = &staging;
        store.rename(&self.staged, target)?;
        store.sync(&target.join(".."))?;
        Ok(Published {
            notes: self.notes,
            files: store.stat(sink)?.into_iter().collect(),
        })
    }
}

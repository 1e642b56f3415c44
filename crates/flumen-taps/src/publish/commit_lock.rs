//! The lock that lets only one run at a time commit a sink.
//!
//! A run announces its commit with a uniquely named lock file beside its staging folder, and then
//! looks for the announcements of others. Of two runs that overlap, at least one sees the other and
//! withdraws. This needs no conditional write, only listings that show finished writes.
//!
//! On a remote store the announcement is a lease, which a run loses if it stalls for a minute. The
//! commit does not rest on that: the manifest is replaced by a conditional write.

use std::time::Duration;

use flumen_base::Result;

use super::staging_folder::StagingFolder;
use crate::paths::COMMIT_SUFFIX;
use crate::store::FileStore;
use crate::{Address, Lock};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

pub(super) struct CommitLock {
    store: FileStore,
    file: Address,
    lock: Lock,
}

impl CommitLock {
    /// Waits until no other live run is committing the sink.
    pub fn acquire(staging: &StagingFolder) -> Result<Self> {
        let name = format!("{}{COMMIT_SUFFIX}", staging.address().name());
        let file = staging.address().join("..").join(&name);
        let mut pause = FIRST_PAUSE;
        loop {
            if let Some(lock) = Lock::claim(&staging.store, &file)? {
                let announced = Self {
                    store: staging.store.clone(),
                    file: file.clone(),
                    lock,
                };
                if !announced.has_rival(staging)? {
                    return Ok(announced);
                }
            }
            // Both runs may have withdrawn, so each waits for a different time.
            std::thread::sleep(pause.mul_f64(rand::random_range(0.1..1.0)));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn has_rival(&self, staging: &StagingFolder) -> Result<bool> {
        let folder = self.file.join("..");
        let is_rival = |name: &str| {
            staging.is_for_same_sink(name)
                && name.ends_with(COMMIT_SUFFIX)
                && name != self.file.name()
        };
        for entry in self.store.list(&folder, &is_rival)? {
            if is_rival(&entry.name)
                && Lock::is_held_or_revoke(&self.store, &folder.join(&entry.name))?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails if another run may have taken this one for dead.
    pub fn check(&self) -> Result<()> {
        self.lock.check()
    }
}

impl Drop for CommitLock {
    fn drop(&mut self) {
        // A file that stays is no longer locked, and the next run removes it.
        let _ = self.store.remove(&self.file);
    }
}

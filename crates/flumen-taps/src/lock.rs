//! Locks that keep two runs apart: the kernel's lock on a local file, or a [`Lease`] on any other
//! store.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use flumen_base::Result;

use crate::Address;
use crate::lease::Lease;
use crate::local_fs::{if_present, same_inode, with_parents};
use crate::store::FileStore;

const FILE_POLL_INTERVAL: Duration = Duration::from_millis(20);
const LEASE_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A lock that is freed when it is dropped, or when its process dies.
#[must_use]
pub struct Lock(LockKind);

enum LockKind {
    /// Closing the file releases the lock.
    File {
        _file: File,
    },
    Lease(Lease),
}

impl Lock {
    pub(crate) fn acquire(
        store: &FileStore,
        file: &Address,
        on_wait: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Self> {
        let poll_interval = match file.local_path() {
            Some(_) => FILE_POLL_INTERVAL,
            None => LEASE_POLL_INTERVAL,
        };
        loop {
            if let Some(lock) = Self::try_acquire(store, file)? {
                return Ok(lock);
            }
            on_wait()?;
            std::thread::sleep(poll_interval);
        }
    }

    fn try_acquire(store: &FileStore, file: &Address) -> Result<Option<Self>> {
        match file.local_path() {
            Some(path) => with_parents(path, || lock_file(path))
                .map_err(|error| store.error("lock", file, error)),
            None => {
                let lease = Lease::try_acquire(store, file)?;
                Ok(lease.map(|lease| Self(LockKind::Lease(lease))))
            }
        }
    }

    /// Takes a lock with a unique name, without waiting. Returns `None` if another run took the
    /// lock's folder for abandoned and is removing it.
    pub(crate) fn claim(store: &FileStore, file: &Address) -> Result<Option<Self>> {
        match file.local_path() {
            Some(path) => if_present(lock_file(path))
                .map(Option::flatten)
                .map_err(|error| store.error("lock", file, error)),
            None => Ok(Some(Self(LockKind::Lease(Lease::claim(store, file)?)))),
        }
    }

    /// Removes the folder of a [claimed](Self::claim) lock, unless its owner is alive.
    pub(crate) fn remove_if_abandoned(store: &FileStore, file: &Address) -> Result<()> {
        let folder = file.join("..");
        if file.local_path().is_some() {
            // The lock is held during the removal. An owner that has created the folder but not yet
            // locked it then fails to claim it, and starts again.
            if let Some(_lock) = Self::claim(store, file)? {
                store.remove(&folder)?;
            }
        } else if !Lease::is_held(store, file)? {
            store.remove(&folder)?;
        }
        Ok(())
    }

    /// Fails if the lock may have passed to another run, as a lease does when it cannot be renewed.
    pub fn check(&self) -> Result<()> {
        match &self.0 {
            LockKind::File { .. } => Ok(()),
            LockKind::Lease(lease) => lease.check(),
        }
    }
}

/// Locks a file. Returns `None` if the lock is taken, or if the file was deleted between opening
/// and locking.
fn lock_file(path: &Path) -> io::Result<Option<Lock>> {
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(error)) => return Err(error),
        Err(TryLockError::WouldBlock) => return Ok(None),
    }
    let locked = file.metadata()?;
    let is_current =
        if_present(fs::metadata(path))?.is_some_and(|named| same_inode(&named, &locked));
    Ok(is_current.then_some(Lock(LockKind::File { _file: file })))
}

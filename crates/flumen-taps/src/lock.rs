//! Locks that keep two runs apart: the kernel's lock on a local file, or a [`Lease`] on any other
//! store and on a file system that has no locks.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use flumen_base::Result;
use rustix::io::Errno;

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
        match with_kernel_lock(store, file, |path| with_parents(path, || lock_file(path)))? {
            Some(lock) => Ok(lock),
            None => Ok(Lease::try_acquire(store, file)?.map(|lease| Self(LockKind::Lease(lease)))),
        }
    }

    /// Takes a lock with a unique name, without waiting. Returns `None` if another run is looking
    /// at the lock, or took it for abandoned and is removing it.
    pub(crate) fn claim(store: &FileStore, file: &Address) -> Result<Option<Self>> {
        match with_kernel_lock(store, file, claim_file)? {
            Some(lock) => Ok(lock),
            None => Ok(Some(Self(LockKind::Lease(Lease::claim(store, file)?)))),
        }
    }

    /// Whether the owner of a [claimed](Self::claim) lock is alive. A lease that has lapsed is
    /// removed, so that an owner that was only stalled cannot renew it.
    pub(crate) fn is_held_or_revoke(store: &FileStore, file: &Address) -> Result<bool> {
        match with_kernel_lock(store, file, is_file_locked)? {
            Some(is_locked) => Ok(is_locked),
            None => match Lease::has_lapsed(store, file)? {
                Some(true) => store.remove(file).map(|()| false),
                has_lapsed => Ok(has_lapsed.is_some()),
            },
        }
    }

    /// Removes `guarded`, unless the owner of the [claimed](Self::claim) lock `file` is alive.
    ///
    /// A missing lease does not tell a dead owner from one that is just starting, so there
    /// `is_past_start` must agree.
    pub(crate) fn remove_if_abandoned(
        store: &FileStore,
        file: &Address,
        guarded: &Address,
        is_past_start: impl FnOnce() -> Result<bool>,
    ) -> Result<()> {
        match with_kernel_lock(store, file, claim_file)? {
            // The lock is held during the removal. An owner that has created the folder but not yet
            // locked it then fails to claim it, and starts again.
            Some(Some(_lock)) => store.remove(guarded),
            None if Lease::has_lapsed(store, file)?.map_or_else(is_past_start, Ok)? => {
                store.remove(guarded)
            }
            _ => Ok(()),
        }
    }

    /// Fails if the lock may have passed to another run, as a lease does when it cannot be renewed.
    pub fn check(&self) -> Result<()> {
        match &self.0 {
            LockKind::File { .. } => Ok(()),
            LockKind::Lease(lease) => lease.check(),
        }
    }
}

/// Runs `action`, which uses the kernel's lock on `file`. Returns `None` if there is no such lock,
/// because the file is remote or its file system has none.
fn with_kernel_lock<T>(
    store: &FileStore,
    file: &Address,
    action: impl FnOnce(&Path) -> io::Result<T>,
) -> Result<Option<T>> {
    match file.local_path().map(action).transpose() {
        Err(error)
            if error.kind() == io::ErrorKind::Unsupported
                || matches!(
                    Errno::from_io_error(&error),
                    Some(Errno::NOLCK | Errno::NOTSUP)
                ) =>
        {
            Ok(None)
        }
        result => result.map_err(|error| store.error("lock", file, error)),
    }
}

fn claim_file(path: &Path) -> io::Result<Option<Lock>> {
    if_present(lock_file(path)).map(Option::flatten)
}

/// A shared lock needs only the right to read, so this works on another user's file too.
fn is_file_locked(path: &Path) -> io::Result<bool> {
    match if_present(File::open(path))?.map(|file| file.try_lock_shared()) {
        None | Some(Ok(())) => Ok(false),
        Some(Err(TryLockError::WouldBlock)) => Ok(true),
        Some(Err(TryLockError::Error(error))) => Err(error),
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

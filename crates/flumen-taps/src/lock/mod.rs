//! Keeping two runs apart: with the kernel's lock on a local file, and with a lease anywhere else.

mod lease;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use flumen_base::Result;

use self::lease::Lease;
use crate::Address;
use crate::builtin::local::{if_present, making_parents, same_inode};
use crate::store::Store;

const FILE_POLL: Duration = Duration::from_millis(20);
const LEASE_POLL: Duration = Duration::from_millis(500);

/// A lock that is freed when it is dropped, or when its process dies.
#[must_use]
pub struct Lock(Held);

enum Held {
    File { _file: File },
    Lease(Lease),
}

impl Lock {
    pub(crate) fn acquire(
        store: &Store,
        file: &Address,
        on_wait: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Self> {
        loop {
            let (lock, patience) = match file.local_path() {
                Some(path) => (
                    making_parents(path, || lock_file(path))
                        .map_err(|error| store.failure("lock", file, error))?,
                    FILE_POLL,
                ),
                None => (
                    Lease::try_acquire(store, file)?.map(|lease| Self(Held::Lease(lease))),
                    LEASE_POLL,
                ),
            };
            if let Some(lock) = lock {
                return Ok(lock);
            }
            on_wait()?;
            std::thread::sleep(patience);
        }
    }

    /// Takes a lock whose name nobody else would choose. `None` if another run tidied its folder away first.
    pub(crate) fn claim(store: &Store, file: &Address) -> Result<Option<Self>> {
        match file.local_path() {
            Some(path) => if_present(lock_file(path))
                .map(Option::flatten)
                .map_err(|error| store.failure("lock", file, error)),
            None => Ok(Some(Self(Held::Lease(Lease::claim(store, file)?)))),
        }
    }

    /// Removes the folder of a [claimed](Self::claim) lock, unless its owner is alive.
    pub(crate) fn remove_if_abandoned(store: &Store, file: &Address) -> Result<()> {
        // Holding a local lock meanwhile stops an owner that has made the folder but not yet locked it.
        let _held = match file.local_path() {
            Some(_) => match Self::claim(store, file)? {
                None => return Ok(()),
                held => held,
            },
            None if Lease::is_held(store, file)? => return Ok(()),
            None => None,
        };
        store.remove(&file.join(".."))
    }

    /// Fails if the lock may have passed to another run, as a lease does when it cannot be renewed.
    pub fn check(&self) -> Result<()> {
        match &self.0 {
            Held::File { .. } => Ok(()),
            Held::Lease(lease) => lease.check(),
        }
    }
}

/// Locks a file. `None` if it is taken, or was deleted meanwhile.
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
    Ok(is_current.then_some(Lock(Held::File { _file: file })))
}

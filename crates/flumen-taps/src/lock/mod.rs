//! Keeping two runs apart: with the kernel's lock on a local file, and with a lease anywhere else.

mod lease;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use flumen_graph::Result;

use self::lease::Lease;
use crate::Address;
use crate::builtin::local::{if_present, making_parents, same_inode};
use crate::store::Store;

const POLL: Duration = Duration::from_millis(500);

/// A lock that is freed when it is dropped, or when its process dies.
#[must_use]
pub struct Lock(Held);

enum Held {
    File { _file: File },
    Lease(Lease),
}

impl Lock {
    pub(crate) fn acquire(store: &Store, file: &Address, on_wait: &dyn Fn()) -> Result<Self> {
        let waiting = std::sync::Once::new();
        let announce = || waiting.call_once(on_wait);
        loop {
            let lock = match file.local_path() {
                Some(path) => making_parents(path, || lock_file(path, Some(&announce)))
                    .map_err(|error| store.failure("lock", file, error))?,
                None => Lease::try_acquire(store, file)?.map(|lease| Self(Held::Lease(lease))),
            };
            match lock {
                Some(lock) => return Ok(lock),
                None => announce(),
            }
            std::thread::sleep(POLL);
        }
    }

    /// Takes a lock whose name nobody else would choose. `None` if another run tidied its folder away first.
    pub(crate) fn claim(store: &Store, file: &Address) -> Result<Option<Self>> {
        match file.local_path() {
            Some(path) => if_present(lock_file(path, None))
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

/// Locks a file, waiting only if there is an `on_wait`. `None` if it is taken, or was deleted meanwhile.
fn lock_file(path: &Path, on_wait: Option<&dyn Fn()>) -> io::Result<Option<Lock>> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    match (file.try_lock(), on_wait) {
        (Ok(()), _) => {}
        (Err(TryLockError::Error(error)), _) => return Err(error),
        (Err(TryLockError::WouldBlock), None) => return Ok(None),
        (Err(TryLockError::WouldBlock), Some(on_wait)) => {
            on_wait();
            file.lock()?;
        }
    }
    let locked = file.metadata()?;
    let is_current = if_present(fs::metadata(path))?.is_some_and(|named| same_inode(&named, &locked));
    Ok(is_current.then_some(Lock(Held::File { _file: file })))
}

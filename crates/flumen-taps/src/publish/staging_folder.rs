//! The hidden folder that holds a sink's next content, and its cleanup.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use flumen_base::Result;

use crate::local_fs::{self, if_present};
use crate::store::{FileStore, expect_file};
use crate::{Address, ContentHash, Lock, Node};

/// The name of the lock that shows that a staging folder's run is alive.
const OWNER_LOCK: &str = ".owner";

/// How many syncs, renames or removals run at once while publishing. Local syncs then share a
/// commit of the file system's journal, and remote requests overlap.
pub(super) const IO_THREADS: usize = 8;

/// A hidden folder on the same store as a sink, which is removed when this is dropped.
pub(super) struct StagingFolder {
    pub store: FileStore,
    /// The sink as the user named it.
    pub sink: Address,
    /// The sink with symbolic links resolved, which is what gets replaced.
    pub target: Address,
    address: Address,
    /// The parent folders that had to be created, innermost first. They are removed again if
    /// nothing is published in them.
    created_parents: Vec<Address>,
    owner: Option<Lock>,
}

impl StagingFolder {
    pub fn create(store: FileStore, sink: &Address) -> Result<Self> {
        let mut target = sink.clone();
        if let Some(path) = sink.local_path() {
            if let Some(node @ Node::Other(_)) = store.node(sink)? {
                expect_file(sink.clone(), node)?;
            }
            target = Address::parse(".", &local_fs::resolve(path))?;
        }
        // Staging happens beside the sink, so that a rename can reach it. A root or a mount point
        // has nothing beside it on the same file system, and is staged inside itself.
        let parent = match target.parent() {
            Some(parent) if !target.local_path().is_some_and(is_mount_point) => parent,
            _ => target.clone(),
        };
        // The prefix holds a hash of the sink's name, which may itself be as long as a name can be.
        let name_hash = ContentHash::of_bytes(target.name().as_bytes());
        let prefix = format!(".flumen-{name_hash:.8}-");
        let mut staging = Self {
            store,
            sink: sink.clone(),
            target,
            address: parent.join(&format!("{prefix}{}", uuid::Uuid::new_v4().simple())),
            created_parents: Vec::new(),
            owner: None,
        };
        // Until the folder is locked, another run may take it for abandoned and remove it.
        while staging.owner.is_none() {
            staging.create_local_folder()?;
            staging.owner = Lock::claim(&staging.store, &staging.address.join(OWNER_LOCK))?;
        }
        staging.remove_abandoned(&parent, &prefix)?;
        Ok(staging)
    }

    /// Creates the folder if it is local. A remote tap creates it along with the first file.
    fn create_local_folder(&mut self) -> Result<()> {
        let Some(path) = self.address.local_path() else {
            return Ok(());
        };
        let is_missing = |folder: &Address| folder.local_path().is_some_and(|path| !path.exists());
        self.created_parents = std::iter::successors(self.address.parent(), Address::parent)
            .take_while(is_missing)
            .collect();
        let create = || {
            if path.is_dir() {
                Ok(())
            } else {
                fs::create_dir(path)
            }
        };
        local_fs::with_parents(path, create)
            .map_err(|error| self.store.error("write", &self.sink, error))?;
        // A new folder's name is durable once the folder above it has been synced.
        for folder in self.created_parents.iter().filter_map(Address::parent) {
            self.store.sync(&folder)?;
        }
        Ok(())
    }

    /// Removes the staging folders that dead runs left for the same sink.
    fn remove_abandoned(&self, parent: &Address, prefix: &str) -> Result<()> {
        let is_sibling = |name: &str| name.starts_with(prefix) && name != self.address.name();
        for entry in self.store.list(parent, &is_sibling)? {
            if is_sibling(&entry.name) {
                // A folder that cannot be removed, perhaps another user's, does no harm.
                let lock = parent.join(&entry.name).join(OWNER_LOCK);
                let _ = Lock::remove_if_abandoned(&self.store, &lock);
            }
        }
        Ok(())
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Fails if another run may have taken this folder for abandoned.
    pub fn check_owned(&self) -> Result<()> {
        self.owner.as_ref().map_or(Ok(()), Lock::check)
    }

    /// Gives `new` the owner and permissions of `old`, if `old` is local and exists.
    pub fn keep_permissions(&self, old: &Address, new: &Address) -> Result<()> {
        let (Some(from), Some(to)) = (old.local_path(), new.local_path()) else {
            return Ok(());
        };
        copy_permissions(from, to)
            .map_err(|error| self.store.error("keep the permissions of", old, error))
    }
}

impl Drop for StagingFolder {
    fn drop(&mut self) {
        // Errors are ignored, since the next run removes what stays. A remote store that could not
        // even be locked is not tried again.
        let was_locked = self.owner.take().is_some();
        if was_locked || self.address.local_path().is_some() {
            let _ = self.store.remove(&self.address);
        }
        // Removing fails at the first parent that is not empty.
        for parent in self.created_parents.iter().filter_map(Address::local_path) {
            if fs::remove_dir(parent).is_err() {
                break;
            }
        }
    }
}

fn copy_permissions(from: &Path, to: &Path) -> io::Result<()> {
    let Some(old) = if_present(fs::metadata(from))? else {
        return Ok(());
    };
    // Only root may change the owner, and only a member of the group may set that, so both may
    // fail.
    if chown(to, Some(old.uid()), Some(old.gid())).is_err() {
        let _ = chown(to, None, Some(old.gid()));
    }
    if fs::metadata(to)?.permissions() == old.permissions() {
        return Ok(());
    }
    fs::set_permissions(to, old.permissions())
}

/// A mount point cannot be renamed, and nothing can be renamed into it from outside.
fn is_mount_point(path: &Path) -> bool {
    let device = |path: &Path| {
        let metadata = fs::metadata(path).ok()?;
        metadata.is_dir().then(|| metadata.dev())
    };
    device(path).is_some_and(|own| path.parent().and_then(device) != Some(own))
}

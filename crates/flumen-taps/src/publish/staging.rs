//! The hidden folder in which a sink's next content is gathered.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use flumen_base::Result;

use crate::builtin::local::{self, if_present};
use crate::store::{Store, as_file};
use crate::{Address, ContentHash, Lock, Node};

/// The lock that shows a staging folder's run to be alive.
const OWNER: &str = ".owner";

/// A hidden folder on the same store as a sink. Dropping it removes it.
#[must_use]
pub struct Staging {
    pub(super) store: Store,
    /// The sink, as it was named.
    pub(super) sink: Address,
    /// The sink, at the end of any links.
    pub(super) target: Address,
    folder: Address,
    /// The folders above it that had to be made, innermost first. They go again if nothing is published.
    made: Vec<Address>,
    owner: Option<Lock>,
}

impl Staging {
    pub(crate) fn new(store: Store, sink: &Address) -> Result<Self> {
        let mut target = sink.clone();
        if let Some(path) = sink.local_path() {
            if let Some(node @ Node::Other(_)) = store.node(sink)? {
                as_file(sink.clone(), node)?;
            }
            target = Address::parse(".", &local::resolve(path))?;
        }
        let home = target
            .parent()
            .filter(|_| !target.local_path().is_some_and(is_mount_point));
        let home = home.unwrap_or_else(|| target.clone());
        // A hash, because the name itself may be as long as names can be.
        let prefix = format!(
            ".flumen-{:.8}-",
            ContentHash::of_bytes(target.name().as_bytes())
        );
        let folder = home.join(&format!("{prefix}{}", uuid::Uuid::new_v4().simple()));
        let mut staging = Self {
            store,
            sink: sink.clone(),
            target,
            folder,
            made: Vec::new(),
            owner: None,
        };
        // Until it is locked, another run may tidy it away.
        while staging.owner.is_none() {
            staging.make_local_folder()?;
            staging.owner = Lock::claim(&staging.store, &staging.folder.join(OWNER))?;
        }
        let is_sibling = |name: &str| name.starts_with(&prefix) && name != staging.folder.name();
        for entry in staging
            .store
            .list(&home, &is_sibling)?
            .iter()
            .filter(|entry| is_sibling(&entry.name))
        {
            // What cannot be tidied, another user's perhaps, is in nobody's way.
            let _ = Lock::remove_if_abandoned(&staging.store, &home.join(&entry.name).join(OWNER));
        }
        Ok(staging)
    }

    fn make_local_folder(&mut self) -> Result<()> {
        let Some(path) = self.folder.local_path() else {
            return Ok(());
        };
        let is_missing = |folder: &Address| folder.local_path().is_some_and(|path| !path.exists());
        self.made = std::iter::successors(self.folder.parent(), Address::parent)
            .take_while(is_missing)
            .collect();
        local::making_parents(path, || {
            if path.is_dir() {
                Ok(())
            } else {
                fs::create_dir(path)
            }
        })
        .map_err(|error| self.store.failure("write", &self.sink, error))?;
        self.made
            .iter()
            .filter_map(Address::parent)
            .try_for_each(|folder| self.store.sync(&folder))
    }

    /// Where tasks, in any process, create their uniquely named files.
    pub fn folder(&self) -> &Address {
        &self.folder
    }

    /// Fails if another run may have taken this folder for a dead run's.
    pub(super) fn check(&self) -> Result<()> {
        self.owner.as_ref().map_or(Ok(()), Lock::check)
    }

    /// Gives `new` the permissions of `old`, if that is local and exists.
    pub(super) fn keep_permissions(&self, old: &Address, new: &Address) -> Result<()> {
        let (Some(from), Some(to)) = (old.local_path(), new.local_path()) else {
            return Ok(());
        };
        let keep = || {
            let Some(old) = if_present(fs::metadata(from))? else {
                return Ok(());
            };
            // Only root may give a file away, and only a member may give it to a group.
            let _ = std::os::unix::fs::chown(to, Some(old.uid()), Some(old.gid()))
                .or_else(|_| std::os::unix::fs::chown(to, None, Some(old.gid())));
            if fs::metadata(to)?.permissions() == old.permissions() {
                return Ok(());
            }
            fs::set_permissions(to, old.permissions())
        };
        keep().map_err(|error| self.store.failure("keep the permissions of", old, error))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // Whatever stays is tidied by the next run. A store that could not be reached is not tried again.
        if self.owner.take().is_some() || self.folder.local_path().is_some() {
            let _ = self.store.remove(&self.folder);
        }
        let _ = self
            .made
            .iter()
            .filter_map(Address::local_path)
            .try_for_each(fs::remove_dir);
    }
}

/// Such a folder cannot be renamed, and nothing can be renamed into it from outside.
fn is_mount_point(path: &Path) -> bool {
    let device = |path: &Path| {
        fs::metadata(path)
            .ok()
            .filter(fs::Metadata::is_dir)
            .map(|folder| folder.dev())
    };
    device(path).is_some_and(|own| path.parent().and_then(device) != Some(own))
}

//! What all the file tables of one run share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flumen_base::Result;
use flumen_taps::{Address, ListedFile};

use crate::fingerprint::HashCache;
use crate::services::Services;

/// The run's way to its files. Clones share the hashes and the count of bytes.
#[derive(Clone)]
pub(crate) struct FileAccess {
    pub(crate) services: Services,
    pub(crate) hashes: HashCache,
    /// The project's folder, which paths are relative to.
    folder: PathBuf,
    bytes_read: Arc<AtomicU64>,
}

impl FileAccess {
    pub(crate) fn new(services: Services, folder: &Path) -> Self {
        Self {
            hashes: HashCache::new(services.taps.clone()),
            services,
            folder: folder.into(),
            bytes_read: Arc::default(),
        }
    }

    pub(crate) fn address(&self, path: &str) -> Result<Address> {
        Address::parse(path, &self.folder)
    }

    /// Hashes those of a source's files whose hashes are not known, and counts the bytes.
    pub(crate) fn hash_inputs<'a>(
        &self,
        files: impl IntoIterator<Item = &'a ListedFile>,
    ) -> Result<()> {
        self.count_bytes(self.hashes.hash_all(files)?);
        Ok(())
    }

    pub(crate) fn count_bytes(&self, bytes: u64) {
        self.bytes_read.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }
}

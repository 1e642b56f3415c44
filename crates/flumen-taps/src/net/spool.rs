//! Temporary local copies of remote files, for stores that transfer only whole files well.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use crate::local_fs::LocalFile;
use crate::{NewFile, Source, Version};

const MAX_FILES: usize = 64;
const MAX_BYTES: u64 = 2 << 30;

/// The most recent downloads, so that sampling, hashing and every split of a file share one
/// transfer. The least recently used is first.
#[derive(Default)]
pub(crate) struct DownloadCache(Mutex<VecDeque<Arc<CachedDownload>>>);

struct CachedDownload {
    path: String,
    size: u64,
    version: Version,
    /// The lock is held during the download, so that other readers of the file wait for it.
    file: Mutex<Option<Arc<LocalFile>>>,
}

impl DownloadCache {
    /// Returns the copy of this version of a file, and calls `download` if there is none.
    pub fn get(
        &self,
        path: &str,
        size: u64,
        version: &Version,
        download: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Arc<dyn Source>> {
        let entry = self.entry(path, size, version);
        let mut slot = entry.file.lock().unwrap();
        let file = match slot.take() {
            Some(file) => file,
            None => Arc::new(LocalFile {
                file: download()?,
                size,
            }),
        };
        Ok(slot.insert(file).clone())
    }

    pub fn contains(&self, path: &str, size: u64, version: &Version) -> bool {
        self.0
            .lock()
            .unwrap()
            .iter()
            .any(|entry| entry.matches(path, size, version))
    }

    /// Finds or adds the entry for a file, and evicts old entries to stay within the limits.
    fn entry(&self, path: &str, size: u64, version: &Version) -> Arc<CachedDownload> {
        let mut entries = self.0.lock().unwrap();
        let position = entries
            .iter()
            .position(|entry| entry.matches(path, size, version));
        let new = || {
            Arc::new(CachedDownload {
                path: path.to_owned(),
                size,
                version: version.clone(),
                file: Mutex::default(),
            })
        };
        let entry = position
            .and_then(|position| entries.remove(position))
            .unwrap_or_else(new);
        while entries.len() >= MAX_FILES
            || entries.iter().map(|entry| entry.size).sum::<u64>() > MAX_BYTES
        {
            entries.pop_front();
        }
        entries.push_back(entry.clone());
        entry
    }
}

impl CachedDownload {
    fn matches(&self, path: &str, size: u64, version: &Version) -> bool {
        self.path == path
            && self.size == size
            && self.version == *version
            && self.version.is_trusted()
    }
}

/// A new file that is gathered locally and sent when it is finished. It holds no connection while
/// it is written, and sending can be retried.
pub(crate) struct SpooledUpload<F> {
    file: File,
    send: F,
}

impl<F: FnOnce(File) -> io::Result<()> + Send + 'static> SpooledUpload<F> {
    pub fn create(send: F) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(Self {
            file: tempfile::tempfile()?,
            send,
        }))
    }
}

impl<F> Write for SpooledUpload<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnOnce(File) -> io::Result<()> + Send> NewFile for SpooledUpload<F> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        (self.send)(self.file)
    }
}

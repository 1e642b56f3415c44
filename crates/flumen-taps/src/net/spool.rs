//! Temporary files that stand in for remote ones, where a store transfers only whole files well.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use crate::builtin::local::LocalFile;
use crate::{NewFile, Source, Version};

const MAX_FILES: usize = 64;
const MAX_BYTES: u64 = 2 << 30;

/// The latest downloads, so that sampling, hashing and every split of a file share one transfer.
#[derive(Default)]
pub(crate) struct Spools(Mutex<VecDeque<Arc<Spool>>>);

struct Spool {
    path: String,
    size: u64,
    version: Version,
    file: Mutex<Option<Arc<LocalFile>>>,
}

impl Spools {
    /// The copy of this version of a file, which `download` makes unless it is at hand.
    pub fn get(
        &self,
        path: &str,
        size: u64,
        version: &Version,
        download: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Arc<dyn Source>> {
        let spool = self.spool(path, size, version);
        let mut slot = spool.file.lock().unwrap();
        let file = match slot.take() {
            Some(file) => file,
            None => Arc::new(LocalFile {
                file: download()?,
                size,
            }),
        };
        Ok(slot.insert(file).clone())
    }

    pub fn holds(&self, path: &str, size: u64, version: &Version) -> bool {
        self.0
            .lock()
            .unwrap()
            .iter()
            .any(|spool| spool.is(path, size, version))
    }

    fn spool(&self, path: &str, size: u64, version: &Version) -> Arc<Spool> {
        let mut spools = self.0.lock().unwrap();
        let at = spools
            .iter()
            .position(|spool| spool.is(path, size, version));
        let new = || {
            Arc::new(Spool {
                path: path.to_owned(),
                size,
                version: version.clone(),
                file: Mutex::default(),
            })
        };
        let spool = at.and_then(|at| spools.remove(at)).unwrap_or_else(new);
        while spools.len() >= MAX_FILES
            || spools.iter().map(|spool| spool.size).sum::<u64>() > MAX_BYTES
        {
            spools.pop_front();
        }
        spools.push_back(spool.clone());
        spool
    }
}

impl Spool {
    fn is(&self, path: &str, size: u64, version: &Version) -> bool {
        self.path == path
            && self.size == size
            && self.version == *version
            && self.version.is_trusted()
    }
}

/// A new file that is sent when it is complete: it holds no connection meanwhile, and can be sent again.
pub(crate) struct SpooledFile<F> {
    file: File,
    send: F,
}

impl<F: FnOnce(File) -> io::Result<()> + Send + 'static> SpooledFile<F> {
    pub fn create(send: F) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(Self {
            file: tempfile::tempfile()?,
            send,
        }))
    }
}

impl<F> Write for SpooledFile<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnOnce(File) -> io::Result<()> + Send> NewFile for SpooledFile<F> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        (self.send)(self.file)
    }
}

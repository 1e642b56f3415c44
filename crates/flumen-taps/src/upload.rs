//! Writing a file, and computing its size and hash on the way.

use std::io::{self, BufWriter, Write};

use flumen_base::Result;
use serde::{Deserialize, Serialize};

use crate::hash::StreamHasher;
use crate::store::FileStore;
use crate::{Address, ContentHash, NewFile};

/// The buffer is small because a task may have a file open for each of thousands of partitions.
const BUFFER_SIZE: usize = 64 << 10;

/// A file that has been written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    /// The file's address.
    pub address: Address,
    /// The length in bytes.
    pub size: u64,
    /// The hash of the content.
    pub hash: ContentHash,
}

/// A buffered writer for a file, which appears under its name when it is [finished](Self::finish).
/// Dropping the writer discards the file.
pub struct Upload(BufWriter<HashingWriter>);

struct HashingWriter {
    store: FileStore,
    address: Address,
    file: Box<dyn NewFile>,
    hasher: StreamHasher,
    /// The first error, if any. After a failed write the file's content is unknown, so every later
    /// call must fail too.
    status: Result<()>,
}

impl Upload {
    pub(crate) fn create(store: FileStore, address: Address) -> Result<Self> {
        let writer = HashingWriter {
            file: store.create(&address)?,
            store,
            address,
            hasher: StreamHasher::default(),
            status: Ok(()),
        };
        Ok(Self(BufWriter::with_capacity(BUFFER_SIZE, writer)))
    }

    /// Marks the file as one that will be published, so that the tap can start syncing it early.
    #[must_use]
    pub fn durable(mut self) -> Self {
        self.0.get_mut().file.expect_sync();
        self
    }

    /// Makes the file appear, replacing any file that was there.
    pub fn finish(self) -> Result<StoredFile> {
        let HashingWriter {
            store,
            address,
            file,
            hasher,
            status,
        } = self
            .0
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?;
        status?;
        file.finish()
            .map_err(|error| store.error("write", &address, error))?;
        Ok(StoredFile {
            address,
            size: hasher.size,
            hash: hasher.finish(),
        })
    }
}

impl Write for Upload {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    /// Does nothing, as nobody can see the file before it is finished.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Write for HashingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.status.is_ok() {
            self.hasher.write(bytes);
            self.status = self
                .file
                .write_all(bytes)
                .map_err(|error| self.store.error("write", &self.address, error));
        }
        self.status.clone()?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

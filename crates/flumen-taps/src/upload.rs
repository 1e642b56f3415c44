//! Writing a file, which is measured and hashed on its way.

use std::io::{self, BufWriter, Write};

use flumen_base::Result;
use serde::{Deserialize, Serialize};

use crate::hash::StreamHasher;
use crate::store::Store;
use crate::{Address, ContentHash, NewFile};

/// Small, because a task may have a file open for each of thousands of partitions.
const BUFFER_SIZE: usize = 64 << 10;

/// A file that has been written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    /// Where it is.
    pub address: Address,
    /// Its length in bytes.
    pub size: u64,
    /// The hash of its content.
    pub hash: ContentHash,
}

/// A buffered file that appears under its name when it is [finished](Self::finish). Dropping it aborts it.
pub struct Upload(BufWriter<Unbuffered>);

struct Unbuffered {
    store: Store,
    address: Address,
    file: Box<dyn NewFile>,
    hasher: StreamHasher,
    /// After a failed write nobody knows what the file holds, even if the caller carries on.
    failure: Result<()>,
}

impl Upload {
    pub(crate) fn new(store: Store, address: Address, file: Box<dyn NewFile>) -> Self {
        let unbuffered = Unbuffered {
            store,
            address,
            file,
            hasher: StreamHasher::default(),
            failure: Ok(()),
        };
        Self(BufWriter::with_capacity(BUFFER_SIZE, unbuffered))
    }

    /// Says that it is to be published, and is no temporary file.
    #[must_use]
    pub fn lasting(mut self) -> Self {
        self.0.get_mut().file.expect_sync();
        self
    }

    /// Makes the file appear, in place of any that was there.
    pub fn finish(self) -> Result<Stored> {
        let Unbuffered {
            store,
            address,
            file,
            hasher,
            failure,
        } = self
            .0
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?;
        failure?;
        file.finish()
            .map_err(|error| store.failure("write", &address, error))?;
        Ok(Stored {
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

impl Write for Unbuffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_ok() {
            self.hasher.write(bytes);
            self.failure = self
                .file
                .write_all(bytes)
                .map_err(|error| self.store.failure("write", &self.address, error));
        }
        self.failure.clone()?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

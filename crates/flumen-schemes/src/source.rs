//! A file together with its compression.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use flumen_base::Result;

use crate::compression::Compression;
use crate::input::{Input, InputCursor};
use crate::limits::SAMPLE_BYTES;

/// A file as a [`Scheme`](crate::Scheme) sees it, with its compression undone.
#[derive(Clone)]
pub struct Source {
    pub(crate) input: Arc<dyn Input>,
    pub(crate) compression: Option<Compression>,
    pub(crate) exact: bool,
}

impl Source {
    /// Whether Flumen wrote the file. If so, nothing in it is to be guessed or skipped.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    /// The decompressed bytes, from the start.
    pub fn stream(&self) -> Result<Box<dyn Read + Send>> {
        let cursor = InputCursor::new(self.input.clone(), 0);
        match self.compression {
            Some(compression) => {
                compression.decoder(BufReader::with_capacity(SAMPLE_BYTES, cursor))
            }
            None => Ok(Box::new(cursor)),
        }
    }

    /// Random access to the decompressed bytes. A compressed file is first decompressed into a
    /// temporary file.
    pub fn random_access(&self) -> Result<Arc<dyn Input>> {
        if self.compression.is_none() {
            return Ok(self.input.clone());
        }
        let mut file = tempfile::tempfile()?;
        let size = io::copy(&mut self.stream()?, &mut file)?;
        Ok(Arc::new(DecompressedFile {
            file: Mutex::new(file),
            size,
        }))
    }

    /// Up to `len` of the first decompressed bytes.
    pub(crate) fn head(&self, len: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.stream()?.take(len as u64).read_to_end(&mut head)?;
        Ok(head)
    }
}

struct DecompressedFile {
    file: Mutex<std::fs::File>,
    size: u64,
}

impl Input for DecompressedFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        Ok(file.read_exact(buffer)?)
    }
}

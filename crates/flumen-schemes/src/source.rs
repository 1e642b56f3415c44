//! A file together with its compression.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use flumen_base::Result;

use crate::archive::ZipEntry;
use crate::compression::Compression;
use crate::format::TextSpelling;
use crate::input::{HeadCachedInput, Input, InputCursor};
use crate::limits::SAMPLE_BYTES;

/// A file as a [`Scheme`](crate::Scheme) sees it, with its compression undone.
#[derive(Clone)]
pub struct Source {
    pub(crate) input: Arc<dyn Input>,
    /// Where the file is, if `input` is a zip archive.
    pub(crate) entry: Option<ZipEntry>,
    pub(crate) compression: Option<Compression>,
    pub(crate) exact: bool,
    /// How Flumen spelled the text, if it wrote the file.
    pub(crate) spelling: TextSpelling,
}

impl Source {
    /// A file that Flumen did not write, whose first bytes tell its compression.
    pub(crate) fn unknown(input: &Arc<dyn Input>, entry: Option<ZipEntry>) -> Result<Self> {
        const MAGIC_BYTES: usize = 8;
        let mut source = Self {
            input: Arc::new(HeadCachedInput::new(input)?),
            entry,
            compression: None,
            exact: false,
            spelling: TextSpelling::default(),
        };
        source.compression = Compression::detect(&source.head(MAGIC_BYTES)?);
        Ok(source)
    }

    /// Whether the file's bytes are those of `input`, as they are.
    pub(crate) fn is_plain(&self) -> bool {
        self.entry.is_none() && self.compression.is_none()
    }

    /// Whether Flumen wrote the file. If so, nothing in it is to be guessed or skipped.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    /// The decompressed bytes, from the start.
    pub fn stream(&self) -> Result<Box<dyn Read + Send>> {
        let stored = match self.entry {
            Some(entry) => entry.stream(self.input.clone()),
            None => Box::new(InputCursor::new(self.input.clone(), 0)),
        };
        match self.compression {
            Some(compression) => {
                compression.decoder(BufReader::with_capacity(SAMPLE_BYTES, stored))
            }
            None => Ok(stored),
        }
    }

    /// Random access to the decompressed bytes. A compressed file is first decompressed into a
    /// temporary file.
    pub fn random_access(&self) -> Result<Arc<dyn Input>> {
        if self.is_plain() {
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

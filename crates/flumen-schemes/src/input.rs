//! The bytes of a file, wherever they live.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use flumen_graph::{Error, Result};

use crate::Compression;
use crate::limits::SAMPLE_BYTES;

/// The bytes of one file.
pub trait Input: Send + Sync {
    /// How many there are.
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset`. It blocks.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;
}

impl Input for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let rest = usize::try_from(offset)
            .ok()
            .and_then(|offset| self.get(offset..));
        buffer.copy_from_slice(
            rest.and_then(|rest| rest.get(..buffer.len()))
                .ok_or_else(cut_off)?,
        );
        Ok(())
    }
}

fn cut_off() -> Error {
    Error::data("the file is cut off or damaged").with_hint("copy or export it again")
}

/// The `len` bytes from `offset`. Both may come from a damaged file, so they are checked before anything is allocated.
pub(crate) fn read_range(input: &dyn Input, offset: u64, len: usize) -> Result<Vec<u8>> {
    if offset
        .checked_add(len as u64)
        .is_none_or(|end| end > input.size())
    {
        return Err(cut_off());
    }
    let mut bytes = vec![0; len];
    if len > 0 {
        input.read_at(offset, &mut bytes)?;
    }
    Ok(bytes)
}

/// A file as a [`Scheme`](crate::Scheme) sees it, with its compression undone.
#[derive(Clone)]
pub struct Source {
    pub(crate) input: Arc<dyn Input>,
    pub(crate) compression: Option<Compression>,
    pub(crate) exact: bool,
}

impl Source {
    /// Whether Flumen wrote the file, so that nothing in it is to be guessed at or skipped.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    /// Its bytes from the start.
    pub fn stream(&self) -> Result<Box<dyn Read + Send>> {
        let cursor = Cursor::new(self.input.clone(), 0);
        match self.compression {
            Some(compression) => {
                compression.decoder(BufReader::with_capacity(SAMPLE_BYTES, cursor))
            }
            None => Ok(Box::new(cursor)),
        }
    }

    /// Its bytes in any order. A compressed file is first unpacked to a temporary one.
    pub fn random_access(&self) -> Result<Arc<dyn Input>> {
        if self.compression.is_none() {
            return Ok(self.input.clone());
        }
        let mut file = tempfile::tempfile()?;
        let size = io::copy(&mut self.stream()?, &mut file)?;
        Ok(Arc::new(Unpacked {
            file: Mutex::new(file),
            size,
        }))
    }

    /// Its first bytes, up to `len`.
    pub(crate) fn head(&self, len: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.stream()?.take(len as u64).read_to_end(&mut head)?;
        Ok(head)
    }
}

struct Unpacked {
    file: Mutex<std::fs::File>,
    size: u64,
}

impl Input for Unpacked {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        Ok(file.read_exact(buffer)?)
    }
}

/// Holds the start of a file, which profiling looks at several times, so that it is fetched once.
pub(crate) struct Sampled {
    input: Arc<dyn Input>,
    pub head: Vec<u8>,
}

impl Sampled {
    pub fn new(input: &Arc<dyn Input>) -> Result<Self> {
        let head = read_range(
            input.as_ref(),
            0,
            input.size().min(SAMPLE_BYTES as u64) as usize,
        )?;
        Ok(Self {
            input: input.clone(),
            head,
        })
    }
}

impl Input for Sampled {
    fn size(&self) -> u64 {
        self.input.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let held = &self.head[offset.min(self.head.size()) as usize..];
        let (near, far) = buffer.split_at_mut(held.len().min(buffer.len()));
        near.copy_from_slice(&held[..near.len()]);
        if far.is_empty() {
            Ok(())
        } else {
            self.input.read_at(offset + near.len() as u64, far)
        }
    }
}

/// An [`Input`] as a reader.
pub(crate) struct Cursor {
    input: Arc<dyn Input>,
    position: u64,
}

impl Cursor {
    pub fn new(input: Arc<dyn Input>, position: u64) -> Self {
        Self { input, position }
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self
            .input
            .size()
            .saturating_sub(self.position)
            .min(buffer.len() as u64) as usize;
        if len > 0 {
            self.input.read_at(self.position, &mut buffer[..len])?;
        }
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.input.size().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or_else(cut_off)?;
        Ok(self.position)
    }
}

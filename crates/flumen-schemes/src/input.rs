//! Random access to the bytes of a file, wherever it is stored.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use flumen_base::{Error, Result};

use crate::limits::SAMPLE_BYTES;

/// The bytes of one file.
pub trait Input: Send + Sync {
    /// The length of the file in bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` with the bytes from `offset`. The call blocks.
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
        let bytes = rest.and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or_else(cut_off)?);
        Ok(())
    }
}

fn cut_off() -> Error {
    Error::data("the file is cut off or damaged").with_hint("copy or export it again")
}

/// Reads `len` bytes from `offset`. Both numbers may come from a damaged file, so they are checked
/// before anything is allocated.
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

/// Caches the start of a file. Profiling reads the start several times, and it may be remote.
pub(crate) struct HeadCachedInput {
    input: Arc<dyn Input>,
    head: Vec<u8>,
}

impl HeadCachedInput {
    pub fn new(input: &Arc<dyn Input>) -> Result<Self> {
        let len = input.size().min(SAMPLE_BYTES as u64) as usize;
        let head = read_range(input.as_ref(), 0, len)?;
        Ok(Self {
            input: input.clone(),
            head,
        })
    }
}

impl Input for HeadCachedInput {
    fn size(&self) -> u64 {
        self.input.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let cached = &self.head[offset.min(self.head.size()) as usize..];
        let (from_cache, from_input) = buffer.split_at_mut(cached.len().min(buffer.len()));
        from_cache.copy_from_slice(&cached[..from_cache.len()]);
        if from_input.is_empty() {
            Ok(())
        } else {
            self.input
                .read_at(offset + from_cache.len() as u64, from_input)
        }
    }
}

/// Adapts an [`Input`] to [`Read`] and [`Seek`].
pub(crate) struct InputCursor {
    input: Arc<dyn Input>,
    position: u64,
}

impl InputCursor {
    pub fn new(input: Arc<dyn Input>, position: u64) -> Self {
        Self { input, position }
    }
}

impl Read for InputCursor {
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

impl Seek for InputCursor {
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

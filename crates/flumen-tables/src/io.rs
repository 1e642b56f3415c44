//! Adapters between taps' files and the readers and writers that schemes and Arrow expect.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use flumen_base::{ContentHash, Error, Result};
use flumen_schemes::Input;
use flumen_taps::{Address, Source, StoredFile, Taps, hash_prefix};
use uuid::Uuid;

/// A file up to this size is verified in memory. A larger one is fetched twice: to verify it, and
/// to use it.
const MAX_HELD_BYTES: u64 = 16 << 20;

/// A new name in `folder`. A task that runs twice thus never overwrites the files that its first
/// report names.
pub fn unique_in(folder: &Address) -> Address {
    folder.join(&Uuid::new_v4().simple().to_string())
}

/// Opens a file of saved work, after checking that it still holds what was written.
pub fn open_verified(taps: &Taps, file: &StoredFile) -> Result<Arc<dyn Source>> {
    let mut source = taps.open_stored(file)?;
    if file.size <= MAX_HELD_BYTES {
        let mut bytes = vec![0; file.size as usize];
        source.read_at(0, &mut bytes)?;
        source = Arc::new(bytes);
    }
    if hash_prefix(&*source, file.size)? != file.hash {
        return Err(damaged(file));
    }
    Ok(source)
}

/// All the bytes of a file of saved work, if it still holds what was written.
pub(crate) fn read_verified(taps: &Taps, file: &StoredFile) -> Result<Vec<u8>> {
    let mut bytes = vec![0; file.size as usize];
    taps.open_stored(file)?.read_at(0, &mut bytes)?;
    if ContentHash::of_bytes(&bytes) != file.hash {
        return Err(damaged(file));
    }
    Ok(bytes)
}

fn damaged(file: &StoredFile) -> Error {
    Error::data(format!("the saved work in `{}` is damaged", file.address))
}

/// Copies a file, and fails if it no longer holds what was written.
pub fn copy_verified(taps: &Taps, file: &StoredFile, to: &Address) -> Result<StoredFile> {
    let mut upload = taps.create(to)?;
    io::copy(
        &mut SequentialReader::new(taps.open_stored(file)?),
        &mut upload,
    )?;
    let copy = upload.finish()?;
    if copy.hash != file.hash {
        let message = format!("`{}` changed during the run", file.address);
        return Err(Error::io(message).with_hint("run again"));
    }
    Ok(copy)
}

/// A tap's file as a scheme's [`Input`], which counts the bytes that are read.
pub(crate) struct CountingInput {
    source: Arc<dyn Source>,
    bytes_read: AtomicU64,
}

impl CountingInput {
    pub(crate) fn new(source: Arc<dyn Source>) -> Arc<Self> {
        Arc::new(Self {
            source,
            bytes_read: AtomicU64::new(0),
        })
    }

    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }
}

impl Source for CountingInput {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.bytes_read
            .fetch_add(buffer.len() as u64, Ordering::Relaxed);
        self.source.read_at(offset, buffer)
    }
}

impl Input for CountingInput {
    fn size(&self) -> u64 {
        Source::size(self)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        Source::read_at(self, offset, buffer)
    }
}

/// Reads a tap's file from start to end.
pub struct SequentialReader {
    source: Arc<dyn Source>,
    offset: u64,
}

impl SequentialReader {
    /// A reader at the start of `source`.
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { source, offset: 0 }
    }
}

impl io::Read for SequentialReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.source.size() - self.offset).min(buffer.len() as u64);
        self.source
            .read_at(self.offset, &mut buffer[..length as usize])?;
        self.offset += length;
        Ok(length as usize)
    }
}

/// An output with several owners. A scheme's writer takes its output for good, so the caller keeps
/// a clone to get the output back.
pub struct SharedWriter<W>(Arc<Mutex<Option<W>>>);

impl<W> SharedWriter<W> {
    /// Shares `output`.
    pub fn new(output: W) -> Self {
        Self(Arc::new(Mutex::new(Some(output))))
    }

    /// Puts in another output, and returns the one that was there.
    pub fn replace(&self, output: W) -> Result<W> {
        self.with(|current| std::mem::replace(current, output))
    }

    /// Takes the output out. Any later write through a clone is an error.
    pub(crate) fn take(&self) -> Result<W> {
        self.lock().take().ok_or_else(used_after_finish)
    }

    fn with<T>(&self, action: impl FnOnce(&mut W) -> T) -> Result<T> {
        self.lock()
            .as_mut()
            .map(action)
            .ok_or_else(used_after_finish)
    }

    fn lock(&self) -> MutexGuard<'_, Option<W>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn used_after_finish() -> Error {
    Error::operation("a scheme wrote to a file after finishing it")
}

impl<W> Clone for SharedWriter<W> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<W: io::Write> io::Write for SharedWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with(|output| output.write(bytes))?
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with(io::Write::flush)?
    }
}

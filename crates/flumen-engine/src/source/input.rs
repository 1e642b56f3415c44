//! A tap's file, as schemes and Arrow read it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flumen_graph::Result;
use flumen_schemes::Input;
use flumen_taps::Source;

/// Counts the bytes that are read of it.
pub(crate) struct Counted {
    source: Arc<dyn Source>,
    bytes_read: AtomicU64,
}

impl Counted {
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

impl Input for Counted {
    fn size(&self) -> u64 {
        Source::size(self)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        Source::read_at(self, offset, buffer)
    }
}

impl Source for Counted {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.bytes_read
            .fetch_add(buffer.len() as u64, Ordering::Relaxed);
        self.source.read_at(offset, buffer)
    }
}

/// Reads from start to end.
pub(crate) struct Sequential {
    source: Arc<dyn Source>,
    offset: u64,
}

impl Sequential {
    pub(crate) fn new(source: Arc<dyn Source>) -> Self {
        Self { source, offset: 0 }
    }
}

impl io::Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.source.size() - self.offset).min(buffer.len() as u64);
        self.source
            .read_at(self.offset, &mut buffer[..length as usize])?;
        self.offset += length;
        Ok(length as usize)
    }
}

//! Adapts an [`Input`] to the reader interface of the Parquet library.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::input::{Input, InputCursor, read_range};

/// The chunks that are read together share about this much for their windows.
const ALL_WINDOWS_BYTES: u64 = 16 << 20;
const MIN_WINDOW_BYTES: u64 = 256 << 10;
const MAX_WINDOW_BYTES: u64 = 4 << 20;

pub(super) struct ParquetInput {
    input: Arc<dyn Input>,
    /// In the order of the file.
    chunks: Vec<WindowedChunk>,
}

struct WindowedChunk {
    range: Range<u64>,
    /// The part that was fetched last, with its offset in the file.
    window: Mutex<(u64, Bytes)>,
}

impl ParquetInput {
    pub fn new(input: Arc<dyn Input>) -> Self {
        Self {
            input,
            chunks: Vec::new(),
        }
    }

    /// Has these column chunks fetched in large reads, once they are wanted. The library would make
    /// many small reads that alternate between them.
    pub fn with_chunks<'a>(
        mut self,
        columns: impl Iterator<Item = &'a ColumnChunkMetaData>,
    ) -> Result<Self> {
        for column in columns {
            let start = column
                .dictionary_page_offset()
                .unwrap_or(column.data_page_offset());
            let start = u64::try_from(start)?;
            let end = start + u64::try_from(column.compressed_size())?;
            self.chunks.push(WindowedChunk {
                range: start..end.min(self.input.size()),
                window: Mutex::default(),
            });
        }
        self.chunks.sort_unstable_by_key(|chunk| chunk.range.start);
        Ok(self)
    }

    /// At least `len` bytes from `start`, if those are within one of the chunks.
    fn window_from(&self, start: u64, len: u64) -> Result<Option<Bytes>> {
        let before = (self.chunks).partition_point(|chunk| chunk.range.start <= start);
        let chunk = self.chunks[..before].last();
        let Some(chunk) = chunk.filter(|chunk| start.saturating_add(len) <= chunk.range.end) else {
            return Ok(None);
        };
        let mut window = chunk.window.lock().unwrap_or_else(PoisonError::into_inner);
        let (offset, bytes) = &*window;
        let skipped = (start.checked_sub(*offset)).map_or(bytes.len(), |skipped| skipped as usize);
        let known = bytes.slice(skipped.min(bytes.len())..);
        if known.len() as u64 >= len {
            return Ok(Some(known));
        }
        let share = ALL_WINDOWS_BYTES / self.chunks.len() as u64;
        let wanted = len.max(share.clamp(MIN_WINDOW_BYTES, MAX_WINDOW_BYTES));
        let mut bytes = vec![0; wanted.min(chunk.range.end - start) as usize];
        let (old, new) = bytes.split_at_mut(known.len());
        old.copy_from_slice(&known);
        let fetched = self.input.read_at(start + known.len() as u64, new);
        fetched.map_err(|error| ParquetError::External(error.into()))?;
        *window = (start, bytes.into());
        Ok(Some(window.1.clone()))
    }
}

impl Length for ParquetInput {
    fn len(&self) -> u64 {
        self.input.size()
    }
}

impl ChunkReader for ParquetInput {
    type T = io::Chain<io::Cursor<Bytes>, BufReader<InputCursor>>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let known = self.window_from(start, 1)?.unwrap_or_default();
        let rest = InputCursor::new(self.input.clone(), start + known.len() as u64);
        Ok(io::Cursor::new(known).chain(BufReader::new(rest)))
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        match self.window_from(start, len as u64)? {
            Some(bytes) => Ok(bytes.slice(..len)),
            None => read_range(self.input.as_ref(), start, len)
                .map(Bytes::from)
                .map_err(|error| ParquetError::External(error.into())),
        }
    }
}

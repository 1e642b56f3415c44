//! Adapts an [`Input`] to the reader interface of the Parquet library.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::input::{Input, InputCursor, read_range};

/// The most that is prefetched for one row group. The rest is fetched a page at a time.
const PREFETCH_BYTES: u64 = 128 << 20;

pub(super) struct ParquetInput {
    input: Arc<dyn Input>,
    /// The prefetched parts of the file, with their offsets, ascending.
    prefetched: Vec<(u64, Bytes)>,
}

impl ParquetInput {
    pub fn new(input: Arc<dyn Input>) -> Self {
        Self {
            input,
            prefetched: Vec::new(),
        }
    }

    /// Fetches each of these column chunks in one read, in the order of the file. The library would
    /// make many small reads that alternate between them.
    pub fn prefetch<'a>(
        mut self,
        columns: impl Iterator<Item = &'a ColumnChunkMetaData>,
    ) -> Result<Self> {
        let mut ranges = Vec::new();
        for column in columns {
            let start = column
                .dictionary_page_offset()
                .unwrap_or(column.data_page_offset());
            ranges.push((
                u64::try_from(start)?,
                u64::try_from(column.compressed_size())?,
            ));
        }
        ranges.sort_unstable();
        let mut budget = PREFETCH_BYTES;
        for (start, len) in ranges {
            if let Some(left) = budget.checked_sub(len) {
                budget = left;
                self.prefetched
                    .push((start, self.fetch(start, len as usize)?));
            }
        }
        Ok(self)
    }

    fn fetch(&self, start: u64, len: usize) -> Result<Bytes> {
        read_range(self.input.as_ref(), start, len)
            .map(Bytes::from)
            .map_err(|error| ParquetError::External(error.into()))
    }

    /// The prefetched bytes from `start` to the end of their part.
    fn prefetched_from(&self, start: u64) -> Option<Bytes> {
        let (offset, bytes) = self.prefetched[..self
            .prefetched
            .partition_point(|(offset, _)| *offset <= start)]
            .last()?;
        (start - offset < bytes.len() as u64).then(|| bytes.slice((start - offset) as usize..))
    }
}

impl Length for ParquetInput {
    fn len(&self) -> u64 {
        self.input.size()
    }
}

impl ChunkReader for ParquetInput {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(match self.prefetched_from(start) {
            Some(bytes) => Box::new(io::Cursor::new(bytes)),
            None => Box::new(BufReader::new(InputCursor::new(self.input.clone(), start))),
        })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        match self.prefetched_from(start) {
            Some(bytes) if bytes.len() >= len => Ok(bytes.slice(..len)),
            _ => self.fetch(start, len),
        }
    }
}

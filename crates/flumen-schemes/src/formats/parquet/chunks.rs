//! An [`Input`] as the Parquet library reads one.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::Input;
use crate::input::{Cursor, read_range};

/// The most that is held of one row group. The rest is fetched a page at a time.
const PREFETCH_BYTES: u64 = 128 << 20;

pub(super) struct Chunks {
    input: Arc<dyn Input>,
    /// Parts of the file with their offsets, ascending.
    held: Vec<(u64, Bytes)>,
}

impl Chunks {
    pub fn new(input: Arc<dyn Input>) -> Self {
        Self {
            input,
            held: Vec::new(),
        }
    }

    /// Fetches these columns of a row group, each once and in order. The library would hop between them.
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
        let mut room = PREFETCH_BYTES;
        for (start, len) in ranges {
            if let Some(left) = room.checked_sub(len) {
                room = left;
                self.held.push((start, self.fetch(start, len as usize)?));
            }
        }
        Ok(self)
    }

    fn fetch(&self, start: u64, len: usize) -> Result<Bytes> {
        read_range(self.input.as_ref(), start, len)
            .map(Bytes::from)
            .map_err(|error| ParquetError::External(error.into()))
    }

    /// What is held from `start` on.
    fn held_from(&self, start: u64) -> Option<Bytes> {
        let (offset, bytes) =
            self.held[..self.held.partition_point(|(offset, _)| *offset <= start)].last()?;
        (start - offset < bytes.len() as u64).then(|| bytes.slice((start - offset) as usize..))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.input.size()
    }
}

impl ChunkReader for Chunks {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(match self.held_from(start) {
            Some(bytes) => Box::new(io::Cursor::new(bytes)),
            None => Box::new(BufReader::new(Cursor::new(self.input.clone(), start))),
        })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        self.held_from(start)
            .filter(|bytes| bytes.len() >= len)
            .map_or_else(|| self.fetch(start, len), |bytes| Ok(bytes.slice(..len)))
    }
}

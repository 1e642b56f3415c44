//! Compresses the pages of a column chunk, and puts them end to end with their headers.

use bytes::Bytes;
use flumen_kernels::{MAX_SNAPPY_STRIDE, compress_rows};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

/// How much of a chunk's first page is compressed in both ways, to choose between them.
const TRIAL_BYTES: usize = 16 << 10;
/// Compressing by rows is several times as fast as searching for matches, and is used unless it
/// takes more than this percentage of the space.
const MAX_ROWS_PERCENT: usize = 125;

pub(super) struct PageSink {
    out: TrackedWrite<Vec<u8>>,
    /// The next page, before compression.
    pub body: Vec<u8>,
    snappy: snap::raw::Encoder,
    /// Whether pages of values of one size are compressed by rows, once a trial has decided that.
    is_by_rows: Option<bool>,
    /// The size of all the pages with their headers, before compression.
    pub size: usize,
}

/// Where a page's values start, if they all have one size.
pub(super) struct EqualValues {
    pub start: usize,
    pub stride: usize,
}

impl PageSink {
    /// A sink with room for about `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        Self {
            out: TrackedWrite::new(Vec::with_capacity(capacity)),
            body: Vec::new(),
            snappy: snap::raw::Encoder::new(),
            is_by_rows: None,
            size: 0,
        }
    }

    pub fn bytes_written(&self) -> usize {
        self.out.bytes_written()
    }

    /// Writes the body as a page, and empties it.
    pub fn write(
        &mut self,
        values: Option<EqualValues>,
        page: impl FnOnce(Bytes) -> Page,
    ) -> Result<()> {
        let mut compressed = Vec::new();
        match values.filter(|values| values.stride <= MAX_SNAPPY_STRIDE) {
            Some(values) if self.is_better_by_rows(&values)? => {
                compressed.reserve(self.body.len() + self.body.len() / 64);
                compress_rows(&self.body, values.start, values.stride, &mut compressed);
            }
            _ => compressed = self.snappy.compress_vec(&self.body).map_err(to_error)?,
        }
        let page = CompressedPage::new(page(compressed.into()), self.body.len());
        self.size += SerializedPageWriter::new(&mut self.out)
            .write_page(page)?
            .uncompressed_size;
        self.body.clear();
        Ok(())
    }

    fn is_better_by_rows(&mut self, values: &EqualValues) -> Result<bool> {
        if self.is_by_rows.is_none()
            && let Some(trial) = self.body[values.start..].get(..TRIAL_BYTES)
        {
            let searched = self.snappy.compress_vec(trial).map_err(to_error)?;
            let mut by_rows = Vec::new();
            compress_rows(trial, 0, values.stride, &mut by_rows);
            self.is_by_rows = Some(100 * by_rows.len() <= MAX_ROWS_PERCENT * searched.len());
        }
        Ok(self.is_by_rows == Some(true))
    }

    pub fn finish(self) -> Result<Bytes> {
        Ok(self.out.into_inner()?.into())
    }
}

fn to_error(error: snap::Error) -> ParquetError {
    ParquetError::General(error.to_string())
}

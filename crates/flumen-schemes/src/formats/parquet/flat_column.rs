//! Reads a column chunk of plain numbers or text. This is a fast path for the library's reader.
//!
//! Rows that are skipped cost nothing until a later one is wanted, so a chunk or a page from which
//! the filter keeps no row is never fetched or decompressed. Text keeps its dictionary.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, Int32DictionaryArray, UInt32Array, new_null_array,
};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunks::ParquetInput;
use super::page_values::{PageFormat, PageResult, PageRows, PageValues, UnreadablePage};
use crate::cast::widen_array;
use crate::types::widen;

pub(super) struct FlatColumn {
    format: PageFormat,
    pages: SerializedPageReader<ParquetInput>,
    dictionary: Option<ArrayRef>,
    /// About how long a text from the dictionary is.
    entry_size: usize,
    page: Option<PageValues>,
    /// How many of the next rows are not wanted.
    skipped: usize,
}

impl FlatColumn {
    /// The reader of a chunk whose values the library would give the type `data_type`, or `None` if
    /// the chunk is left to the library.
    pub fn new(
        input: &Arc<ParquetInput>,
        chunk: &ColumnChunkMetaData,
        data_type: &DataType,
        rows: usize,
    ) -> Option<Self> {
        use DataType::*;
        let physical = chunk.column_type();
        let data_type = match (physical, data_type) {
            (Type::INT32, Int32 | Date32 | Decimal128(..))
            | (Type::INT64, Int64 | Timestamp(..) | Decimal128(..))
            | (Type::FLOAT, Float32)
            | (Type::DOUBLE, Float64) => data_type.clone(),
            (Type::BYTE_ARRAY, text) if !text.is_null() && widen(text) == Utf8 => Utf8,
            _ => return None,
        };
        let is_other_encoding = |encoding| {
            matches!(
                encoding,
                Encoding::DELTA_BINARY_PACKED
                    | Encoding::DELTA_LENGTH_BYTE_ARRAY
                    | Encoding::DELTA_BYTE_ARRAY
                    | Encoding::BYTE_STREAM_SPLIT
            )
        };
        let column = chunk.column_descr();
        let is_flat = column.max_rep_level() == 0 && column.max_def_level() <= 1;
        if !is_flat || chunk.encodings().any(is_other_encoding) || cfg!(target_endian = "big") {
            return None;
        }
        // The library hands over a page as it is stored if it takes the chunk to be uncompressed.
        let is_snappy = chunk.compression() == Compression::SNAPPY;
        let mut described = chunk.clone().into_builder();
        if is_snappy {
            described = described.set_compression(Compression::UNCOMPRESSED);
        }
        let pages = SerializedPageReader::new(input.clone(), &described.build().ok()?, rows, None);
        Some(Self {
            format: PageFormat {
                physical,
                data_type,
                is_nullable: column.max_def_level() == 1,
                is_snappy,
            },
            pages: pages.ok()?,
            dictionary: None,
            entry_size: 0,
            page: None,
            skipped: 0,
        })
    }

    pub fn skip(&mut self, rows: usize) {
        self.skipped += rows;
    }

    /// About how many more bytes a row takes once it is decoded than it does in its page.
    pub fn expansion(&mut self) -> PageResult<usize> {
        if self.format.physical == Type::BYTE_ARRAY && self.page.is_none() {
            self.read_dictionary()?;
        }
        Ok(self.entry_size)
    }

    /// Reads the next `rows`, and returns those at the ascending positions `kept`, or else all.
    pub fn read(&mut self, rows: usize, mut kept: Option<&[u32]>) -> PageResult<ArrayRef> {
        let mut pieces = Vec::new();
        let mut done = 0;
        while done < rows {
            if let Some(kept) = kept {
                let next = kept.first().map_or(rows, |row| *row as usize);
                self.skip(next - done);
                done = next;
                if done == rows {
                    break;
                }
            }
            let mut page = self.take_page()?;
            let mut count = page.rows_left.min(rows - done);
            let mut in_page = None;
            if let Some(kept) = &mut kept {
                let (here, later) =
                    kept.split_at(kept.partition_point(|row| (*row as usize) < done + count));
                *kept = later;
                count = here[here.len() - 1] as usize + 1 - done;
                let positions = here.iter().map(|row| row - done as u32);
                in_page = (here.len() < count).then(|| Vec::from_iter(positions).into());
            }
            pieces.push(page.read(count, in_page, &self.format)?);
            self.page = Some(page);
            done += count;
        }
        self.join(pieces)
    }

    /// The page with the next wanted row, at that row.
    fn take_page(&mut self) -> PageResult<PageValues> {
        let mut page = match self.page.take() {
            Some(page) if self.skipped < page.rows_left => page,
            done => {
                self.skipped -= done.map_or(0, |page| page.rows_left);
                self.read_dictionary()?;
                while let Some(next) = self.pages.peek_next_page()?
                    && let Some(rows) = next.num_levels.filter(|rows| *rows <= self.skipped)
                {
                    self.pages.skip_next_page()?;
                    self.skipped -= rows;
                }
                let page = self.pages.get_next_page()?.filter(Page::is_data_page);
                PageValues::open(page.ok_or(UnreadablePage)?, &self.format)?
            }
        };
        if self.skipped >= page.rows_left {
            return Err(UnreadablePage);
        }
        while self.skipped > 0 {
            let rows = self.skipped.min(8192);
            page.skip(rows, &self.format)?;
            self.skipped -= rows;
        }
        Ok(page)
    }

    /// Reads the next page if it is the dictionary.
    fn read_dictionary(&mut self) -> PageResult<()> {
        if !self
            .pages
            .peek_next_page()?
            .is_some_and(|next| next.is_dict)
        {
            return Ok(());
        }
        let page = self.pages.get_next_page()?.ok_or(UnreadablePage)?;
        let mut page = PageValues::open(page, &self.format)?;
        let PageRows::Values(entries) = page.read(page.rows_left, None, &self.format)? else {
            return Err(UnreadablePage);
        };
        if let Some(texts) = entries.as_string_opt::<i32>() {
            // Every row may have the longest text, but that is too rare to make all batches small.
            let longest = texts.offsets().lengths().max().unwrap_or(0);
            self.entry_size = (texts.value_data().len() / texts.len().max(1)).max(longest / 16);
        }
        self.dictionary = Some(entries);
        Ok(())
    }

    fn join(&self, pieces: Vec<PageRows>) -> PageResult<ArrayRef> {
        let keys = pieces.iter().map(|piece| match piece {
            PageRows::Keys(keys) => Some(keys as &dyn Array),
            PageRows::Values(_) => None,
        });
        if let Some(keys) = keys.collect::<Option<Vec<_>>>() {
            return self.look_up(concat(&keys)?.as_primitive());
        }
        let mut arrays = Vec::new();
        for piece in pieces {
            arrays.push(match piece {
                PageRows::Keys(keys) => widen_array(&self.look_up(&keys)?, &self.format.data_type)?,
                PageRows::Values(values) => values,
            });
        }
        Ok(concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)))?)
    }

    /// The entries for `keys`, or for text a dictionary array.
    fn look_up(&self, keys: &UInt32Array) -> PageResult<ArrayRef> {
        if keys.null_count() == keys.len() {
            return Ok(new_null_array(&self.format.data_type, keys.len()));
        }
        let entries = self.dictionary.as_ref().ok_or(UnreadablePage)?;
        if self.format.data_type == DataType::Utf8 {
            let codes =
                Int32Array::new(keys.values().inner().clone().into(), keys.nulls().cloned());
            return Ok(Arc::new(Int32DictionaryArray::try_new(
                codes,
                entries.clone(),
            )?));
        }
        let len = entries.len() as u32;
        if (keys.values().iter()).fold(false, |any, key| any | (*key >= len)) {
            return Err(UnreadablePage);
        }
        Ok(take(entries, keys, None)?)
    }
}

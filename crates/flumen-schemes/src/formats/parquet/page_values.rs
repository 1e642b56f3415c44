//! Decodes one page of a flat column, some rows at a time.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, AsArray, UInt32Array, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type, UInt32Type};
use bytes::Bytes;
use flumen_kernels::{
    DamagedPage, RunDecoder, SnappyDecoder, TextCell, cut_plain_texts, gather_cells,
};
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;

/// A page that cannot be decoded here. The library then reads it, or says what is wrong with it.
pub(super) struct UnreadablePage;

macro_rules! unreadable_after {
    ($($error:ty),*) => {$(
        impl From<$error> for UnreadablePage {
            fn from(_: $error) -> Self {
                Self
            }
        }
    )*};
}

unreadable_after!(
    DamagedPage,
    arrow::error::ArrowError,
    flumen_base::Error,
    flumen_kernels::TextArrayError,
    parquet::errors::ParquetError
);

pub(super) type PageResult<T> = Result<T, UnreadablePage>;

/// How much more of a page is decompressed when the next text is not yet there.
const TEXT_STEP: usize = 32 << 10;

/// How the pages of a column chunk are stored, and what they are read as.
pub(super) struct PageFormat {
    pub physical: Type,
    pub data_type: DataType,
    pub is_nullable: bool,
    /// Whether pages come still compressed by Snappy.
    pub is_snappy: bool,
}

/// Some rows of one page.
pub(super) enum PageRows {
    Keys(UInt32Array),
    Values(ArrayRef),
}

pub(super) struct PageValues {
    pub rows_left: usize,
    /// The runs that say which rows have a value.
    levels: Option<(Bytes, RunDecoder)>,
    bytes: PageBytes,
    cursor: ValueCursor,
}

enum ValueCursor {
    /// Where the next value starts.
    Plain(usize),
    Keys(RunDecoder),
}

impl PageValues {
    /// Opens a page of data, or a dictionary as if it were one.
    pub fn open(page: Page, format: &PageFormat) -> PageResult<Self> {
        let rows_left = page.num_values() as usize;
        let mut encoding = page.encoding();
        let mut levels = None;
        let mut start = 0;
        let mut bytes;
        match page {
            Page::DictionaryPage { buf, .. } => {
                bytes = PageBytes::new(buf, format.is_snappy)?;
                if encoding == Encoding::PLAIN_DICTIONARY {
                    encoding = Encoding::PLAIN;
                }
            }
            Page::DataPage {
                buf,
                def_level_encoding,
                ..
            } => {
                bytes = PageBytes::new(buf, format.is_snappy)?;
                if format.is_nullable {
                    if def_level_encoding != Encoding::RLE {
                        return Err(UnreadablePage);
                    }
                    let len = bytes.prefix(4)?.first_chunk().ok_or(UnreadablePage)?;
                    let len = u32::from_le_bytes(*len) as usize;
                    levels = Some(Bytes::copy_from_slice(bytes.range(4, len)?));
                    start = 4 + len;
                }
            }
            Page::DataPageV2 {
                mut buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                is_compressed,
                ..
            } => {
                if rep_levels_byte_len > 0 || def_levels_byte_len as usize > buf.len() {
                    return Err(UnreadablePage);
                }
                let stored_levels = buf.split_to(def_levels_byte_len as usize);
                levels = format.is_nullable.then_some(stored_levels);
                bytes = PageBytes::new(buf, format.is_snappy && is_compressed)?;
            }
        }
        let cursor = match encoding {
            Encoding::PLAIN => ValueCursor::Plain(start),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                // A page of nulls may have no width.
                let width = bytes.prefix(usize::MAX)?.get(start).copied().unwrap_or(0);
                ValueCursor::Keys(RunDecoder::new(start + 1, width)?)
            }
            _ => return Err(UnreadablePage),
        };
        let level_runs = RunDecoder::new(0, 1)?;
        Ok(Self {
            rows_left,
            levels: levels.map(|levels| (levels, level_runs)),
            bytes,
            cursor,
        })
    }

    /// Skips the next `rows`.
    pub fn skip(&mut self, rows: usize, format: &PageFormat) -> PageResult<()> {
        let count = rows - self.nulls(rows)?.map_or(0, |nulls| nulls.null_count());
        match (&mut self.cursor, number_size(format.physical)) {
            (ValueCursor::Keys(runs), _) => runs.skip(self.bytes.prefix(0)?, count)?,
            (ValueCursor::Plain(at), Some(size)) => *at += count * size,
            (ValueCursor::Plain(at), None) => drop(self.bytes.texts(at, count)?),
        }
        Ok(())
    }

    /// Reads the next `rows`, and returns those at the ascending positions `kept`, or else all.
    pub fn read(
        &mut self,
        rows: usize,
        kept: Option<UInt32Array>,
        format: &PageFormat,
    ) -> PageResult<PageRows> {
        let nulls = self.nulls(rows)?;
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let picks = match (nulls.map(value_indices), kept) {
            (Some(indices), Some(kept)) => {
                Some(take(&indices, &kept, None)?.as_primitive().clone())
            }
            (indices, kept) => indices.or(kept),
        };
        let pick = |values: ArrayRef| match &picks {
            Some(picks) => take(&values, picks, None),
            None => Ok(values),
        };
        Ok(match (&mut self.cursor, number_size(format.physical)) {
            (ValueCursor::Keys(runs), _) => {
                let mut keys = vec![0; count];
                runs.read(self.bytes.prefix(0)?, &mut keys)?;
                let keys = pick(Arc::new(UInt32Array::from(keys)))?;
                PageRows::Keys(keys.as_primitive::<UInt32Type>().clone())
            }
            (ValueCursor::Plain(at), Some(size)) => {
                let bytes = self.bytes.range(*at, count * size)?;
                *at += bytes.len();
                PageRows::Values(pick(numbers(bytes, count, format)?)?)
            }
            (ValueCursor::Plain(at), None) => {
                let mut cells = self.bytes.texts(at, count)?;
                if let Some(picks) = &picks {
                    let cell = |pick: Option<u32>| pick.map(|index| cells[index as usize]);
                    cells = Vec::from_iter(picks.iter().map(|pick| cell(pick).unwrap_or_default()));
                }
                PageRows::Values(Arc::new(gather_cells(self.bytes.prefix(0)?, &cells)?))
            }
        })
    }

    /// Moves past the next `rows`, and returns which are null, if any is.
    fn nulls(&mut self, rows: usize) -> PageResult<Option<NullBuffer>> {
        self.rows_left -= rows;
        let Some((bytes, runs)) = &mut self.levels else {
            return Ok(None);
        };
        if runs.skip_repeats(bytes, rows, 1) {
            return Ok(None);
        }
        let mut levels = vec![0; rows];
        runs.read(bytes, &mut levels)?;
        let nulls = NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| levels[row] == 1));
        Ok((nulls.null_count() > 0).then_some(nulls))
    }
}

/// For each row that is not null, the index of its value among those that the page stores.
fn value_indices(nulls: NullBuffer) -> UInt32Array {
    let mut indices = vec![0; nulls.len()];
    for (row, index) in nulls.valid_indices().zip(0..) {
        indices[row] = index;
    }
    UInt32Array::new(indices.into(), Some(nulls))
}

/// The bytes of a number, or `None` for text.
fn number_size(physical: Type) -> Option<usize> {
    match physical {
        Type::INT32 | Type::FLOAT => Some(4),
        Type::INT64 | Type::DOUBLE => Some(8),
        _ => None,
    }
}

/// An array of the `count` numbers that `bytes` holds.
fn numbers(bytes: &[u8], count: usize, format: &PageFormat) -> PageResult<ArrayRef> {
    let array = |data_type| {
        let values = vec![Buffer::from_slice_ref(bytes)];
        ArrayData::try_new(data_type, count, None, 0, values, Vec::new()).map(make_array)
    };
    let decimals = match (&format.data_type, format.physical) {
        (DataType::Decimal128(..), Type::INT32) => array(DataType::Int32)?
            .as_primitive::<Int32Type>()
            .unary::<_, Decimal128Type>(i128::from),
        (DataType::Decimal128(..), _) => array(DataType::Int64)?
            .as_primitive::<Int64Type>()
            .unary(i128::from),
        (data_type, _) => return Ok(array(data_type.clone())?),
    };
    Ok(Arc::new(decimals.with_data_type(format.data_type.clone())))
}

/// The body of a page, which is decompressed only as far as it is read.
struct PageBytes {
    stored: Bytes,
    snappy: Option<(SnappyDecoder, Vec<u8>)>,
}

impl PageBytes {
    fn new(stored: Bytes, is_snappy: bool) -> PageResult<Self> {
        let snappy = if is_snappy && !stored.is_empty() {
            Some((SnappyDecoder::new(&stored)?, Vec::new()))
        } else {
            None
        };
        Ok(Self { stored, snappy })
    }

    /// At least the first `len` bytes if there are so many, and any others that are ready.
    fn prefix(&mut self, len: usize) -> PageResult<&[u8]> {
        let Some((decoder, output)) = &mut self.snappy else {
            return Ok(&self.stored);
        };
        decoder.fill(&self.stored, output, len)?;
        Ok(output)
    }

    fn range(&mut self, start: usize, len: usize) -> PageResult<&[u8]> {
        let bytes = self.prefix(start + len)?;
        bytes.get(start..start + len).ok_or(UnreadablePage)
    }

    /// The cells of the `count` texts from `at`, which it moves past them.
    fn texts(&mut self, at: &mut usize, count: usize) -> PageResult<Vec<TextCell>> {
        // A damaged count must not decide how much is allocated.
        const STEP: usize = 1024;
        let mut cells = Vec::with_capacity(count.min(8 * STEP));
        let mut wanted = 0;
        while cells.len() < count {
            let bytes = self.prefix(wanted)?;
            let goal = count.min(cells.len() + STEP);
            *at = cut_plain_texts(bytes, *at, goal, &mut cells)?;
            if cells.len() < goal {
                if bytes.len() < wanted {
                    return Err(UnreadablePage);
                }
                wanted = bytes.len() + TEXT_STEP;
            }
        }
        Ok(cells)
    }
}

//! Encodes the commonest columns, which are not nested, into pages. It is the fast twin of the library's writer.
//!
//! It has a whole column of a row group at hand, so it picks a dictionary or none once, and takes the bounds from the
//! dictionary. It writes only the first version's encodings, which every reader knows.

use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanBufferBuilder, StringArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use bytes::Bytes;
use flumen_kernels::{Interned, bit_pack, bounds, intern_numbers, intern_texts};
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

const PAGE_ROWS: usize = 32 << 10;
const PAGE_BYTES: usize = 1 << 20;
/// Longer text is not kept in the footer as a bound.
const BOUND_BYTES: usize = 64;

/// The pages of a column of a row group, and their description.
type Chunk = (Bytes, ColumnChunkMetaData);

/// The column whose values are `arrays`. None if it is of a rarer type.
pub(super) fn encode(arrays: &[&ArrayRef], column: &ColumnDescPtr) -> Option<Result<Chunk>> {
    Some(
        match (arrays.first()?.data_type(), column.physical_type()) {
            (DataType::Int64, _) => numbers::<Int64Type, _>(arrays, column, |value| value),
            (DataType::Float64, _) => numbers::<Float64Type, _>(arrays, column, |value| value),
            (DataType::Date32, _) => numbers::<Date32Type, _>(arrays, column, |value| value),
            (DataType::Decimal128(..), Type::INT64) => {
                numbers::<Decimal128Type, _>(arrays, column, |units| units as i64)
            }
            (DataType::Timestamp(TimeUnit::Microsecond, _), _) => {
                numbers::<TimestampMicrosecondType, _>(arrays, column, |value| value)
            }
            (DataType::Utf8, _) => texts(arrays, column),
            _ => return None,
        },
    )
}

fn numbers<T: ArrowPrimitiveType, V: Number>(
    arrays: &[&ArrayRef],
    column: &ColumnDescPtr,
    store: impl Fn(T::Native) -> V,
) -> Result<Chunk> {
    let mut values = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
    for array in arrays.iter().map(|array| array.as_primitive::<T>()) {
        match array.null_count() {
            0 => values.extend(array.values().iter().map(|value| store(*value))),
            _ => values.extend(array.iter().flatten().map(&store)),
        }
    }
    match intern_numbers(&values, V::bits) {
        Some(Interned { entries, keys }) => chunk(&entries, Some(&keys), arrays, column),
        None => chunk(&values, None, arrays, column),
    }
}

fn texts(arrays: &[&ArrayRef], column: &ColumnDescPtr) -> Result<Chunk> {
    let present = |array: &&ArrayRef| Ok(filter(array, &is_not_null(array)?)?.as_string().clone());
    let present = arrays
        .iter()
        .map(present)
        .collect::<Result<Vec<StringArray>>>()?;
    let (values, keys) = match intern_texts(&present) {
        Some(Interned { entries, keys })
            if !entries.is_empty() && entries.value_data().len() <= PAGE_BYTES =>
        {
            (vec![entries], Some(keys))
        }
        _ => (present, None),
    };
    let mut texts = Vec::with_capacity(values.iter().map(Array::len).sum());
    values
        .iter()
        .for_each(|array| texts.extend((0..array.len()).map(|row| array.value(row).as_bytes())));
    chunk(&texts, keys.as_deref(), arrays, column)
}

/// A value as Parquet stores it.
trait Stored: Copy {
    fn size(self) -> usize;

    /// Appends the plain encoding.
    fn push_all(values: &[Self], out: &mut Vec<u8>);

    fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics;
}

trait Number: Stored {
    fn bits(self) -> u64;
}

macro_rules! stored_number {
    ($number:ty, $bits:expr, $bounds:expr) => {
        impl Number for $number {
            fn bits(self) -> u64 {
                $bits(self) as u64
            }
        }

        impl Stored for $number {
            fn size(self) -> usize {
                size_of::<Self>()
            }

            fn push_all(values: &[Self], out: &mut Vec<u8>) {
                out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            }

            fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics {
                let (min, max) = $bounds(values.iter().copied()).unzip();
                Statistics::new(min, max, None, nulls, false)
            }
        }
    };
}

stored_number!(i32, i64::from, bounds);
stored_number!(i64, i64::from, bounds);
stored_number!(f64, f64::to_bits, float_bounds);

/// Readers disagree on where NaN belongs, so with one there are no bounds. A bound of zero covers both zeros.
fn float_bounds(mut values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let widen = |(min, max): (f64, f64), value: f64| {
        (!value.is_nan()).then(|| (min.min(value), max.max(value)))
    };
    let first = values.next().filter(|first| !first.is_nan())?;
    let (min, max) = values.try_fold((first, first), widen)?;
    Some((
        if min == 0.0 { -0.0 } else { min },
        if max == 0.0 { 0.0 } else { max },
    ))
}

impl Stored for &[u8] {
    fn size(self) -> usize {
        4 + self.len()
    }

    fn push_all(values: &[Self], out: &mut Vec<u8>) {
        for text in values {
            out.extend_from_slice(&(text.len() as u32).to_le_bytes());
            out.extend_from_slice(text);
        }
    }

    fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics {
        // The first eight bytes settle most comparisons.
        let head = |text: &[u8]| std::array::from_fn(|byte| text.get(byte).copied().unwrap_or(0));
        let mut keyed = values.iter().map(|text| {
            (
                u64::from_be_bytes(text.first_chunk().map_or_else(|| head(text), |head| *head)),
                *text,
            )
        });
        let found = keyed.next().map(|first| {
            keyed.fold((first, first), |(min, max), text| {
                if min.0 < text.0 && text.0 < max.0 {
                    (min, max)
                } else {
                    (min.min(text), max.max(text))
                }
            })
        });
        let short = found.filter(|((_, min), (_, max))| min.len().max(max.len()) <= BOUND_BYTES);
        let (min, max) = short
            .map(|((_, min), (_, max))| (ByteArray::from(min), ByteArray::from(max)))
            .unzip();
        Statistics::new(min, max, None, nulls, false)
    }
}

/// `values` are those that are not null or, with a key for each of those, a dictionary.
fn chunk<V: Stored>(
    values: &[V],
    keys: Option<&[u16]>,
    arrays: &[&ArrayRef],
    column: &ColumnDescPtr,
) -> Result<Chunk> {
    let mut present = BooleanBufferBuilder::new(0);
    for array in arrays {
        match array.nulls() {
            Some(nulls) => present.append_buffer(nulls.inner()),
            None => present.append_n(array.len(), true),
        }
    }
    let (present, size) = (
        present.finish(),
        values.iter().map(|value| value.size()).sum::<usize>(),
    );
    let mut pages = Pages {
        out: TrackedWrite::new(Vec::new()),
        body: Vec::new(),
        snappy: snap::raw::Encoder::new(),
        size: 0,
    };

    if keys.is_some() {
        V::push_all(values, &mut pages.body);
        let num_values = values.len() as u32;
        pages.write(|buf| Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
    }
    let data_start = pages.out.bytes_written();
    let (encoding, page_rows) = match keys {
        Some(_) => (Encoding::RLE_DICTIONARY, PAGE_ROWS),
        None => (
            Encoding::PLAIN,
            (PAGE_BYTES * present.len() / size.max(1)).clamp(1, PAGE_ROWS),
        ),
    };
    let mut held: Range<usize> = 0..0;
    for start in (0..present.len()).step_by(page_rows) {
        let present = present.slice(start, page_rows.min(present.len() - start));
        held = held.end..held.end + present.count_set_bits();
        push_levels(&present, held.len(), &mut pages.body);
        match keys {
            Some(keys) => push_keys(&keys[held.clone()], values.len(), &mut pages.body),
            None => V::push_all(&values[held.clone()], &mut pages.body),
        }
        let (num_values, def_level_encoding, rep_level_encoding) =
            (present.len() as u32, Encoding::RLE, Encoding::RLE);
        pages.write(|buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        })?;
    }

    let description = ColumnChunkMetaData::builder(column.clone())
        .set_compression(Compression::SNAPPY)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_num_values(present.len() as i64)
        .set_total_compressed_size(pages.out.bytes_written() as i64)
        .set_total_uncompressed_size(pages.size as i64)
        .set_dictionary_page_offset(keys.map(|_| 0))
        .set_data_page_offset(data_start as i64)
        .set_statistics(V::statistics(
            values,
            Some((present.len() - held.end) as u64),
        ));
    Ok((pages.out.into_inner()?.into(), description.build()?))
}

struct Pages {
    out: TrackedWrite<Vec<u8>>,
    /// The next page, before compression.
    body: Vec<u8>,
    snappy: snap::raw::Encoder,
    /// Of all the pages with their headers, before compression.
    size: usize,
}

impl Pages {
    fn write(&mut self, page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let packed = self
            .snappy
            .compress_vec(&self.body)
            .map_err(|error| ParquetError::General(error.to_string()))?;
        let page = CompressedPage::new(page(packed.into()), self.body.len());
        self.size += SerializedPageWriter::new(&mut self.out)
            .write_page(page)?
            .uncompressed_size;
        self.body.clear();
        Ok(())
    }
}

/// Appends which rows have a value: one repeated run if all have, and else Arrow's own bits as one packed run.
fn push_levels(present: &BooleanBuffer, values: usize, out: &mut Vec<u8>) {
    let mut run = Vec::new();
    if values == present.len() {
        push_varint(values << 1, &mut run);
        run.push(1);
    } else {
        push_varint(present.len().div_ceil(8) << 1 | 1, &mut run);
        run.extend(
            present
                .bit_chunks()
                .iter_padded()
                .flat_map(u64::to_le_bytes)
                .take(present.len().div_ceil(8)),
        );
    }
    out.extend_from_slice(&(run.len() as u32).to_le_bytes());
    out.extend_from_slice(&run);
}

/// Appends keys as one packed run. Snappy finds the repeats.
fn push_keys(keys: &[u16], entries: usize, out: &mut Vec<u8>) {
    let width = entries.next_power_of_two().ilog2().max(1);
    out.push(width as u8);
    if !keys.is_empty() {
        push_varint(keys.len().div_ceil(8) << 1 | 1, out);
        bit_pack(keys, width as usize, out);
    }
}

fn push_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

//! Encodes the commonest columns, which are not nested, into pages. It is the fast twin of the library's writer.
//!
//! It has a whole column of a row group at hand, so it picks a dictionary or none once, and takes the bounds from the
//! dictionary. It writes only the first version's encodings, which every reader knows.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::kernels::dictionary::{Entry, intern, pack};

const PAGE_ROWS: usize = 32 << 10;
const PAGE_BYTES: usize = 1 << 20;
/// Longer text is not kept in the footer as a bound.
const BOUND_BYTES: usize = 64;

/// The pages of the column whose values are `arrays`, and their description. None if it is of a rarer type.
pub(super) fn encode(arrays: &[&ArrayRef], column: &ColumnDescPtr) -> Option<Result<(Bytes, ColumnChunkMetaData)>> {
    Some(match (arrays.first()?.data_type(), column.physical_type()) {
        (DataType::Int64, _) => chunk(&values::<Int64Type, _>(arrays, |value| value), arrays, column),
        (DataType::Float64, _) => chunk(&values::<Float64Type, _>(arrays, |value| value), arrays, column),
        (DataType::Date32, _) => chunk(&values::<Date32Type, _>(arrays, |value| value), arrays, column),
        (DataType::Decimal128(..), Type::INT64) => {
            chunk(&values::<Decimal128Type, _>(arrays, |units| units as i64), arrays, column)
        }
        (DataType::Timestamp(TimeUnit::Microsecond, _), _) => {
            chunk(&values::<TimestampMicrosecondType, _>(arrays, |value| value), arrays, column)
        }
        (DataType::Utf8, _) => {
            let mut texts = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
            arrays.iter().for_each(|array| texts.extend(array.as_string::<i32>().iter().flatten().map(str::as_bytes)));
            chunk(&texts, arrays, column)
        }
        _ => return None,
    })
}

/// The values that are not null.
fn values<T: ArrowPrimitiveType, V>(arrays: &[&ArrayRef], store: impl Fn(T::Native) -> V) -> Vec<V> {
    let mut values = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
    for array in arrays.iter().map(|array| array.as_primitive::<T>()) {
        match array.null_count() {
            0 => values.extend(array.values().iter().map(|value| store(*value))),
            _ => values.extend(array.iter().flatten().map(&store)),
        }
    }
    values
}

/// A value as Parquet stores it.
trait Stored: Entry {
    fn size(self) -> usize;

    /// Appends the plain encoding.
    fn push_all(values: &[Self], out: &mut Vec<u8>);

    fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics;
}

macro_rules! stored_number {
    ($number:ty, $bounds:expr) => {
        impl Stored for $number {
            fn size(self) -> usize {
                size_of::<Self>()
            }

            fn push_all(values: &[Self], out: &mut Vec<u8>) {
                out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            }

            fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics {
                let (min, max) = $bounds(values).unzip();
                Statistics::new(min, max, None, nulls, false)
            }
        }
    };
}

stored_number!(i32, bounds);
stored_number!(i64, bounds);
stored_number!(f64, float_bounds);

fn bounds<V: Copy + Ord>(values: &[V]) -> Option<(V, V)> {
    Some(values.iter().fold((*values.first()?, values[0]), |(min, max), value| (min.min(*value), max.max(*value))))
}

/// Readers disagree on where NaN belongs, so with one there are no bounds. A bound of zero covers both zeros.
fn float_bounds(values: &[f64]) -> Option<(f64, f64)> {
    let widen = |(min, max): (f64, f64), value: &f64| (!value.is_nan()).then(|| (min.min(*value), max.max(*value)));
    let (min, max) = values.iter().try_fold((*values.first()?, values[0]), widen)?;
    Some((if min == 0.0 { -0.0 } else { min }, if max == 0.0 { 0.0 } else { max }))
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
        // The first byte settles most comparisons.
        let mut keyed = values.iter().map(|text| (text.first().copied(), *text));
        let found =
            keyed.next().map(|first| keyed.fold((first, first), |(min, max), text| (min.min(text), max.max(text))));
        let short = found.filter(|((_, min), (_, max))| min.len().max(max.len()) <= BOUND_BYTES);
        let (min, max) = short.map(|((_, min), (_, max))| (ByteArray::from(min), ByteArray::from(max))).unzip();
        Statistics::new(min, max, None, nulls, false)
    }
}

fn chunk<V: Stored>(
    values: &[V],
    arrays: &[&ArrayRef],
    column: &ColumnDescPtr,
) -> Result<(Bytes, ColumnChunkMetaData)> {
    let mut present = BooleanBufferBuilder::new(0);
    for array in arrays {
        match array.nulls() {
            Some(nulls) => present.append_buffer(nulls.inner()),
            None => present.append_n(array.len(), true),
        }
    }
    let (present, size) = (present.finish(), |values: &[V]| values.iter().map(|value| value.size()).sum::<usize>());
    let dictionary = intern(values).filter(|(entries, _)| !entries.is_empty() && size(entries) <= PAGE_BYTES);
    let mut pages =
        Pages { out: TrackedWrite::new(Vec::new()), body: Vec::new(), snappy: snap::raw::Encoder::new(), size: 0 };

    if let Some((entries, _)) = &dictionary {
        V::push_all(entries, &mut pages.body);
        let num_values = entries.len() as u32;
        pages.write(|buf| Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false })?;
    }
    let data_start = pages.out.bytes_written();
    let (encoding, page_rows) = match dictionary {
        Some(_) => (Encoding::RLE_DICTIONARY, PAGE_ROWS),
        None => (Encoding::PLAIN, (PAGE_BYTES * present.len() / size(values).max(1)).clamp(1, PAGE_ROWS)),
    };
    let mut held: Range<usize> = 0..0;
    for start in (0..present.len()).step_by(page_rows) {
        let present = present.slice(start, page_rows.min(present.len() - start));
        held = held.end..held.end + present.count_set_bits();
        push_levels(&present, held.len(), &mut pages.body);
        match &dictionary {
            Some((entries, keys)) => push_keys(&keys[held.clone()], entries.len(), &mut pages.body),
            None => V::push_all(&values[held.clone()], &mut pages.body),
        }
        let (num_values, def_level_encoding, rep_level_encoding) = (present.len() as u32, Encoding::RLE, Encoding::RLE);
        pages.write(|buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        })?;
    }

    let distinct = dictionary.as_ref().map_or(values, |(entries, _)| entries);
    let description = ColumnChunkMetaData::builder(column.clone())
        .set_compression(Compression::SNAPPY)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_num_values(present.len() as i64)
        .set_total_compressed_size(pages.out.bytes_written() as i64)
        .set_total_uncompressed_size(pages.size as i64)
        .set_dictionary_page_offset(dictionary.is_some().then_some(0))
        .set_data_page_offset(data_start as i64)
        .set_statistics(V::statistics(distinct, Some((present.len() - values.len()) as u64)));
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
        let packed = self.snappy.compress_vec(&self.body).map_err(|error| ParquetError::General(error.to_string()))?;
        let page = CompressedPage::new(page(packed.into()), self.body.len());
        self.size += SerializedPageWriter::new(&mut self.out).write_page(page)?.uncompressed_size;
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
        run.extend(present.bit_chunks().iter_padded().flat_map(u64::to_le_bytes).take(present.len().div_ceil(8)));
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
        pack(keys, width as usize, out);
    }
}

fn push_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

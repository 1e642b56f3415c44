//! Encodes flat columns of the most common types into pages. This is a fast path for the Parquet
//! library's writer.
//!
//! A whole column chunk is in memory here, so the choice of a dictionary is made once, and the
//! bounds are computed from the dictionary. Only the encodings of Parquet's first version are
//! written, which every reader knows.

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
use flumen_kernels::{Interned, bit_pack, intern_numbers, intern_texts, push_varint};
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::page_sink::{EqualValues, PageSink};
use super::physical::{PhysicalNumber, PlainValues};

const PAGE_ROWS: usize = 32 << 10;
const PAGE_BYTES: usize = 1 << 20;

/// The pages of a column chunk, and its metadata.
type EncodedChunk = (Bytes, ColumnChunkMetaData);

/// Encodes the column chunk whose values are `arrays`. Returns `None` for a type that is left to
/// the library.
pub(super) fn encode(arrays: &[&ArrayRef], column: &ColumnDescPtr) -> Option<Result<EncodedChunk>> {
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

fn numbers<T: ArrowPrimitiveType, V: PhysicalNumber>(
    arrays: &[&ArrayRef],
    column: &ColumnDescPtr,
    store: impl Fn(T::Native) -> V,
) -> Result<EncodedChunk> {
    let mut values = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
    for array in arrays.iter().map(|array| array.as_primitive::<T>()) {
        match array.null_count() {
            0 => values.extend(array.values().iter().map(|value| store(*value))),
            _ => values.extend(array.iter().flatten().map(&store)),
        }
    }
    match intern_numbers(&values, V::bits) {
        Some(Interned { entries, keys }) => chunk(&entries[..], Some(&keys), arrays, column),
        None => chunk(&values[..], None, arrays, column),
    }
}

fn texts(arrays: &[&ArrayRef], column: &ColumnDescPtr) -> Result<EncodedChunk> {
    let present = |array: &&ArrayRef| match array.null_count() {
        0 => Ok(array.as_string().clone()),
        _ => Ok(filter(array, &is_not_null(array)?)?.as_string().clone()),
    };
    let present = arrays
        .iter()
        .map(present)
        .collect::<Result<Vec<StringArray>>>()?;
    match intern_texts(&present) {
        Some(Interned { entries, keys })
            if !entries.is_empty() && entries.value_data().len() <= PAGE_BYTES =>
        {
            chunk(&[entries][..], Some(&keys), arrays, column)
        }
        _ => chunk(&present[..], None, arrays, column),
    }
}

/// Writes the pages of a column chunk. Without `keys`, `values` are the values that are not null.
/// With `keys`, they are the dictionary, and there is a key for each value that is not null.
fn chunk(
    values: &(impl PlainValues + ?Sized),
    keys: Option<&[u16]>,
    arrays: &[&ArrayRef],
    column: &ColumnDescPtr,
) -> Result<EncodedChunk> {
    let mut present = BooleanBufferBuilder::new(0);
    for array in arrays {
        match array.nulls() {
            Some(nulls) => present.append_buffer(nulls.inner()),
            None => present.append_n(array.len(), true),
        }
    }
    let present = present.finish();
    let size = values.size();
    let mut pages = PageSink::new(keys.map_or(size, size_of_val));

    if keys.is_some() {
        values.push(0..values.count(), &mut pages.body);
        let num_values = values.count() as u32;
        pages.write(None, |buf| Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
    }
    let data_start = pages.bytes_written();
    let (encoding, page_rows) = match keys {
        Some(_) => (Encoding::RLE_DICTIONARY, PAGE_ROWS),
        None => (
            Encoding::PLAIN,
            (PAGE_BYTES * present.len() / size.max(1)).clamp(1, PAGE_ROWS),
        ),
    };
    let mut page_values: Range<usize> = 0..0;
    for start in (0..present.len()).step_by(page_rows) {
        let present = present.slice(start, page_rows.min(present.len() - start));
        page_values = page_values.end..page_values.end + present.count_set_bits();
        push_levels(&present, page_values.len(), &mut pages.body);
        let start = pages.body.len();
        let mut stride = None;
        match keys {
            Some(keys) => push_keys(&keys[page_values.clone()], values.count(), &mut pages.body),
            None => stride = values.push(page_values.clone(), &mut pages.body),
        }
        let equal_values = stride.map(|stride| EqualValues { start, stride });
        let num_values = present.len() as u32;
        let def_level_encoding = Encoding::RLE;
        let rep_level_encoding = Encoding::RLE;
        pages.write(equal_values, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        })?;
    }

    let metadata = ColumnChunkMetaData::builder(column.clone())
        .set_compression(Compression::SNAPPY)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_num_values(present.len() as i64)
        .set_total_compressed_size(pages.bytes_written() as i64)
        .set_total_uncompressed_size(pages.size as i64)
        .set_dictionary_page_offset(keys.map(|_| 0))
        .set_data_page_offset(data_start as i64)
        .set_statistics(values.statistics(Some((present.len() - page_values.end) as u64)));
    Ok((pages.finish()?, metadata.build()?))
}

/// Appends the definition levels, which say which rows have a value. They are one RLE run if all
/// rows do, and otherwise Arrow's own bits as one bit-packed run.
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

/// Appends dictionary keys as one bit-packed run. Finding repeats is left to Snappy.
fn push_keys(keys: &[u16], entries: usize, out: &mut Vec<u8>) {
    let width = entries.next_power_of_two().ilog2().max(1);
    out.push(width as u8);
    if !keys.is_empty() {
        push_varint(keys.len().div_ceil(8) << 1 | 1, out);
        bit_pack(keys, width as usize, out);
    }
}

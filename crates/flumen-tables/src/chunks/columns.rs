//! The file of a chunk's rows.
//!
//! It is a series of sections, each after its length. A column starts with a [`ColumnHeader`] as
//! JSON, whose encoding says which sections follow. A run usually wants a few rows of many chunks,
//! so the common types are encoded such that those can be decoded alone.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::ipc::CompressionType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use flumen_base::{Error, Result};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::bit_packing::{PackedValues, pack};

/// Text gets a dictionary only if it has at most this many different values.
const MAX_DICTIONARY_VALUES: usize = 1024;

#[derive(Serialize, Deserialize)]
struct ColumnHeader {
    data_type: DataType,
    encoding: Encoding,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Encoding {
    /// The validity bits, and the values' bit patterns, packed.
    Packed,
    /// The different values as Arrow, and the packed index of each row's.
    Dictionary,
    /// A compressed Arrow stream.
    Arrow,
}

/// The file for these columns, which have `rows` rows.
pub(super) fn encode(columns: &[ArrayRef], rows: usize) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    add_section(&mut file, &rows.to_le_bytes());
    for column in columns {
        let (encoding, sections) = if let Some(values) = packed_values(column) {
            (Encoding::Packed, vec![validity(column), values])
        } else if let Some((values, indices)) = dictionary(column) {
            (Encoding::Dictionary, vec![to_arrow(&values)?, indices])
        } else {
            (Encoding::Arrow, vec![to_arrow(column)?])
        };
        let header = ColumnHeader {
            data_type: column.data_type().clone(),
            encoding,
        };
        let header = serde_json::to_vec(&header).map_err(Error::internal)?;
        add_section(&mut file, &header);
        for section in sections {
            add_section(&mut file, &section);
        }
    }
    Ok(file)
}

/// The columns in a file that has been checked against its hash, with only the `wanted` rows.
pub(super) fn decode(mut file: &[u8], rows: usize, wanted: &[u32]) -> Result<Vec<ArrayRef>> {
    next_section(&mut file);
    let mut columns = Vec::new();
    while !file.is_empty() {
        let header: ColumnHeader =
            serde_json::from_slice(next_section(&mut file)).map_err(Error::internal)?;
        let first = next_section(&mut file);
        columns.push(match header.encoding {
            Encoding::Packed => {
                let values = PackedValues::new(next_section(&mut file));
                unpack(header.data_type, first, &values, wanted)?
            }
            Encoding::Dictionary => {
                let indices = PackedValues::new(next_section(&mut file));
                let indices = wanted.iter().map(|&row| indices.get(row as usize) as u32);
                let indices = UInt32Array::from_iter_values(indices);
                take(&from_arrow(first)?, &indices, None)?
            }
            Encoding::Arrow if wanted.len() == rows => from_arrow(first)?,
            Encoding::Arrow => take(
                &from_arrow(first)?,
                &UInt32Array::from(wanted.to_vec()),
                None,
            )?,
        });
    }
    Ok(columns)
}

fn add_section(file: &mut Vec<u8>, section: &[u8]) {
    file.extend((section.len() as u64).to_le_bytes());
    file.extend_from_slice(section);
}

fn next_section<'a>(file: &mut &'a [u8]) -> &'a [u8] {
    let Some((length, rest)) = file.split_first_chunk() else {
        return &[];
    };
    let (section, rest) = rest.split_at(u64::from_le_bytes(*length) as usize);
    *file = rest;
    section
}

/// Any type of 4, 8 or 16 bytes is packed as the signed integers that have its bit patterns.
fn packed_values(column: &ArrayRef) -> Option<Vec<u8>> {
    // An interval has 16 bytes, but not the alignment of an integer that wide.
    if matches!(column.data_type(), DataType::Interval(_)) {
        return None;
    }
    let data = column.to_data();
    let rows = data.len();
    let mut packed = Vec::new();
    let is_packed = match data.data_type().primitive_width()? {
        4 => pack(&data.buffer::<i32>(0)[..rows], &mut packed),
        8 => pack(&data.buffer::<i64>(0)[..rows], &mut packed),
        16 => pack(&data.buffer::<i128>(0)[..rows], &mut packed),
        _ => false,
    };
    is_packed.then_some(packed)
}

/// Empty if there are no nulls.
fn validity(column: &ArrayRef) -> Vec<u8> {
    match column.nulls() {
        Some(nulls) if nulls.null_count() > 0 => nulls.inner().sliced().to_vec(),
        _ => Vec::new(),
    }
}

fn unpack(
    data_type: DataType,
    validity: &[u8],
    values: &PackedValues<'_>,
    wanted: &[u32],
) -> Result<ArrayRef> {
    fn gather<T: ArrowNativeType>(wanted: &[u32], value: impl Fn(usize) -> T) -> Buffer {
        Buffer::from_vec(wanted.iter().map(|&row| value(row as usize)).collect())
    }
    let buffer = match data_type.primitive_width() {
        Some(4) => gather(wanted, |row| values.get(row) as i32),
        Some(8) => gather(wanted, |row| values.get(row) as i64),
        _ => gather(wanted, |row| values.get(row)),
    };
    let mut nulls = None;
    if !validity.is_empty() {
        let is_valid = |at: usize| arrow::util::bit_util::get_bit(validity, wanted[at] as usize);
        let bits = BooleanBuffer::collect_bool(wanted.len(), is_valid);
        nulls = Some(NullBuffer::new(bits));
    }
    let data = ArrayData::builder(data_type)
        .len(wanted.len())
        .add_buffer(buffer)
        .nulls(nulls);
    Ok(make_array(data.build()?))
}

/// The different values of a text column that has few, and the packed index of each row's.
fn dictionary(column: &ArrayRef) -> Option<(ArrayRef, Vec<u8>)> {
    let texts = column.as_string_opt::<i32>()?;
    let mut values = Vec::new();
    let mut known: HashMap<Option<&str>, u16> = HashMap::new();
    let mut indices = Vec::with_capacity(texts.len());
    for text in texts {
        indices.push(*known.entry(text).or_insert_with(|| {
            values.push(text);
            values.len() as u16 - 1
        }));
        if values.len() > MAX_DICTIONARY_VALUES {
            return None;
        }
    }
    let mut packed = Vec::new();
    pack(&indices, &mut packed);
    Some((Arc::new(StringArray::from(values)), packed))
}

fn to_arrow(column: &ArrayRef) -> Result<Vec<u8>> {
    let rows = RecordBatch::try_from_iter([("", Arc::clone(column))])?;
    let options =
        IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME))?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), rows.schema_ref(), options)?;
    writer.write(&rows)?;
    Ok(writer.into_inner()?)
}

fn from_arrow(stream: &[u8]) -> Result<ArrayRef> {
    let rows = StreamReader::try_new(stream, None)?.next();
    let rows = rows.ok_or_else(|| Error::internal("a saved column has no rows"))??;
    Ok(Arc::clone(rows.column(0)))
}

//! The file of a chunk's rows.
//!
//! It is a series of [sections](crate::sections). Each column is one, and is itself such a
//! series: a [`ColumnHeader`] as JSON, the validity bits, and what its encoding has. A run usually
//! wants a few rows of many chunks, so the common types are encoded such that those can be decoded
//! alone.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::ipc::CompressionType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow::util::bit_util::get_bit;
use flumen_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::bit_packing::{PackedValues, pack};
use super::selection::RowSelection;
use super::texts::{PlainTexts, dictionary};
use crate::sections::{LENGTH_BYTES, add_section, sections};

/// Text is compressed only if that halves so many of its first rows.
const SAMPLE_ROWS: usize = 512;

#[derive(Serialize, Deserialize)]
struct ColumnHeader {
    data_type: DataType,
    encoding: Encoding,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Encoding {
    /// The values' bit patterns, packed.
    Packed,
    /// The two sections of [`PlainTexts`].
    Plain,
    /// The different values as `Plain` has them, and the packed index of each row's.
    Dictionary,
    /// A compressed Arrow stream.
    Arrow,
}

/// The file for these columns, which have `rows` rows.
pub(super) fn encode(columns: &[ArrayRef], rows: usize) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    // Chunks with no columns must still differ by their number of rows.
    add_section(&mut file, &rows.to_le_bytes());
    for column in columns {
        let mut add =
            |encoding, sections: &[&[u8]]| add_column(&mut file, column, encoding, sections);
        let texts = column.as_string_opt::<i32>();
        if let Some(values) = packed_values(column) {
            add(Encoding::Packed, &[&values])?;
        } else if let Some((values, indices)) = texts.and_then(dictionary) {
            let (offsets, bytes) = PlainTexts::encode(&values);
            let mut packed = Vec::new();
            pack(&indices, &mut packed);
            add(Encoding::Dictionary, &[&offsets, bytes, &packed])?;
        } else if let Some(texts) = texts
            && !compresses_well(texts)?
        {
            let (offsets, bytes) = PlainTexts::encode(texts);
            add(Encoding::Plain, &[&offsets, bytes])?;
        } else {
            add(Encoding::Arrow, &[&to_arrow(Arc::clone(column))?])?;
        }
    }
    Ok(file)
}

fn add_column(
    file: &mut Vec<u8>,
    column: &ArrayRef,
    encoding: Encoding,
    sections: &[&[u8]],
) -> Result<()> {
    let header = ColumnHeader {
        data_type: column.data_type().clone(),
        encoding,
    };
    let header = serde_json::to_vec(&header).map_err(Error::internal)?;
    let validity = match column.nulls() {
        Some(nulls) if nulls.null_count() > 0 => validity_bytes(nulls),
        _ => Vec::new(),
    };
    let sections = [&[&header[..], &validity[..]][..], sections].concat();
    let length: usize = sections.iter().map(|it| LENGTH_BYTES + it.len()).sum();
    file.reserve(LENGTH_BYTES + length);
    file.extend((length as u64).to_le_bytes());
    for section in sections {
        add_section(file, section);
    }
    Ok(())
}

fn validity_bytes(nulls: &NullBuffer) -> Vec<u8> {
    nulls.inner().sliced()[..nulls.len().div_ceil(8)].to_vec()
}

/// Some `rows` of a file that has been checked against its hash. With no `wanted` columns given,
/// those are all of them.
pub(super) fn decode(
    file: &[u8],
    rows: &RowSelection,
    wanted: Option<&[usize]>,
) -> Result<Vec<ArrayRef>> {
    let mut columns = Vec::from_iter(sections(file).skip(1));
    if let Some(wanted) = wanted {
        columns = wanted.iter().map(|&index| columns[index]).collect();
    }
    let decoded = columns.into_iter().map(|it| decode_column(it, rows));
    decoded.collect()
}

fn decode_column(column: &[u8], rows: &RowSelection) -> Result<ArrayRef> {
    let mut sections = sections(column);
    let mut next = || sections.next().unwrap_or_default();
    let header: ColumnHeader = serde_json::from_slice(next()).map_err(Error::internal)?;
    let validity = next();
    let nulls = || {
        let is_valid = || BooleanBuffer::from(rows.map(|row| get_bit(validity, row)));
        (!validity.is_empty()).then(|| NullBuffer::new(is_valid()))
    };
    Ok(match header.encoding {
        Encoding::Packed => unpack(header.data_type, PackedValues::new(next()), rows, nulls())?,
        Encoding::Plain => Arc::new(PlainTexts::new(next(), next()).decode(rows, nulls())?),
        Encoding::Dictionary => {
            let values = PlainTexts::new(next(), next());
            let indices = PackedValues::new(next());
            Arc::new(values.look_up(&rows.map(|row| indices.get(row) as u16), nulls())?)
        }
        Encoding::Arrow => match rows {
            RowSelection::All(_) => from_arrow(next())?,
            RowSelection::Only(rows) => {
                take(&from_arrow(next())?, &UInt32Array::from(rows.clone()), None)?
            }
        },
    })
}

/// Any type of a fixed width is packed as the signed integers that have its bit patterns.
fn packed_values(column: &ArrayRef) -> Option<Vec<u8>> {
    // An interval has 16 bytes, but not the alignment of an integer that wide.
    if matches!(column.data_type(), DataType::Interval(_)) {
        return None;
    }
    let data = column.to_data();
    let rows = data.len();
    let mut packed = Vec::new();
    let is_packed = match data.data_type().primitive_width()? {
        1 => pack(&data.buffer::<i8>(0)[..rows], &mut packed),
        4 => pack(&data.buffer::<i32>(0)[..rows], &mut packed),
        8 => pack(&data.buffer::<i64>(0)[..rows], &mut packed),
        16 => pack(&data.buffer::<i128>(0)[..rows], &mut packed),
        _ => false,
    };
    is_packed.then_some(packed)
}

fn unpack(
    data_type: DataType,
    values: PackedValues<'_>,
    rows: &RowSelection,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let buffer = match data_type.primitive_width() {
        Some(1) => Buffer::from_vec(rows.map(move |row| values.get(row) as i8)),
        Some(4) => Buffer::from_vec(rows.map(move |row| values.get(row) as i32)),
        Some(8) => Buffer::from_vec(rows.map(move |row| values.get(row) as i64)),
        _ => Buffer::from_vec(rows.map(move |row| values.get(row))),
    };
    let data = ArrayData::builder(data_type)
        .len(rows.len())
        .add_buffer(buffer)
        .nulls(nulls);
    Ok(make_array(data.build()?))
}

/// Compressed text must be decoded whole for the sake of any one row, so it has to be much smaller.
fn compresses_well(texts: &StringArray) -> Result<bool> {
    let sample = texts.slice(0, texts.len().min(SAMPLE_ROWS));
    let (offsets, bytes) = PlainTexts::encode(&sample);
    let plain = offsets.len() + bytes.len();
    Ok(2 * to_arrow(Arc::new(sample))?.len() < plain)
}

fn to_arrow(column: ArrayRef) -> Result<Vec<u8>> {
    let rows = RecordBatch::try_from_iter([("", column)])?;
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

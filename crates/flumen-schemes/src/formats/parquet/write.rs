//! Writes Parquet, and joins files by copying their row groups.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use flumen_base::{Error, Result};
use flumen_kernels::size_of_columns;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;

use super::chunks::ParquetInput;
use super::pages;
use crate::format::Codec;
use crate::formats::storable::{store, stored_schema};
use crate::input::Input;
use crate::scheme::Encoder;
use crate::write::buffer::drain;

const GROUP_ROWS: usize = 128 << 10;
/// The most that is buffered for a row group, measured as Arrow arrays.
const GROUP_BYTES: usize = 32 << 20;

/// Whether the library cannot write this type, which is then stored as text.
fn lacks(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Interval(_) | DataType::Union(..) | DataType::Decimal128(_, ..0)
    ) || matches!(data_type, DataType::Struct(members) if members.is_empty())
}

fn start_file<W: Write + Send>(
    out: W,
    schema: SchemaRef,
    codec: Codec,
) -> parquet::errors::Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
    let compression = match codec {
        Codec::None => Compression::UNCOMPRESSED,
        Codec::Snappy => Compression::SNAPPY,
        Codec::Zstd => Compression::ZSTD(Default::default()),
        Codec::Gzip => Compression::GZIP(Default::default()),
        Codec::Lz4 => Compression::LZ4_RAW,
        Codec::Brotli => Compression::BROTLI(Default::default()),
    };
    // There is no page index, because joining fragments would have to hold it for the whole file.
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    ArrowWriter::try_new(out, schema, Some(properties.build()))?.into_serialized_writer()
}

/// Describes a column chunk that is already encoded, so that the library can append it.
fn encoded(metadata: ColumnChunkMetaData, rows: usize) -> ColumnCloseResult {
    let bytes_written = metadata.compressed_size() as u64;
    let rows_written = rows as u64;
    ColumnCloseResult {
        bytes_written,
        rows_written,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    }
}

fn to_error(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => cause
            .downcast::<std::io::Error>()
            .map_or_else(Error::io, |cause| (*cause).into()),
        other => Error::data(format!("it cannot be written as Parquet: {other}")),
    }
}

pub(super) struct ParquetEncoder {
    schema: SchemaRef,
    codec: Codec,
    file: SerializedFileWriter<Vec<u8>>,
    library: ArrowRowGroupWriterFactory,
    /// The batches of the next row group. `rows` and `bytes` are their totals.
    buffered: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl ParquetEncoder {
    pub fn new(schema: &Schema, codec: Codec) -> Result<Self> {
        let schema = stored_schema(schema, lacks);
        let (file, library) = start_file(Vec::new(), schema.clone(), codec).map_err(|error| {
            Error::mistake(format!(
                "these fields cannot be written as Parquet: {error}"
            ))
            .with_hint("cast them to text")
        })?;
        Ok(Self {
            schema,
            codec,
            file,
            library,
            buffered: Vec::new(),
            rows: 0,
            bytes: 0,
        })
    }

    /// Writes the buffered rows as a row group. Each column goes to the page encoder if that
    /// supports it, and otherwise to the library.
    fn write_group(&mut self) -> parquet::errors::Result<()> {
        let buffered = std::mem::take(&mut self.buffered);
        let rows = std::mem::take(&mut self.rows);
        self.bytes = 0;
        let leaves = self.file.schema_descr().columns().to_vec();
        let mut leaves = leaves
            .iter()
            .zip(
                self.library
                    .create_column_writers(self.file.flushed_row_groups().len())?,
            )
            .peekable();
        let mut group = self.file.next_row_group()?;
        for (index, field) in self.schema.fields().iter().enumerate() {
            let arrays: Vec<_> = buffered.iter().map(|batch| batch.column(index)).collect();
            let is_in_field =
                |(leaf, _): &(&ColumnDescPtr, _)| leaf.path().parts().first() == Some(field.name());
            let mut field_leaves: Vec<_> =
                std::iter::from_fn(|| leaves.next_if(is_in_field)).collect();
            if self.codec == Codec::Snappy
                && let Some((leaf, _)) = field_leaves.first()
                && let Some(chunk) = pages::encode(&arrays, leaf)
            {
                let (bytes, metadata) = chunk?;
                group.append_column(&bytes, encoded(metadata, rows))?;
                continue;
            }
            for array in arrays {
                for ((_, writer), leaf) in
                    field_leaves.iter_mut().zip(compute_leaves(field, array)?)
                {
                    writer.write(&leaf)?;
                }
            }
            for (_, writer) in field_leaves {
                writer.close()?.append_to_row_group(&mut group)?;
            }
        }
        group.close()?;
        Ok(())
    }
}

impl Encoder for ParquetEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        let mut rest = store(rows, &self.schema)?;
        while rest.num_rows() > 0 {
            let part = rest.slice(0, rest.num_rows().min(GROUP_ROWS - self.rows));
            rest = rest.slice(part.num_rows(), rest.num_rows() - part.num_rows());
            self.rows += part.num_rows();
            self.bytes += size_of_columns(part.columns())?;
            self.buffered.push(part);
            if self.rows == GROUP_ROWS || self.bytes >= GROUP_BYTES {
                self.write_group().map_err(to_error)?;
                drain(self.file.inner_mut(), out)?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut (dyn Write + Send)) -> Result<()> {
        if self.rows > 0 {
            self.write_group().map_err(to_error)?;
        }
        drain(&mut self.file.into_inner().map_err(to_error)?, out)
    }
}

/// Joins Parquet files by copying their column chunks, without decoding them.
pub(super) fn splice(
    schema: &SchemaRef,
    files: &[Arc<dyn Input>],
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let copy = || {
        // Each chunk keeps its own codec.
        let (mut writer, _) = start_file(out, stored_schema(schema, lacks), Codec::None)?;
        for file in files {
            let metadata =
                ParquetMetaDataReader::new().parse_and_finish(&ParquetInput::new(file.clone()))?;
            for group in metadata.row_groups() {
                let mut copied = writer.next_row_group()?;
                for column in group.columns() {
                    let chunk = encoded(column.clone(), group.num_rows() as usize);
                    copied.append_column(
                        &ParquetInput::new(file.clone()).with_chunks([column].into_iter())?,
                        chunk,
                    )?;
                }
                copied.close()?;
            }
        }
        writer.close()?;
        Ok(())
    };
    copy().map_err(to_error)
}

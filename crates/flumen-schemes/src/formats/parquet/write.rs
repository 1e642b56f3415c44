//! Writes Parquet with Snappy, and joins files by copying their row groups.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use flumen_graph::{Error, Result};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;

use super::chunks::Chunks;
use super::pages;
use crate::formats::binary::{store, stored_schema};
use crate::write::drain;
use crate::{Encoder, Input};

const GROUP_ROWS: usize = 128 << 10;
/// The most that is held for a row group, in Arrow's form.
const GROUP_BYTES: usize = 64 << 20;

fn lacks(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Interval(_) | DataType::Union(..) | DataType::Decimal128(_, ..0)
    ) || matches!(data_type, DataType::Struct(members) if members.is_empty())
}

fn start<W: Write + Send>(
    out: W,
    schema: SchemaRef,
) -> parquet::errors::Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
    // With no page index, which a join would have to hold for the whole file.
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    ArrowWriter::try_new(out, schema, Some(properties.build()))?.into_serialized_writer()
}

/// What the library needs to know to take in a column that is already encoded.
fn encoded(metadata: ColumnChunkMetaData, rows: usize) -> ColumnCloseResult {
    let (bytes_written, rows_written) = (metadata.compressed_size() as u64, rows as u64);
    ColumnCloseResult {
        bytes_written,
        rows_written,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    }
}

fn failure(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => cause
            .downcast::<std::io::Error>()
            .map_or_else(Error::io, |cause| (*cause).into()),
        other => Error::data(format!("it cannot be written as Parquet: {other}")),
    }
}

pub(super) struct GroupEncoder {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    library: ArrowRowGroupWriterFactory,
    /// The next row group, with its rows and its bytes.
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl GroupEncoder {
    pub fn new(schema: &Schema) -> Result<Self> {
        let schema = stored_schema(schema, lacks);
        let (file, library) = start(Vec::new(), schema.clone()).map_err(|error| {
            Error::mistake(format!(
                "these fields cannot be written as Parquet: {error}"
            ))
            .with_hint("cast them to text")
        })?;
        Ok(Self {
            schema,
            file,
            library,
            held: Vec::new(),
            rows: 0,
            bytes: 0,
        })
    }

    fn write_group(&mut self) -> parquet::errors::Result<()> {
        let (held, rows) = (
            std::mem::take(&mut self.held),
            std::mem::take(&mut self.rows),
        );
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
            let arrays: Vec<_> = held.iter().map(|batch| batch.column(index)).collect();
            let is_own =
                |(leaf, _): &(&ColumnDescPtr, _)| leaf.path().parts().first() == Some(field.name());
            let mut own: Vec<_> = std::iter::from_fn(|| leaves.next_if(is_own)).collect();
            if let Some((bytes, metadata)) = own
                .first()
                .and_then(|(leaf, _)| pages::encode(&arrays, leaf))
                .transpose()?
            {
                group.append_column(&bytes, encoded(metadata, rows))?;
                continue;
            }
            for array in arrays {
                own.iter_mut()
                    .zip(compute_leaves(field, array)?)
                    .try_for_each(|((_, writer), leaf)| writer.write(&leaf))?;
            }
            own.into_iter()
                .try_for_each(|(_, writer)| writer.close()?.append_to_row_group(&mut group))?;
        }
        group.close().map(drop)
    }
}

impl Encoder for GroupEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        let mut rest = store(rows, &self.schema)?;
        while rest.num_rows() > 0 {
            let part = rest.slice(0, rest.num_rows().min(GROUP_ROWS - self.rows));
            rest = rest.slice(part.num_rows(), rest.num_rows() - part.num_rows());
            self.rows += part.num_rows();
            self.bytes += part
                .columns()
                .iter()
                .map(|array| array.to_data().get_slice_memory_size())
                .sum::<Result<usize, _>>()?;
            self.held.push(part);
            if self.rows == GROUP_ROWS || self.bytes >= GROUP_BYTES {
                self.write_group().map_err(failure)?;
                drain(self.file.inner_mut(), out)?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut (dyn Write + Send)) -> Result<()> {
        if self.rows > 0 {
            self.write_group().map_err(failure)?;
        }
        drain(&mut self.file.into_inner().map_err(failure)?, out)
    }
}

pub(super) fn splice(
    schema: &SchemaRef,
    files: &[Arc<dyn Input>],
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let copy = || {
        let (mut writer, _) = start(out, stored_schema(schema, lacks))?;
        for file in files {
            for group in ParquetMetaDataReader::new()
                .parse_and_finish(&Chunks::new(file.clone()))?
                .row_groups()
            {
                let mut copied = writer.next_row_group()?;
                for column in group.columns() {
                    let chunk = encoded(column.clone(), group.num_rows() as usize);
                    copied.append_column(
                        &Chunks::new(file.clone()).prefetch([column].into_iter())?,
                        chunk,
                    )?;
                }
                copied.close()?;
            }
        }
        writer.close().map(drop)
    };
    copy().map_err(failure)
}

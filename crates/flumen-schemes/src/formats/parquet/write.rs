//! Writes Parquet with Snappy, and joins files by copying their row groups.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use flumen_graph::{Error, Result};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};

use super::chunks::Chunks;
use crate::formats::binary::{store, stored_schema};
use crate::write::{drain, to_text};
use crate::{Encoder, Input};

const GROUP_ROWS: usize = 256 << 10;
const GROUP_BYTES: usize = 64 << 20;
/// How many of a column's first values show whether a dictionary would pay.
const TRIED_VALUES: usize = 1000;

fn lacks(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Union(..) | DataType::Decimal128(_, ..0))
        || matches!(data_type, DataType::Struct(members) if members.is_empty())
}

/// With no page index, which a join would have to hold for the whole file.
fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(GROUP_ROWS))
        .set_max_row_group_bytes(Some(GROUP_BYTES))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
}

fn failure(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => {
            cause.downcast::<std::io::Error>().map_or_else(Error::io, |cause| (*cause).into())
        }
        other => Error::data(format!("it cannot be written as Parquet: {other}")),
    }
}

pub(super) struct GroupEncoder {
    schema: SchemaRef,
    /// Made when the first rows have shown which columns to give a dictionary.
    writer: Option<ArrowWriter<Vec<u8>>>,
}

impl GroupEncoder {
    pub fn new(schema: &Schema) -> Result<Self> {
        let schema = stored_schema(schema, lacks);
        ArrowSchemaConverter::new().convert(&schema).map_err(|error| {
            Error::mistake(format!("these fields cannot be written as Parquet: {error}")).with_hint("cast them to text")
        })?;
        Ok(Self { schema, writer: None })
    }

    fn start(&self, first: &[ArrayRef]) -> Result<ArrowWriter<Vec<u8>>> {
        let mut properties = properties();
        for (field, array) in self.schema.fields().iter().zip(first) {
            if array.len() >= TRIED_VALUES / 4 && !field.data_type().is_nested() && is_mostly_distinct(array)? {
                properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
            }
        }
        ArrowWriter::try_new(Vec::new(), self.schema.clone(), Some(properties.build())).map_err(failure)
    }
}

/// Whether so few values repeat that a row group would have tens of thousands of distinct ones.
fn is_mostly_distinct(array: &ArrayRef) -> Result<bool> {
    let tried = to_text(&array.slice(0, array.len().min(TRIED_VALUES)))?;
    let repeats = tried.len() - tried.iter().collect::<HashSet<_>>().len();
    // Among n values drawn from d, about n² / 2d are repeats.
    Ok(repeats * 2 * (GROUP_ROWS / 8) < tried.len().pow(2))
}

impl Encoder for GroupEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        let rows = store(rows, &self.schema)?;
        let writer = self.writer.take().map_or_else(|| self.start(rows.columns()), Ok)?;
        let writer = self.writer.insert(writer);
        writer.write(&rows).map_err(failure)?;
        drain(writer.inner_mut(), out)
    }

    fn finish(mut self: Box<Self>, out: &mut (dyn Write + Send)) -> Result<()> {
        let writer = self.writer.take().map_or_else(|| self.start(&[]), Ok)?;
        drain(&mut writer.into_inner().map_err(failure)?, out)
    }
}

pub(super) fn splice(schema: &SchemaRef, files: &[Arc<dyn Input>], out: &mut (dyn Write + Send)) -> Result<()> {
    let copy = || {
        let writer = ArrowWriter::try_new(out, stored_schema(schema, lacks), Some(properties().build()))?;
        let (mut writer, _) = writer.into_serialized_writer()?;
        for file in files {
            for group in ParquetMetaDataReader::new().parse_and_finish(&Chunks::new(file.clone()))?.row_groups() {
                let mut copied = writer.next_row_group()?;
                for column in group.columns() {
                    let chunk = ColumnCloseResult {
                        bytes_written: column.compressed_size() as u64,
                        rows_written: group.num_rows() as u64,
                        metadata: column.clone(),
                        bloom_filter: None,
                        column_index: None,
                        offset_index: None,
                    };
                    copied.append_column(&Chunks::new(file.clone()).prefetch([column].into_iter())?, chunk)?;
                }
                copied.close()?;
            }
        }
        writer.close().map(drop)
    };
    copy().map_err(failure)
}

//! Parquet. Splits are row groups, and those that the filter rules out are never fetched.

mod chunks;
mod logical;
mod pages;
mod write;

use std::sync::Arc;

use arrow::array::UInt64Array;
use arrow::datatypes::{DataType, Schema, SchemaRef, TimeUnit};
use flumen_graph::{ReadOptions, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::RowGroupMetaData;

use self::chunks::Chunks;
use super::binary::{self, BATCH_ROWS, Groups, Guarded, miscounted};
use crate::types::{coded, widen};
use crate::{
    Block, Boundary, Decoder, Encoder, Format, Joining, Layout, Scheme, Source, Split, Statistics,
};

/// Batches of long values have fewer rows, so as to hold about this much.
const BATCH_BYTES: u64 = 8 << 20;

pub(crate) struct Parquet;

impl Scheme for Parquet {
    fn name(&self) -> &str {
        "parquet"
    }

    fn extensions(&self) -> &[&str] {
        &["parquet", "pq"]
    }

    fn recognises(&self, head: &[u8]) -> bool {
        head.starts_with(b"PAR1\x15")
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        let file = Guarded::new(source, "Parquet")?;
        let footer = footer(&file)?;
        let extent = |group: &RowGroupMetaData| {
            let starts = group.columns().iter().map(|chunk| {
                chunk
                    .dictionary_page_offset()
                    .unwrap_or(chunk.data_page_offset())
            });
            Ok((
                starts.min().unwrap_or(0).max(0) as u64,
                group.num_rows().try_into().map_err(|_| miscounted())?,
            ))
        };
        let groups = footer
            .metadata()
            .row_groups()
            .iter()
            .map(extent)
            .collect::<Result<Vec<_>>>()?;
        Ok(binary::with_groups(
            binary::layout(&logical::schema(&footer), options)?,
            source,
            groups,
        ))
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        let file = Guarded::new(source, "Parquet")?;
        let (footer, groups) = (footer(&file)?, Groups::new(layout, &split.range));
        let ours = footer
            .metadata()
            .row_groups()
            .get(groups.ahead.clone())
            .ok_or_else(miscounted)?;
        let rows = UInt64Array::from(layout.groups[groups.ahead.clone()].to_vec());
        let keep = split
            .filter
            .keep(&rows, |column| {
                file.run(|| statistics(&footer, ours, column)).ok()?
            })?
            .into_iter();
        logical::refuse_intervals(&footer, &split.columns)?;
        let uuids = split
            .columns
            .iter()
            .map(|column| logical::is_uuid(&footer, *column))
            .collect();
        let mask = (!split.columns.is_empty())
            .then(|| ProjectionMask::roots(footer.parquet_schema(), split.columns));
        let footer = match split
            .coded
            .filter(|column| is_all_codes(&footer, ours, *column))
        {
            Some(column) => file.run(|| read_as(&footer, |own| (own == column).then(coded)))?,
            None => footer,
        };
        Ok(Box::new(RowGroups {
            file,
            footer,
            mask,
            uuids,
            groups,
            keep,
            reader: None,
        }))
    }

    fn encoder(&self, _format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(write::GroupEncoder::new(schema)?))
    }

    fn joining(&self, _format: &Format, _schema: &Schema) -> Joining {
        Joining::Splice(write::splice)
    }
}

fn footer(file: &Arc<Guarded>) -> Result<ArrowReaderMetadata> {
    file.run(|| {
        let footer =
            ArrowReaderMetadata::load(&Chunks::new(file.clone()), ArrowReaderOptions::new())?;
        let stored = footer.parquet_schema().root_schema().get_fields();
        read_as(&footer, |column| {
            match (
                footer.schema().field(column).data_type(),
                stored.get(column)?,
            ) {
                // Spark's old timestamps hold years such as 9999, which would wrap if they were read as nanoseconds.
                (DataType::Timestamp(_, zone), own)
                    if own.is_primitive() && own.get_physical_type() == Type::INT96 =>
                {
                    Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
                }
                // The library makes these much sooner, even counting our copy of them.
                (DataType::Utf8 | DataType::LargeUtf8, _) => Some(DataType::Utf8View),
                _ => None,
            }
        })
    })
}

/// The same footer, which has the library read some columns as other types.
fn read_as(
    footer: &ArrowReaderMetadata,
    other_type: impl Fn(usize) -> Option<DataType>,
) -> parquet::errors::Result<ArrowReaderMetadata> {
    let mut fields = footer.schema().fields().to_vec();
    for (column, field) in fields.iter_mut().enumerate() {
        other_type(column)
            .into_iter()
            .for_each(|data_type| Arc::make_mut(field).set_data_type(data_type));
    }
    if fields[..] == footer.schema().fields()[..] {
        return Ok(footer.clone());
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options)
}

fn first_leaf(footer: &ArrowReaderMetadata, column: usize) -> Option<usize> {
    let stored = footer.parquet_schema();
    (0..stored.num_columns()).find(|leaf| stored.get_column_root_idx(*leaf) == column)
}

/// Whether a column is text that these groups store only as codes. Of other pages, the library would make a dictionary.
fn is_all_codes(footer: &ArrowReaderMetadata, groups: &[RowGroupMetaData], column: usize) -> bool {
    let is_code = |encoding| {
        matches!(
            encoding,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
        )
    };
    let is_text = widen(footer.schema().field(column).data_type()) == DataType::Utf8;
    first_leaf(footer, column)
        .filter(|_| is_text)
        .is_some_and(|leaf| {
            groups.iter().map(|group| group.column(leaf)).all(|chunk| {
                chunk.column_type() == Type::BYTE_ARRAY
                    && chunk.encodings().any(is_code)
                    && chunk
                        .page_encoding_stats_mask()
                        .is_none_or(|pages| pages.encodings().all(is_code))
            })
        })
}

/// The statistics of a column, if they can be relied on.
fn statistics(
    footer: &ArrowReaderMetadata,
    groups: &[RowGroupMetaData],
    column: usize,
) -> parquet::errors::Result<Option<Statistics>> {
    let (field, stored) = (footer.schema().field(column), footer.parquet_schema());
    let Some(leaf) = first_leaf(footer, column) else {
        return Ok(None);
    };
    // Bounds leave out NaN, which is above every number; and old writers ordered bytes as if they had signs.
    let is_old = |group: &RowGroupMetaData| {
        group
            .column(leaf)
            .statistics()
            .is_some_and(|own| own.is_min_max_deprecated())
    };
    if field.data_type().is_floating() || field.data_type().is_nested() || groups.iter().any(is_old)
    {
        return Ok(None);
    }
    let converter = StatisticsConverter::from_column_index(leaf, field, stored)?
        .with_missing_null_counts_as_zero(false);
    let (min, max) = (
        converter.row_group_mins(groups)?,
        converter.row_group_maxes(groups)?,
    );
    Ok(Some(Statistics {
        min,
        max,
        nulls: converter.row_group_null_counts(groups)?,
    }))
}

struct RowGroups {
    file: Arc<Guarded>,
    footer: ArrowReaderMetadata,
    /// None if no column is wanted.
    mask: Option<ProjectionMask>,
    /// For each wanted column, whether it is of UUIDs.
    uuids: Vec<bool>,
    groups: Groups,
    /// For each group ahead, whether the filter may keep a row of it.
    keep: std::vec::IntoIter<bool>,
    reader: Option<ParquetRecordBatchReader>,
}

impl RowGroups {
    fn open(&self, group: usize, mask: &ProjectionMask) -> Result<ParquetRecordBatchReader> {
        self.file.run(|| {
            let all = self
                .footer
                .metadata()
                .row_group(group)
                .columns()
                .iter()
                .enumerate();
            let wanted: Vec<_> = all
                .filter(|(leaf, _)| mask.leaf_included(*leaf))
                .map(|(_, chunk)| chunk)
                .collect();
            let size: u64 = wanted
                .iter()
                .map(|chunk| chunk.uncompressed_size().unsigned_abs())
                .fold(0, u64::saturating_add);
            let rows = BATCH_BYTES / (size / self.groups.rows_left()).max(1);
            let chunks = Chunks::new(self.file.clone()).prefetch(wanted.into_iter())?;
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, self.footer.clone())
                .with_row_groups(vec![group])
                .with_projection(mask.clone())
                .with_batch_size(rows.clamp(1, BATCH_ROWS as u64) as usize)
                .build()
        })
    }
}

impl Decoder for RowGroups {
    fn next(&mut self) -> Result<Option<Block<'_>>> {
        if self.groups.rows_left() == 0 {
            self.reader = None;
            let group = loop {
                let Some(group) = self.groups.advance() else {
                    return Ok(None);
                };
                if self.keep.next() == Some(true) && self.groups.rows_left() > 0 {
                    break group;
                }
            };
            self.reader = self
                .mask
                .as_ref()
                .map(|mask| self.open(group, mask))
                .transpose()?;
        }
        let batch = match &mut self.reader {
            Some(reader) => self
                .file
                .run(|| reader.next().transpose())?
                .ok_or_else(miscounted)?,
            None => binary::bare_rows(self.groups.rows_left().min(BATCH_ROWS as u64))?,
        };
        self.groups.count(&batch)?;
        Ok(Some(Block::Rows(logical::spell_uuids(batch, &self.uuids)?)))
    }

    fn position(&self) -> Option<Boundary> {
        Some(self.groups.position())
    }
}

//! Reads the row groups of one split, except for those that the filter prunes.

use std::sync::Arc;

use arrow::array::UInt64Array;
use arrow::datatypes::DataType;
use flumen_base::Result;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};

use super::chunks::ParquetInput;
use super::footer::{is_dictionary_encoded, read_as, read_footer, statistics};
use super::intervals::refuse_intervals;
use crate::formats::guarded::GuardedInput;
use crate::formats::row_groups::{
    BATCH_ROWS, RowGroupCursor, rows_without_columns, wrong_row_count,
};
use crate::formats::typed_columns::TypedColumns;
use crate::layout::{Boundary, Layout};
use crate::scheme::{Block, Decoder, Split};
use crate::source::Source;
use crate::types::{text_dictionary, widen};

/// The target size of a batch. Batches of long values have fewer rows.
const BATCH_BYTES: u64 = 8 << 20;

pub(super) struct ParquetDecoder {
    file: Arc<GuardedInput>,
    footer: ArrowReaderMetadata,
    /// `None` if no column is wanted.
    mask: Option<ProjectionMask>,
    columns: TypedColumns,
    groups: RowGroupCursor,
    /// For each row group that has not been started, whether the filter may keep a row of it.
    keep: std::vec::IntoIter<bool>,
    reader: Option<ParquetRecordBatchReader>,
}

impl ParquetDecoder {
    pub fn new(source: &Source, layout: &Layout, split: Split) -> Result<Self> {
        let file = GuardedInput::new(source, "Parquet")?;
        let mut footer = read_footer(&file)?;
        let groups = RowGroupCursor::new(layout, &split.range);
        let metadata = footer.metadata().clone();
        let in_split = metadata
            .row_groups()
            .get(groups.ahead.clone())
            .ok_or_else(wrong_row_count)?;
        let rows = UInt64Array::from(layout.groups[groups.ahead.clone()].to_vec());
        let keep = split.filter.keep(&rows, |column| {
            // The bounds of bytes say nothing of the UUIDs or the text that they are read as.
            if widen(footer.schema().field(column).data_type()) == DataType::Binary {
                return None;
            }
            file.run(|| statistics(&footer, in_split, column)).ok()?
        })?;

        refuse_intervals(&footer, &split.columns)?;
        let columns = TypedColumns::new(layout, &split.columns)?;
        let mask = (!split.columns.is_empty())
            .then(|| ProjectionMask::roots(footer.parquet_schema(), split.columns));
        if let Some(coded) = split.coded
            && is_dictionary_encoded(&footer, in_split, coded)
        {
            let mut fields = footer.schema().fields().to_vec();
            Arc::make_mut(&mut fields[coded]).set_data_type(text_dictionary());
            footer = file.run(|| read_as(&footer, fields))?;
        }
        Ok(Self {
            file,
            footer,
            mask,
            columns,
            groups,
            keep: keep.into_iter(),
            reader: None,
        })
    }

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
            let chunks = ParquetInput::new(self.file.clone()).prefetch(wanted.into_iter())?;
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, self.footer.clone())
                .with_row_groups(vec![group])
                .with_projection(mask.clone())
                .with_batch_size(rows.clamp(1, BATCH_ROWS as u64) as usize)
                .build()
        })
    }
}

impl Decoder for ParquetDecoder {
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
                .ok_or_else(wrong_row_count)?,
            None => rows_without_columns(self.groups.rows_left().min(BATCH_ROWS as u64))?,
        };
        self.groups.count(&batch)?;
        Ok(Some(Block::Rows(self.columns.convert(batch)?)))
    }

    fn position(&self) -> Option<Boundary> {
        Some(self.groups.position())
    }
}

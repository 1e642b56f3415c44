//! Arrow IPC. The file format can be split at its batches, while the stream format is read from its
//! start.

use std::io::{BufReader, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{FileReader, FileReaderBuilder, StreamReader, read_footer_length};
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use arrow::ipc::{CompressionType, root_as_footer, root_as_message};
use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;

use super::guarded::GuardedInput;
use super::row_groups::{
    BATCH_ROWS, GroupExtent, RowGroupCursor, layout_of_schema, rows_without_columns,
    with_row_groups, wrong_row_count,
};
use super::storable::{store, stored_schema};
use super::typed_columns::TypedColumns;
use crate::format::{Codec, Format};
use crate::input::{Input, InputCursor, read_range};
use crate::layout::{Boundary, Layout};
use crate::scheme::{Block, Decoder, Encoder, Scheme, Split};
use crate::source::Source;
use crate::write::buffer::drain;

/// The bytes that every message of an IPC stream starts with.
const CONTINUATION: [u8; 4] = [0xff; 4];

pub(crate) struct ArrowScheme;

impl Scheme for ArrowScheme {
    fn name(&self) -> &str {
        "arrow"
    }

    fn extensions(&self) -> &[&str] {
        &["arrow", "arrows", "feather", "ipc"]
    }

    fn recognises(&self, head: &[u8]) -> bool {
        head.starts_with(b"ARROW1\0\0") || head.starts_with(&CONTINUATION)
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        let file = GuardedInput::new(source, "Arrow")?;
        let head = source.head(4)?;
        if head == b"FEA1" {
            return Err(
                Error::data("it is in version 1 of Feather, which is not Arrow's format")
                    .with_hint("write it again as version 2"),
            );
        }
        // Before Arrow 0.15, a stream started with the bare length of its schema.
        let is_old_stream = head
            .first_chunk()
            .is_some_and(|len| u64::from(u32::from_le_bytes(*len)) < file.size());
        if head == CONTINUATION || is_old_stream && head != b"ARRO" {
            return layout_of_schema(&open_stream(&file, None)?.schema(), options);
        }
        let batches =
            file.run(|| list_batches(file.as_ref()).map_err(|error| error.message().to_string()))?;
        let layout = layout_of_schema(&open_file(&file, None)?.schema(), options)?;
        Ok(with_row_groups(layout, source, batches))
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        let file = GuardedInput::new(source, "Arrow")?;
        let columns = TypedColumns::new(layout, &split.columns)?;
        let reader = match layout.rows {
            None => IpcReader::Stream(open_stream(&file, Some(split.columns))?),
            Some(_) => {
                let reader = (!split.columns.is_empty())
                    .then(|| open_file(&file, Some(split.columns)))
                    .transpose()?;
                IpcReader::File(reader, RowGroupCursor::new(layout, &split.range))
            }
        };
        Ok(Box::new(IpcDecoder {
            file,
            reader,
            columns,
            rest: None,
        }))
    }

    fn encoder(&self, format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        let schema = stored_schema(schema, |_| false);
        let compression = match format.codec.unwrap_or(Codec::None) {
            Codec::None => None,
            Codec::Lz4 => Some(CompressionType::LZ4_FRAME),
            Codec::Zstd => Some(CompressionType::ZSTD),
            _ => return Err(format.unknown_codec("`zstd`, `lz4` or `none`")),
        };
        let options = IpcWriteOptions::default().try_with_compression(compression)?;
        let writer = FileWriter::try_new_with_options(Vec::new(), &schema, options)?;
        let pending = BatchCoalescer::new(schema, BATCH_ROWS);
        Ok(Box::new(IpcEncoder { writer, pending }))
    }
}

fn open_file(
    file: &Arc<GuardedInput>,
    columns: Option<Vec<usize>>,
) -> Result<FileReader<InputCursor>> {
    let mut builder = FileReaderBuilder::new();
    if let Some(columns) = columns {
        builder = builder.with_projection(columns);
    }
    file.run(|| builder.build(InputCursor::new(file.clone(), 0)))
}

fn open_stream(
    file: &Arc<GuardedInput>,
    columns: Option<Vec<usize>>,
) -> Result<StreamReader<BufReader<InputCursor>>> {
    file.run(|| StreamReader::try_new_buffered(InputCursor::new(file.clone(), 0), columns))
}

/// Lists the batches of an IPC file. It also checks the sizes that the Arrow reader would trust.
fn list_batches(file: &dyn Input) -> Result<Vec<GroupExtent>> {
    let mut trailer = [0; 10];
    let end = file.size().saturating_sub(trailer.len() as u64);
    trailer.copy_from_slice(&read_range(file, end, 10)?);
    let len = read_footer_length(trailer)?;
    let footer = read_range(file, end.wrapping_sub(len as u64), len)?;
    let footer = root_as_footer(&footer).map_err(Error::data)?;
    let blocks = || footer.recordBatches().into_iter().flatten();
    let fits = |size: i64| (0..=file.size() as i64).contains(&size);
    let mut all = blocks().chain(footer.dictionaries().into_iter().flatten());
    if !all.all(|block| fits(block.bodyLength()) && fits(block.metaDataLength().into())) {
        return Err(Error::data("a batch is longer than the file"));
    }
    let batch = |block: &arrow::ipc::Block| {
        let header = read_range(file, block.offset() as u64, block.metaDataLength() as usize)?;
        let message = header
            .strip_prefix(&CONTINUATION)
            .unwrap_or(&header)
            .get(4..)
            .unwrap_or_default();
        let batch = root_as_message(message)
            .map_err(Error::data)?
            .header_as_record_batch()
            .ok_or_else(wrong_row_count)?;
        let inside = |start: i64, len: i64| {
            start >= 0 && len >= 0 && start.saturating_add(len) <= block.bodyLength()
        };
        let mut buffers = batch.buffers().into_iter().flatten();
        if !buffers.all(|buffer| inside(buffer.offset(), buffer.length())) {
            return Err(Error::data("a column is outside its batch"));
        }
        Ok(GroupExtent {
            offset: block.offset() as u64,
            rows: batch.length().try_into().map_err(|_| wrong_row_count())?,
        })
    };
    blocks().map(batch).collect()
}

enum IpcReader {
    /// The reader is `None` if no column is wanted, since the layout has the counts of rows.
    File(Option<FileReader<InputCursor>>, RowGroupCursor),
    Stream(StreamReader<BufReader<InputCursor>>),
}

/// Reads batches, and returns them in slices of at most [`BATCH_ROWS`].
struct IpcDecoder {
    file: Arc<GuardedInput>,
    reader: IpcReader,
    columns: TypedColumns,
    /// The part of the latest batch that has not been returned yet.
    rest: Option<RecordBatch>,
}

impl IpcDecoder {
    fn read(&mut self) -> Result<Option<RecordBatch>> {
        match &mut self.reader {
            IpcReader::Stream(reader) => self.file.run(|| reader.next().transpose()),
            IpcReader::File(reader, groups) => {
                let Some(index) = groups.advance() else {
                    return Ok(None);
                };
                let Some(reader) = reader else {
                    return rows_without_columns(groups.rows_left()).map(Some);
                };
                self.file.run(|| {
                    reader
                        .set_index(index)
                        .and_then(|()| reader.next().transpose())
                })
            }
        }
    }
}

impl Decoder for IpcDecoder {
    fn next(&mut self) -> Result<Option<Block<'_>>> {
        if self.rest.is_none() {
            self.rest = self.read()?;
        }
        let Some(rest) = self.rest.take() else {
            return Ok(None);
        };
        let slice = rest.slice(0, rest.num_rows().min(BATCH_ROWS));
        if rest.num_rows() > BATCH_ROWS {
            self.rest = Some(rest.slice(BATCH_ROWS, rest.num_rows() - BATCH_ROWS));
        }
        if let IpcReader::File(_, groups) = &mut self.reader {
            groups.count(&slice)?;
        }
        Ok(Some(Block::Rows(self.columns.convert(slice)?)))
    }

    fn position(&self) -> Option<Boundary> {
        if let IpcReader::File(_, groups) = &self.reader {
            Some(groups.position())
        } else {
            None
        }
    }
}

/// Writes batches of one size, so that the file's bytes do not depend on how the rows arrived.
struct IpcEncoder {
    writer: FileWriter<Vec<u8>>,
    pending: BatchCoalescer,
}

impl IpcEncoder {
    fn write_completed(&mut self, out: &mut (dyn Write + Send)) -> Result<()> {
        while let Some(batch) = self.pending.next_completed_batch() {
            self.writer.write(&batch)?;
            drain(self.writer.get_mut(), out)?;
        }
        Ok(())
    }
}

impl Encoder for IpcEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        self.pending
            .push_batch(store(rows, self.writer.schema())?)?;
        self.write_completed(out)
    }

    fn finish(mut self: Box<Self>, out: &mut (dyn Write + Send)) -> Result<()> {
        self.pending.finish_buffered_batch()?;
        self.write_completed(out)?;
        drain(&mut self.writer.into_inner()?, out)
    }
}

//! Arrow IPC. The file format can be split at its batches, while the stream format is read from its
//! start. The scheme also reads version 1 of Feather, whose files have the same extension.

use std::io::{BufReader, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::CompressionType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use flumen_base::Result;
use flumen_graph::ReadOptions;

use super::feather::{FEATHER_MAGIC, FeatherFile};
use super::guarded::GuardedInput;
use super::ipc_file::{CONTINUATION, IpcBatchReader, IpcFile};
use super::row_groups::{
    BATCH_ROWS, RowGroupCursor, layout_of_schema, rows_without_columns, with_row_groups,
};
use super::storable::{store, stored_schema};
use super::typed_columns::TypedColumns;
use crate::format::{Codec, Format};
use crate::input::{Input, InputCursor};
use crate::layout::{Boundary, Layout};
use crate::scheme::{Block, Decoder, Encoder, Scheme, Split};
use crate::source::Source;
use crate::write::buffer::drain;

pub(crate) struct ArrowScheme;

impl Scheme for ArrowScheme {
    fn name(&self) -> &str {
        "arrow"
    }

    fn extensions(&self) -> &[&str] {
        &["arrow", "arrows", "feather", "ipc"]
    }

    fn recognises(&self, head: &[u8]) -> bool {
        head.starts_with(b"ARROW1\0\0")
            || head.starts_with(&CONTINUATION)
            || head.starts_with(FEATHER_MAGIC)
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        let file = GuardedInput::new(source, "Arrow")?;
        let head = source.head(4)?;
        if head == FEATHER_MAGIC {
            let feather = guarded(&file, || FeatherFile::open(file.as_ref()))?;
            return layout_of_schema(&feather.schema(), options);
        }
        // Before Arrow 0.15, a stream started with the bare length of its schema.
        let is_old_stream = head
            .first_chunk()
            .is_some_and(|len| u64::from(u32::from_le_bytes(*len)) < file.size());
        if head == CONTINUATION || is_old_stream && head != b"ARRO" {
            return layout_of_schema(&open_stream(&file, None)?.schema(), options);
        }
        let ipc = guarded(&file, || IpcFile::open(file.as_ref()))?;
        let batches = guarded(&file, || ipc.list_batches(file.as_ref()))?;
        let layout = layout_of_schema(&ipc.schema, options)?;
        Ok(with_row_groups(layout, source, batches))
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        let file = GuardedInput::new(source, "Arrow")?;
        let input = file.as_ref();
        let columns = TypedColumns::new(layout, &split.columns)?;
        let reader = match layout.rows {
            None if source.head(4)? == FEATHER_MAGIC => {
                let read = || FeatherFile::open(input)?.read(input, &split.columns);
                IpcReader::Feather(Some(guarded(&file, read)?))
            }
            None => IpcReader::Stream(open_stream(&file, Some(split.columns))?),
            Some(_) => {
                let has_columns = !split.columns.is_empty();
                let open = || IpcFile::open(input)?.into_reader(input, split.columns);
                let reader = has_columns.then(|| guarded(&file, open)).transpose()?;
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

/// Runs our own reading of the file, whose errors also mean that it is damaged.
fn guarded<T>(file: &GuardedInput, read: impl FnOnce() -> Result<T>) -> Result<T> {
    file.run(|| read().map_err(|error| error.message().to_owned()))
}

fn open_stream(
    file: &Arc<GuardedInput>,
    columns: Option<Vec<usize>>,
) -> Result<StreamReader<BufReader<InputCursor>>> {
    file.run(|| StreamReader::try_new_buffered(InputCursor::new(file.clone(), 0), columns))
}

enum IpcReader {
    /// The reader is `None` if no column is wanted, since the layout has the counts of rows.
    File(Option<IpcBatchReader>, RowGroupCursor),
    /// All the rows, until they are taken.
    Feather(Option<RecordBatch>),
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
            IpcReader::Feather(rows) => Ok(rows.take()),
            IpcReader::File(reader, groups) => {
                let Some(index) = groups.advance() else {
                    return Ok(None);
                };
                let Some(reader) = reader else {
                    return rows_without_columns(groups.rows_left()).map(Some);
                };
                guarded(&self.file, || reader.read(self.file.as_ref(), index))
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
            groups.count(slice.num_rows())?;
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

//! Arrow IPC. A file is cut at its batches; a stream is read from its start.

use std::io::{BufReader, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{FileReader, FileReaderBuilder, StreamReader, read_footer_length};
use arrow::ipc::writer::FileWriter;
use arrow::ipc::{root_as_footer, root_as_message};
use flumen_graph::{Error, ReadOptions, Result};

use super::binary::{self, BATCH_ROWS, Groups, Guarded, miscounted, store, stored_schema};
use crate::input::{Cursor, read_range};
use crate::write::drain;
use crate::{Block, Boundary, Decoder, Encoder, Format, Input, Layout, Scheme, Source, Split};

/// What a message of a stream starts with.
const CONTINUATION: [u8; 4] = [0xff; 4];

pub(crate) struct Arrow;

impl Scheme for Arrow {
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
        let file = Guarded::new(source, "Arrow")?;
        if source.head(4)? == CONTINUATION {
            return binary::layout(&open_stream(&file, None)?.schema(), options);
        }
        let batches =
            file.run(|| batches(file.as_ref()).map_err(|error| error.message().to_string()))?;
        Ok(binary::with_groups(
            binary::layout(&open_file(&file, None)?.schema(), options)?,
            source,
            batches,
        ))
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        let file = Guarded::new(source, "Arrow")?;
        let reader = match layout.rows {
            None => Batches::Stream(open_stream(&file, Some(split.columns))?),
            Some(_) => {
                let reader = (!split.columns.is_empty())
                    .then(|| open_file(&file, Some(split.columns)))
                    .transpose()?;
                Batches::File(reader, Groups::new(layout, &split.range))
            }
        };
        Ok(Box::new(Slices {
            file,
            reader,
            rest: None,
        }))
    }

    fn encoder(&self, _format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        let schema = stored_schema(schema, |_| false);
        let (writer, pending) = (
            FileWriter::try_new(Vec::new(), &schema)?,
            BatchCoalescer::new(schema, BATCH_ROWS),
        );
        Ok(Box::new(BatchEncoder { writer, pending }))
    }
}

fn open_file(file: &Arc<Guarded>, columns: Option<Vec<usize>>) -> Result<FileReader<Cursor>> {
    let builder = columns
        .into_iter()
        .fold(FileReaderBuilder::new(), FileReaderBuilder::with_projection);
    file.run(|| builder.build(Cursor::new(file.clone(), 0)))
}

fn open_stream(
    file: &Arc<Guarded>,
    columns: Option<Vec<usize>>,
) -> Result<StreamReader<BufReader<Cursor>>> {
    file.run(|| StreamReader::try_new_buffered(Cursor::new(file.clone(), 0), columns))
}

/// The offset and the rows of each batch of a file. It checks the sizes that the library trusts.
fn batches(file: &dyn Input) -> Result<Vec<(u64, u64)>> {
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
            .ok_or_else(miscounted)?;
        let inside = |start: i64, len: i64| {
            start >= 0 && len >= 0 && start.saturating_add(len) <= block.bodyLength()
        };
        if !batch
            .buffers()
            .into_iter()
            .flatten()
            .all(|buffer| inside(buffer.offset(), buffer.length()))
        {
            return Err(Error::data("a column is outside its batch"));
        }
        Ok((
            block.offset() as u64,
            batch.length().try_into().map_err(|_| miscounted())?,
        ))
    };
    blocks().map(batch).collect()
}

enum Batches {
    /// It has no reader if no column is wanted.
    File(Option<FileReader<Cursor>>, Groups),
    Stream(StreamReader<BufReader<Cursor>>),
}

/// Hands on batches, however large, in slices.
struct Slices {
    file: Arc<Guarded>,
    reader: Batches,
    rest: Option<RecordBatch>,
}

impl Slices {
    fn read(&mut self) -> Result<Option<RecordBatch>> {
        match &mut self.reader {
            Batches::Stream(reader) => self.file.run(|| reader.next().transpose()),
            Batches::File(reader, groups) => {
                let Some(index) = groups.advance() else {
                    return Ok(None);
                };
                let Some(reader) = reader else {
                    return binary::bare_rows(groups.rows_left()).map(Some);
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

impl Decoder for Slices {
    fn next(&mut self) -> Result<Option<Block<'_>>> {
        let Some(rest) = self
            .rest
            .take()
            .map_or_else(|| self.read(), |rest| Ok(Some(rest)))?
        else {
            return Ok(None);
        };
        let slice = rest.slice(0, rest.num_rows().min(BATCH_ROWS));
        self.rest = (slice.num_rows() < rest.num_rows())
            .then(|| rest.slice(BATCH_ROWS, rest.num_rows() - BATCH_ROWS));
        if let Batches::File(_, groups) = &mut self.reader {
            groups.count(&slice)?;
        }
        Ok(Some(Block::Rows(slice)))
    }

    fn position(&self) -> Option<Boundary> {
        if let Batches::File(_, groups) = &self.reader {
            Some(groups.position())
        } else {
            None
        }
    }
}

/// Writes batches of one size, so that the file does not depend on how the rows arrived.
struct BatchEncoder {
    writer: FileWriter<Vec<u8>>,
    pending: BatchCoalescer,
}

impl BatchEncoder {
    fn pass_on(&mut self, out: &mut (dyn Write + Send)) -> Result<()> {
        while let Some(batch) = self.pending.next_completed_batch() {
            self.writer.write(&batch)?;
            drain(self.writer.get_mut(), out)?;
        }
        Ok(())
    }
}

impl Encoder for BatchEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        self.pending
            .push_batch(store(rows, self.writer.schema())?)?;
        self.pass_on(out)
    }

    fn finish(mut self: Box<Self>, out: &mut (dyn Write + Send)) -> Result<()> {
        self.pending.finish_buffered_batch()?;
        self.pass_on(out)?;
        drain(&mut self.writer.into_inner()?, out)
    }
}

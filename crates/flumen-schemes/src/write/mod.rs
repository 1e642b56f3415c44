//! Writing files, whole or as fragments that are joined afterwards.

mod print;

use std::io::{self, BufReader, BufWriter, Write};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use flumen_graph::Result;
use serde::{Deserialize, Serialize};

use crate::compression::Packer;
use crate::input::Cursor;
use crate::{Encoder, Format, Frame, Input, Joining, Scheme};

pub(crate) use self::print::Printer;
pub use self::print::to_text;

/// An encoder passes its text on once it has this much, while it is still in the cache.
pub(crate) const FLUSH_BYTES: usize = 256 << 10;

/// What a [`Writer`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Piece {
    /// A complete file.
    Whole,
    /// Rows for [`Schemes::join`](crate::Schemes::join).
    Fragment,
}

/// Writes a file or a fragment.
pub trait Writer: Send {
    /// Writes some rows. Columns are matched by position.
    fn write(&mut self, rows: &RecordBatch) -> Result<()>;

    /// Writes rows that were prepared for its format and schema. A file takes all its rows so, or none.
    fn append(&mut self, rows: Prepared) -> Result<()>;

    /// Completes the file, and flushes it.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Rows with as much of their encoding done as their format allows without the rest of the file.
pub struct Prepared(Readiness);

enum Readiness {
    Encoded(Vec<u8>),
    Plain(RecordBatch),
}

impl Prepared {
    pub(crate) fn new(
        scheme: &dyn Scheme,
        format: &Format,
        schema: &Schema,
        rows: RecordBatch,
    ) -> Result<Self> {
        let schema = plain_schema(schema);
        if rows.num_rows() == 0
            || !matches!(scheme.joining(format, &schema), Joining::Concatenate(_))
        {
            return Ok(Self(Readiness::Plain(rows)));
        }
        let size = rows
            .columns()
            .iter()
            .map(|column| column.to_data().get_slice_memory_size());
        let mut bytes = Vec::with_capacity(size.sum::<Result<_, _>>()?);
        let mut encoder = scheme.encoder(format, &schema)?;
        encoder.encode(&renamed(&rows, &schema)?, &mut bytes)?;
        encoder.finish(&mut bytes)?;
        Ok(Self(Readiness::Encoded(bytes)))
    }
}

fn renamed(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new()
        .with_row_count(Some(rows.num_rows()))
        .with_match_field_names(false);
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        rows.columns().to_vec(),
        &options,
    )?)
}

/// The schema with every field nullable and no metadata, so that neither changes the bytes.
pub(crate) fn plain_schema(schema: &Schema) -> SchemaRef {
    let plain = |field: &FieldRef| crate::types::field(field.name(), field.data_type().clone());
    Arc::new(Schema::new(
        schema.fields().iter().map(plain).collect::<Vec<_>>(),
    ))
}

/// An encoder, with the frame and the compression around it.
pub(crate) struct FileWriter<W: Write> {
    schema: SchemaRef,
    encoder: Box<dyn Encoder>,
    out: Packer<W>,
    frame: Frame,
    has_appended: bool,
}

impl<W: Write + Send> FileWriter<W> {
    pub fn new(
        scheme: &dyn Scheme,
        format: &Format,
        schema: &Schema,
        piece: Piece,
        out: W,
    ) -> Result<Self> {
        let schema = plain_schema(schema);
        let (mut encoder, mut compression) = (scheme.encoder(format, &schema)?, format.compression);
        let mut frame = Frame::default();
        match (scheme.joining(format, &schema), piece) {
            (Joining::Concatenate(around), Piece::Whole) => frame = around,
            (Joining::Concatenate(around), Piece::Fragment) => frame.between = around.between,
            (Joining::Reencode, Piece::Fragment) => {
                (encoder, compression) = (Box::new(Spool::new(&schema)?), None)
            }
            (Joining::Splice(_), Piece::Fragment) => compression = None,
            (_, Piece::Whole) => {}
        }
        let mut out = Packer::new(compression, out)?;
        out.write_all(&frame.head)?;
        Ok(Self {
            schema,
            encoder,
            out,
            frame,
            has_appended: false,
        })
    }
}

impl<W: Write + Send> Writer for FileWriter<W> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.encoder
            .encode(&renamed(rows, &self.schema)?, &mut self.out)
    }

    fn append(&mut self, rows: Prepared) -> Result<()> {
        let bytes = match rows.0 {
            Readiness::Encoded(bytes) => bytes,
            Readiness::Plain(rows) => return self.write(&rows),
        };
        if std::mem::replace(&mut self.has_appended, true) {
            self.out.write_all(&self.frame.between)?;
        }
        Ok(self.out.write_all(&bytes)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.encoder.finish(&mut self.out)?;
        self.out.write_all(&self.frame.tail)?;
        Ok(self.out.finish()?.flush()?)
    }
}

/// Encodes a fragment as an Arrow stream.
struct Spool(StreamWriter<Vec<u8>>);

impl Spool {
    fn new(schema: &Schema) -> Result<Self> {
        Ok(Self(StreamWriter::try_new(Vec::new(), schema)?))
    }
}

impl Encoder for Spool {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        self.0.write(rows)?;
        drain(self.0.get_mut(), out)
    }

    fn finish(self: Box<Self>, out: &mut (dyn Write + Send)) -> Result<()> {
        drain(&mut self.0.into_inner()?, out)
    }
}

/// Passes on what has been put in a vector.
pub(crate) fn drain(bytes: &mut Vec<u8>, out: &mut (dyn Write + Send)) -> Result<()> {
    out.write_all(bytes)?;
    bytes.clear();
    Ok(())
}

/// Makes one file of `fragments`.
pub(crate) fn join(
    scheme: &dyn Scheme,
    format: &Format,
    schema: &Schema,
    fragments: &[Arc<dyn Input>],
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let open = |fragment: &Arc<dyn Input>| {
        BufReader::with_capacity(FLUSH_BYTES, Cursor::new(fragment.clone(), 0))
    };
    let fragments: Vec<_> = fragments
        .iter()
        .filter(|fragment| fragment.size() > 0)
        .cloned()
        .collect();
    match scheme.joining(format, schema) {
        Joining::Reencode => {
            let mut writer = Box::new(FileWriter::new(scheme, format, schema, Piece::Whole, out)?);
            for fragment in &fragments {
                StreamReader::try_new(open(fragment), None)?
                    .try_for_each(|rows| writer.write(&rows?))?;
            }
            return writer.finish();
        }
        Joining::Splice(splice) => {
            let mut packer = Packer::new(
                format.compression,
                BufWriter::with_capacity(FLUSH_BYTES, &mut *out),
            )?;
            splice(&plain_schema(schema), &fragments, &mut packer)?;
            packer.finish()?.flush()?;
        }
        Joining::Concatenate(frame) => {
            // Fragments are compressed already, so each part of the frame is a member of its own.
            let member = |bytes: &[u8]| -> Result<Vec<u8>> {
                let mut packer = Packer::new(format.compression, Vec::new())?;
                packer.write_all(bytes)?;
                packer.finish()
            };
            let nothing = member(&[])?;
            let member = |bytes: &[u8]| {
                if bytes.is_empty() {
                    Ok(Vec::new())
                } else {
                    member(bytes)
                }
            };
            let (head, between, tail) = (
                member(&frame.head)?,
                member(&frame.between)?,
                member(&frame.tail)?,
            );
            let with_rows: Vec<_> = fragments
                .iter()
                .filter(|fragment| fragment.size() != nothing.size())
                .collect();
            out.write_all(if head.is_empty() && with_rows.is_empty() {
                &nothing
            } else {
                &head
            })?;
            for (index, fragment) in with_rows.into_iter().enumerate() {
                out.write_all(if index > 0 { &between } else { &[] })?;
                io::copy(&mut open(fragment), out)?;
            }
            out.write_all(&tail)?;
        }
    }
    Ok(out.flush()?)
}

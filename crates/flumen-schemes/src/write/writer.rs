//! The writer that wraps every format's encoder.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use flumen_base::Result;
use flumen_kernels::size_of_columns;
use serde::{Deserialize, Serialize};

use super::buffer::drain;
use super::spelling;
use crate::compression::Compressor;
use crate::format::Format;
use crate::scheme::{Encoder, Frame, Joining, Scheme};
use crate::types;

/// The key in a fragment's metadata that names the sheet which its rows are for.
pub(crate) const SHEET_KEY: &str = "sheet";

/// Whether a [`RowWriter`] writes a whole file or a fragment of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteMode {
    /// A complete file.
    Whole,
    /// A part of a file, for [`Schemes::join`](crate::Schemes::join).
    Fragment,
}

/// Writes a file or a fragment.
pub trait RowWriter: Send {
    /// Writes some rows. Columns are matched by position.
    fn write(&mut self, rows: &RecordBatch) -> Result<()>;

    /// Writes rows that were prepared for this writer's format and schema. Do not mix this with
    /// [`Self::write`] in one file.
    fn append(&mut self, rows: EncodedRows) -> Result<()>;

    /// Completes the file, and flushes it.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Rows that have been encoded as far as their format allows without the rest of the file.
pub struct EncodedRows(PreparedState);

enum PreparedState {
    Encoded(Vec<u8>),
    Plain(RecordBatch),
}

impl EncodedRows {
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
            return Ok(Self(PreparedState::Plain(rows)));
        }
        let mut bytes = Vec::with_capacity(size_of_columns(rows.columns())?);
        let mut encoder = spelling::encoder(scheme, format, &schema)?;
        encoder.encode(&renamed(&rows, &schema)?, &mut bytes)?;
        encoder.finish(&mut bytes)?;
        Ok(Self(PreparedState::Encoded(bytes)))
    }
}

/// The same columns under the writer's schema.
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

/// The schema with every field nullable and no metadata, so that neither affects the bytes that are
/// written.
pub(crate) fn plain_schema(schema: &Schema) -> SchemaRef {
    let plain = |field: &FieldRef| types::field(field.name(), field.data_type().clone());
    Arc::new(Schema::new(
        schema.fields().iter().map(plain).collect::<Vec<_>>(),
    ))
}

/// A format's encoder, with its frame and the compression around it.
pub(crate) struct FormatWriter<W: Write> {
    schema: SchemaRef,
    encoder: Box<dyn Encoder>,
    out: Compressor<W>,
    frame: Frame,
    has_appended: bool,
}

impl<W: Write + Send> FormatWriter<W> {
    pub fn new(
        scheme: &dyn Scheme,
        format: &Format,
        schema: &Schema,
        piece: WriteMode,
        out: W,
    ) -> Result<Self> {
        let schema = plain_schema(schema);
        let mut encoder = spelling::encoder(scheme, format, &schema)?;
        let mut compression = format.compression;
        let mut frame = Frame::default();
        match (spelling::joining(scheme, format, &schema)?, piece) {
            (Joining::Concatenate(whole_frame), WriteMode::Whole) => frame = whole_frame,
            (Joining::Concatenate(whole_frame), WriteMode::Fragment) => {
                frame.between = whole_frame.between
            }
            (Joining::Reencode, WriteMode::Fragment) => {
                encoder = Box::new(FragmentEncoder::new(format, &schema)?);
                compression = None;
            }
            (Joining::Splice(_), WriteMode::Fragment) => compression = None,
            (_, WriteMode::Whole) => {}
        }
        let mut out = Compressor::new(compression, out)?;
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

impl<W: Write + Send> RowWriter for FormatWriter<W> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.encoder
            .encode(&renamed(rows, &self.schema)?, &mut self.out)
    }

    fn append(&mut self, rows: EncodedRows) -> Result<()> {
        let bytes = match rows.0 {
            PreparedState::Encoded(bytes) => bytes,
            PreparedState::Plain(rows) => return self.write(&rows),
        };
        if self.has_appended {
            self.out.write_all(&self.frame.between)?;
        }
        self.has_appended = true;
        Ok(self.out.write_all(&bytes)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.encoder.finish(&mut self.out)?;
        self.out.write_all(&self.frame.tail)?;
        Ok(self.out.finish()?.flush()?)
    }
}

/// Encodes a fragment as an Arrow stream, for formats whose own output cannot be joined.
struct FragmentEncoder(StreamWriter<Vec<u8>>);

impl FragmentEncoder {
    fn new(format: &Format, schema: &Schema) -> Result<Self> {
        let sheet = format.sheet().map(|name| (SHEET_KEY.into(), name.into()));
        let schema = schema.clone().with_metadata(sheet.into_iter().collect());
        Ok(Self(StreamWriter::try_new(Vec::new(), &schema)?))
    }
}

impl Encoder for FragmentEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        self.0.write(rows)?;
        drain(self.0.get_mut(), out)
    }

    fn finish(self: Box<Self>, out: &mut (dyn Write + Send)) -> Result<()> {
        drain(&mut self.0.into_inner()?, out)
    }
}

//! Avro's object container files, which one task reads from the start.

use std::io::{BufReader, Write};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::BatchCoalescer;
use arrow::datatypes::{DataType, Schema, SchemaRef, Time64NanosecondType, TimeUnit};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::errors::AvroError;
use arrow_avro::reader::{Reader, ReaderBuilder};
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::{AvroFormat, AvroOcfFormat};
use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;

use super::guarded::GuardedInput;
use super::row_groups::{BATCH_ROWS, layout_of_schema};
use super::storable::{store, stored_schema};
use super::typed_columns::TypedColumns;
use crate::format::{Codec, Format};
use crate::input::{Input, InputCursor, read_range};
use crate::layout::Layout;
use crate::limits::SAMPLE_BYTES;
use crate::scheme::{Block, Decoder, Encoder, Scheme, Split};
use crate::source::Source;
use crate::types::{field, widen};

/// The marker that ends the header and each block. The library would draw one at random, and the
/// same rows must give the same bytes.
const SYNC_MARKER: [u8; 16] = 0x9d3c_51e7_a80b_46f2_b174_0ec9_63da_285f_u128.to_be_bytes();

pub(crate) struct AvroScheme;

impl Scheme for AvroScheme {
    fn name(&self) -> &str {
        "avro"
    }

    fn extensions(&self) -> &[&str] {
        &["avro"]
    }

    fn recognises(&self, head: &[u8]) -> bool {
        head.starts_with(b"Obj\x01")
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        let file = GuardedInput::new(source, "Avro")?;
        let reader = open(&file)?;
        // The library drops a last block that is cut off, and says nothing.
        let marker = reader.avro_header().sync();
        let start = file.size().saturating_sub(marker.len() as u64);
        if read_range(file.as_ref(), start, marker.len())? != marker {
            return Err(
                Error::data("the Avro file is cut off in the middle of a block")
                    .with_hint("copy it again; if it may still be growing, set `settle`"),
            );
        }
        layout_of_schema(&reader.schema(), options)
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        let file = GuardedInput::new(source, "Avro")?;
        Ok(Box::new(AvroDecoder {
            reader: open(&file)?,
            file,
            columns: TypedColumns::new(layout, &split.columns)?,
            wanted: split.columns,
        }))
    }

    fn encoder(&self, format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        let codec = match format.codec.unwrap_or(Codec::Snappy) {
            Codec::None => None,
            Codec::Snappy => Some(CompressionCodec::Snappy),
            Codec::Zstd => Some(CompressionCodec::ZStandard),
            Codec::Gzip => Some(CompressionCodec::Deflate),
            _ => return Err(format.unknown_codec("`snappy`, `zstd`, `gzip` or `none`")),
        };
        Ok(Box::new(AvroEncoder::new(schema, codec)?))
    }
}

fn open(file: &Arc<GuardedInput>) -> Result<Reader<BufReader<InputCursor>>> {
    let bytes = BufReader::with_capacity(SAMPLE_BYTES, InputCursor::new(file.clone(), 0));
    file.run(|| {
        ReaderBuilder::new()
            .with_batch_size(BATCH_ROWS)
            .build(bytes)
    })
}

struct AvroDecoder {
    file: Arc<GuardedInput>,
    reader: Reader<BufReader<InputCursor>>,
    wanted: Vec<usize>,
    columns: TypedColumns,
}

impl Decoder for AvroDecoder {
    fn next(&mut self) -> Result<Option<Block<'_>>> {
        let Some(rows) = self.file.run(|| self.reader.next().transpose())? else {
            return Ok(None);
        };
        let rows = self.columns.convert(rows.project(&self.wanted)?)?;
        Ok(Some(Block::Rows(rows)))
    }
}

/// Whether Avro cannot hold this type, which is then stored as text.
fn lacks(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(members) => !members.iter().all(|member| is_name(member.name())),
        DataType::Interval(_)
        | DataType::Duration(_)
        | DataType::Union(..)
        | DataType::Map(..)
        | DataType::Time64(TimeUnit::Nanosecond)
        | DataType::Decimal128(_, ..0) => true,
        _ => false,
    }
}

/// Whether Avro allows this name for a field. The library would silently change any other.
fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Returns an error if a time of day is finer than the microseconds that Avro holds.
fn refuse_nanoseconds(rows: &RecordBatch) -> Result<()> {
    for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        if let Some(times) = values.as_primitive_opt::<Time64NanosecondType>()
            && times.iter().flatten().any(|nanos| nanos % 1000 != 0)
        {
            return Err(Error::data(format!(
                "a time in `{}` is finer than Avro's microseconds",
                field.name()
            ))
            .with_hint("cast it to text, or write `parquet`"));
        }
    }
    Ok(())
}

/// Makes the library write blocks that end in [`SYNC_MARKER`], and no header.
#[derive(Debug, Default)]
struct BareBlocks;

impl AvroFormat for BareBlocks {
    const NEEDS_PREFIX: bool = false;

    fn start_stream<W: Write>(
        &mut self,
        _out: &mut W,
        _schema: &Schema,
        _codec: Option<CompressionCodec>,
    ) -> Result<(), AvroError> {
        Ok(())
    }

    fn sync_marker(&self) -> Option<&[u8; 16]> {
        Some(&SYNC_MARKER)
    }
}

/// Writes blocks of one size, so that the file's bytes do not depend on how the rows arrived.
struct AvroEncoder {
    builder: WriterBuilder,
    /// The header, until it has been written.
    header: Vec<u8>,
    pending: BatchCoalescer,
}

impl AvroEncoder {
    fn new(schema: &Schema, codec: Option<CompressionCodec>) -> Result<Self> {
        let mut fields = Vec::new();
        for original in schema.fields() {
            let name = original.name();
            if !is_name(name) {
                return Err(
                    Error::mistake(format!("`{name}` cannot name a field in Avro")).with_hint(
                        "`rename` it with only A to Z, digits and `_`, and no digit first",
                    ),
                );
            }
            let data_type = match widen(original.data_type()) {
                DataType::Time64(_) => DataType::Time64(TimeUnit::Microsecond),
                other => other,
            };
            fields.push(field(name, data_type));
        }
        let schema = stored_schema(&Schema::new(fields), lacks);
        let builder = WriterBuilder::new(schema.as_ref().clone()).with_compression(codec);
        let writer = builder.clone().build::<_, AvroOcfFormat>(Vec::new());
        let writer = writer.map_err(|error| {
            Error::mistake(format!("these fields cannot be written as Avro: {error}"))
                .with_hint("cast them to text")
        })?;
        let mut header = writer.into_inner();
        header.truncate(header.len() - SYNC_MARKER.len());
        header.extend(SYNC_MARKER);
        Ok(Self {
            builder,
            header,
            pending: BatchCoalescer::new(schema, BATCH_ROWS),
        })
    }

    fn write_completed(&mut self, out: &mut (dyn Write + Send)) -> Result<()> {
        out.write_all(&std::mem::take(&mut self.header))?;
        while let Some(rows) = self.pending.next_completed_batch() {
            let block = self
                .block(&rows)
                .map_err(|error| Error::data(format!("it cannot be written as Avro: {error}")))?;
            out.write_all(&block)?;
        }
        Ok(())
    }

    fn block(&self, rows: &RecordBatch) -> Result<Vec<u8>, AvroError> {
        let mut writer = self.builder.clone().build::<_, BareBlocks>(Vec::new())?;
        writer.write(rows)?;
        Ok(writer.into_inner())
    }
}

impl Encoder for AvroEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        refuse_nanoseconds(rows)?;
        self.pending
            .push_batch(store(rows, &self.pending.schema())?)?;
        self.write_completed(out)
    }

    fn finish(mut self: Box<Self>, out: &mut (dyn Write + Send)) -> Result<()> {
        self.pending.finish_buffered_batch()?;
        self.write_completed(out)
    }
}

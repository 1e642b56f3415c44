//! Joins fragments that were written in parallel into one file.

use std::io::{self, BufReader, BufWriter, Write};
use std::sync::Arc;

use arrow::datatypes::Schema;
use arrow::ipc::reader::StreamReader;
use flumen_base::Result;

use super::buffer::FLUSH_BYTES;
use super::spelling;
use super::writer::{FormatWriter, RowWriter, WriteMode, plain_schema};
use crate::compression::{Compression, Compressor};
use crate::format::Format;
use crate::input::{Input, InputCursor};
use crate::scheme::{Frame, Joining, Scheme};

/// Makes one file of `fragments`, in the way that the scheme asks for.
pub(crate) fn join_fragments(
    scheme: &dyn Scheme,
    format: &Format,
    schema: &Schema,
    fragments: &[Arc<dyn Input>],
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let fragments: Vec<_> = fragments
        .iter()
        .filter(|fragment| fragment.size() > 0)
        .cloned()
        .collect();
    match spelling::joining(scheme, format, schema)? {
        Joining::Reencode => {
            let mut writer = Box::new(FormatWriter::new(
                scheme,
                format,
                schema,
                WriteMode::Whole,
                out,
            )?);
            for fragment in &fragments {
                for rows in StreamReader::try_new(open_fragment(fragment), None)? {
                    writer.write(&rows?)?;
                }
            }
            return writer.finish();
        }
        Joining::Splice(splice) => {
            let buffered = BufWriter::with_capacity(FLUSH_BYTES, &mut *out);
            let mut compressor = Compressor::new(format.compression, buffered)?;
            splice(&plain_schema(schema), &fragments, &mut compressor)?;
            compressor.finish()?.flush()?;
        }
        Joining::Concatenate(frame) => concatenate(&frame, format.compression, &fragments, out)?,
    }
    Ok(out.flush()?)
}

/// Copies the fragments as they are. They are compressed already, so each part of the frame is
/// compressed as a member of its own.
fn concatenate(
    frame: &Frame,
    compression: Option<Compression>,
    fragments: &[Arc<dyn Input>],
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let compress = |bytes: &[u8]| -> Result<Vec<u8>> {
        let mut compressor = Compressor::new(compression, Vec::new())?;
        compressor.write_all(bytes)?;
        compressor.finish()
    };
    let member = |bytes: &[u8]| {
        if bytes.is_empty() {
            Ok(Vec::new())
        } else {
            compress(bytes)
        }
    };
    let empty_member = compress(&[])?;
    let head = member(&frame.head)?;
    let between = member(&frame.between)?;
    let tail = member(&frame.tail)?;
    let with_rows: Vec<_> = fragments
        .iter()
        .filter(|fragment| fragment.size() != empty_member.size())
        .collect();

    // A compressed file needs at least one member to be valid.
    if head.is_empty() && with_rows.is_empty() {
        out.write_all(&empty_member)?;
    }
    out.write_all(&head)?;
    for (index, fragment) in with_rows.into_iter().enumerate() {
        if index > 0 {
            out.write_all(&between)?;
        }
        io::copy(&mut open_fragment(fragment), out)?;
    }
    Ok(out.write_all(&tail)?)
}

fn open_fragment(fragment: &Arc<dyn Input>) -> BufReader<InputCursor> {
    BufReader::with_capacity(FLUSH_BYTES, InputCursor::new(fragment.clone(), 0))
}

//! Applies a sink's [`TextSpelling`] around the encoder of a text format.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use flumen_base::{Error, Result};

use super::print::to_text;
use crate::dialect::find_encoding;
use crate::excerpt::excerpt;
use crate::format::{Format, TextSpelling, needs_formula_guard};
use crate::scheme::{Encoder, Joining, Scheme};
use crate::types::{field, widen};

/// The scheme's encoder, with the format's spelling.
pub(super) fn encoder(
    scheme: &dyn Scheme,
    format: &Format,
    schema: &SchemaRef,
) -> Result<Box<dyn Encoder>> {
    let usual = scheme.encoder(format, schema)?;
    if format.spelling == TextSpelling::default() {
        return Ok(usual);
    }
    Ok(Box::new(RespellingEncoder {
        usual,
        spelling: format.spelling.clone(),
        text: Vec::new(),
    }))
}

/// The scheme's way of joining fragments, with the format's spelling in the header.
pub(super) fn joining(scheme: &dyn Scheme, format: &Format, schema: &Schema) -> Result<Joining> {
    let spelling = &format.spelling;
    let mut joining = if spelling.spreadsheet {
        let renamed = |own: &FieldRef| field(&without_formula(own.name()), own.data_type().clone());
        let fields: Vec<_> = schema.fields().iter().map(renamed).collect();
        scheme.joining(format, &Schema::new(fields))
    } else {
        scheme.joining(format, schema)
    };
    if let Joining::Concatenate(frame) = &mut joining {
        if spelling.has_byte_order_mark() {
            frame.head.splice(..0, "\u{feff}".bytes());
        }
        frame.head = transcode(&frame.head, spelling)?.into_owned();
    }
    Ok(joining)
}

struct RespellingEncoder {
    usual: Box<dyn Encoder>,
    spelling: TextSpelling,
    text: Vec<u8>,
}

impl RespellingEncoder {
    fn respell(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let respell: fn(&str) -> Cow<'_, str> = match widen(values.data_type()) {
            DataType::Float64 | DataType::Decimal128(..) | DataType::Decimal256(..)
                if self.spelling.decimal_comma =>
            {
                |number| number.replace('.', ",").into()
            }
            DataType::Utf8 if self.spelling.spreadsheet => without_formula,
            _ => return Ok(values.clone()),
        };
        let text = to_text(values)?;
        let respelled: StringArray = text.iter().map(|value| value.map(respell)).collect();
        Ok(Arc::new(respelled))
    }
}

impl Encoder for RespellingEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        let mut columns = Vec::new();
        for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            columns.push((field.name(), self.respell(values)?));
        }
        self.text.clear();
        self.usual
            .encode(&RecordBatch::try_from_iter(columns)?, &mut self.text)?;
        Ok(out.write_all(&transcode(&self.text, &self.spelling)?)?)
    }

    fn finish(self: Box<Self>, out: &mut (dyn Write + Send)) -> Result<()> {
        let mut rest = Vec::new();
        self.usual.finish(&mut rest)?;
        Ok(out.write_all(&transcode(&rest, &self.spelling)?)?)
    }
}

/// Puts an apostrophe before text that a spreadsheet would take for a formula.
fn without_formula(text: &str) -> Cow<'_, str> {
    if needs_formula_guard(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// Converts UTF-8 to the sink's encoding. A character that the encoding lacks is an error.
fn transcode<'a>(utf8: &'a [u8], spelling: &TextSpelling) -> Result<Cow<'a, [u8]>> {
    let Some(label) = &spelling.encoding else {
        return Ok(utf8.into());
    };
    let encoding = find_encoding(label)?;
    let text = str::from_utf8(utf8).map_err(Error::internal)?;
    // The library only reads UTF-16.
    if encoding == UTF_16LE {
        return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
    } else if encoding == UTF_16BE {
        return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
    }
    encode_exactly(text, encoding, label).ok_or_else(|| unwritable(text, encoding, label))
}

/// The bytes of `text`, if they read back as the same text. The Japanese encoders put a like
/// character in the place of some that they lack, such as a backslash for `¥`, and do not report it.
fn encode_exactly<'a>(
    text: &'a str,
    encoding: &'static Encoding,
    label: &str,
) -> Option<Cow<'a, [u8]>> {
    let (bytes, _, has_errors) = encoding.encode(text);
    let is_exact = !has_errors
        && (label == encoding.name() || fits_standard(&bytes, label))
        && (encoding.is_single_byte() || encoding.decode_without_bom_handling(&bytes).0 == text);
    is_exact.then_some(bytes)
}

/// Whether text in a Windows code page keeps to the standard `label`, which the code page extends.
/// The ISO standards have no characters from 0x80 to 0x9F, where Windows puts `€` and curly quotes.
fn fits_standard(bytes: &[u8], label: &str) -> bool {
    if matches!(label, "ASCII" | "US-ASCII" | "ANSI_X3.4-1968") {
        return bytes.is_ascii();
    }
    !bytes.iter().any(|byte| (0x80..0xa0).contains(byte))
}

fn unwritable(text: &str, encoding: &'static Encoding, label: &str) -> Error {
    let is_unwritable = |text: &&str| encode_exactly(text, encoding, label).is_none();
    let line = text.lines().find(is_unwritable).unwrap_or(text);
    let character = line.matches(|_| true).find(is_unwritable).unwrap_or(line);
    Error::data(format!(
        "{label} has no `{character}`, which is in `{}`",
        excerpt(line.as_bytes())
    ))
    .with_hint("`replace` it, or leave `encoding` out to write UTF-8")
}

//! Rows to delimited text, with the fewest quotes.

use std::io::Write;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use flumen_graph::Result;

use crate::Encoder;
use crate::write::{FLUSH_BYTES, Printer, to_text};

pub(super) struct RowEncoder {
    delimiter: Vec<u8>,
    text: Vec<u8>,
}

enum Values {
    /// None needs quotes.
    Bare(Printer),
    Checked(StringArray),
}

impl RowEncoder {
    pub fn new(delimiter: &str) -> Self {
        Self { delimiter: delimiter.into(), text: Vec::new() }
    }

    pub fn header(mut self, schema: &Schema) -> Vec<u8> {
        for (index, field) in schema.fields().iter().enumerate() {
            self.text.extend_from_slice(if index > 0 { &self.delimiter } else { &[] });
            self.push_checked(field.name().as_bytes());
        }
        self.text.push(b'\n');
        self.text
    }

    /// Whether a byte of `text` calls for quotes. It has no early exit, so that it vectorises.
    #[inline(always)]
    fn has_special(&self, text: &[u8]) -> bool {
        let delimiter = self.delimiter[0];
        text.iter()
            .fold(false, |any, &byte| any | (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r'))
    }

    fn prepare(&self, array: &ArrayRef) -> Result<Values> {
        let printer = Printer::new(array)?;
        let in_numbers = self.delimiter[0].is_ascii_alphanumeric() || b"+-.:".contains(&self.delimiter[0]);
        let bare = match printer.text() {
            Some((text, bytes)) => !self.has_special(bytes) && text.iter().all(|value| value != Some("")),
            None => !in_numbers && !printer.is_nested(),
        };
        Ok(if bare { Values::Bare(printer) } else { Values::Checked(to_text(array)?) })
    }

    fn push_checked(&mut self, value: &[u8]) {
        if !value.is_empty() && !self.has_special(value) {
            return self.text.extend_from_slice(value);
        }
        self.text.push(b'"');
        let mut copied = 0;
        // Each quote ends one piece and starts the next, and so is doubled.
        for quote in memchr::memchr_iter(b'"', value) {
            self.text.extend_from_slice(&value[copied..=quote]);
            copied = quote;
        }
        self.text.extend_from_slice(&value[copied..]);
        self.text.push(b'"');
    }
}

impl Encoder for RowEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        let columns = rows.columns().iter().map(|array| self.prepare(array)).collect::<Result<Vec<_>>>()?;
        for row in 0..rows.num_rows() {
            for values in &columns {
                match values {
                    Values::Bare(printer) => printer.push_plain(row, &mut self.text),
                    Values::Checked(text) if text.is_valid(row) => self.push_checked(text.value(row).as_bytes()),
                    Values::Checked(_) => {}
                }
                match self.delimiter[..] {
                    [byte] => self.text.push(byte),
                    _ => self.text.extend_from_slice(&self.delimiter),
                }
            }
            self.text.truncate(self.text.len() - self.delimiter.len() * usize::from(!columns.is_empty()));
            self.text.push(b'\n');
            if self.text.len() >= FLUSH_BYTES || row + 1 == rows.num_rows() {
                out.write_all(&self.text)?;
                self.text.clear();
            }
        }
        Ok(())
    }
}

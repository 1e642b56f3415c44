//! Writes each row as a JSON object.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use flumen_base::Result;
use flumen_kernels::LineBuilder;

use super::flat_objects::FlatObjects;
use crate::scheme::Encoder;
use crate::write::buffer::{FLUSH_BYTES, drain};
use crate::write::print::ValuePrinter;

pub(super) struct JsonEncoder {
    schema: SchemaRef,
    /// Whether the objects are elements of an array. Its brackets come from the scheme's frame.
    document: bool,
    started: bool,
    lines: LineBuilder,
    text: Vec<u8>,
}

impl JsonEncoder {
    pub fn new(schema: SchemaRef, document: bool) -> Self {
        Self {
            schema,
            document,
            started: false,
            lines: LineBuilder::default(),
            text: Vec::new(),
        }
    }
}

impl Encoder for JsonEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        if !self.document
            && let Some(lines) = FlatObjects::new(self.schema.fields(), rows.columns())?
        {
            let mut left = 0..rows.num_rows();
            while !left.is_empty() {
                left.start += lines.print(left.clone(), &mut self.lines, &mut self.text);
                if self.text.len() >= FLUSH_BYTES || left.is_empty() {
                    drain(&mut self.text, out)?;
                }
            }
            return Ok(());
        }
        let printer = ValuePrinter::of_rows(self.schema.fields(), rows.columns())?;
        for row in 0..rows.num_rows() {
            if self.document {
                self.text
                    .extend_from_slice(if self.started { b",\n" } else { b"\n" });
            }
            printer.push_json(row, &mut self.text);
            if !self.document {
                self.text.push(b'\n');
            }
            self.started = true;
            if self.text.len() >= FLUSH_BYTES || row + 1 == rows.num_rows() {
                drain(&mut self.text, out)?;
            }
        }
        Ok(())
    }
}

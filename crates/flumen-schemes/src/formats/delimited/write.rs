//! Rows to delimited text, with the fewest quotes. Columns are printed one at a time, and then interleaved.

use std::io::Write;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use flumen_graph::Result;

use crate::Encoder;
use crate::kernels::strings::{Texts, interleave};
use crate::write::{Printer, push_value, to_text};

/// The cells printed at a time, which stay in the cache until they are interleaved.
const RUN_CELLS: usize = 8192;
const LEAST_RUN_ROWS: usize = 16;

pub(super) struct RowEncoder {
    delimiter: Vec<u8>,
    columns: Vec<Texts>,
    text: Vec<u8>,
}

enum Values {
    /// None needs quotes.
    Bare(Printer),
    /// With whether each does.
    Mixed(StringArray, Vec<bool>),
}

impl RowEncoder {
    pub fn new(delimiter: &str) -> Self {
        Self { delimiter: delimiter.into(), columns: Vec::new(), text: Vec::new() }
    }

    pub fn header(&self, schema: &Schema) -> Vec<u8> {
        let names = StringArray::from_iter_values(schema.fields().iter().map(|field| field.name()));
        let mut header = Vec::new();
        for (index, quoted) in self.need_quotes(&names).into_iter().enumerate() {
            header.extend_from_slice(if index > 0 { &self.delimiter } else { &[] });
            push(&mut header, &names, index, quoted);
        }
        header.push(b'\n');
        header
    }

    /// Which values need quotes. It searches them all at once, as most have nothing to find.
    fn need_quotes(&self, text: &StringArray) -> Vec<bool> {
        let offsets = text.value_offsets();
        let mut quoted: Vec<bool> = offsets.windows(2).map(|ends| ends[0] == ends[1]).collect();
        let (first, bytes) = (offsets[0] as usize, &text.value_data()[..offsets[text.len()] as usize]);
        for [one, other] in [[self.delimiter[0], b'"'], [b'\n', b'\r']] {
            let mut row = 0;
            for at in memchr::memchr2_iter(one, other, &bytes[first..]) {
                row += offsets[row + 1..].iter().take_while(|end| **end as usize <= first + at).count();
                quoted[row] = true;
            }
        }
        text.nulls().into_iter().flatten().zip(&mut quoted).for_each(|(valid, quoted)| *quoted &= valid);
        quoted
    }

    fn prepare(&self, array: &ArrayRef) -> Result<Values> {
        let printer = Printer::new(array)?;
        let usual_delimiter =
            matches!(self.delimiter[..], [byte] if !byte.is_ascii_alphanumeric() && !b"+-.:".contains(&byte));
        let text = match printer.text() {
            Some(text) => text.clone(),
            None if usual_delimiter && !printer.is_nested() => return Ok(Values::Bare(printer)),
            None => to_text(array)?,
        };
        let quoted = self.need_quotes(&text);
        Ok(if usual_delimiter && printer.text().is_some() && !quoted.contains(&true) {
            Values::Bare(printer)
        } else {
            Values::Mixed(text, quoted)
        })
    }
}

#[inline(always)]
fn push(out: &mut Vec<u8>, text: &StringArray, row: usize, quoted: bool) {
    if !quoted {
        return push_value(out, text, row);
    }
    let (value, mut copied) = (text.value(row).as_bytes(), 0);
    out.push(b'"');
    // Each quote ends one piece and starts the next, and so is doubled.
    for quote in memchr::memchr_iter(b'"', value) {
        out.extend_from_slice(&value[copied..=quote]);
        copied = quote;
    }
    out.extend_from_slice(&value[copied..]);
    out.push(b'"');
}

impl Encoder for RowEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        let columns = rows.columns().iter().map(|array| self.prepare(array)).collect::<Result<Vec<_>>>()?;
        self.columns.resize_with(columns.len(), Texts::default);
        let step = (RUN_CELLS / columns.len().max(1)).max(LEAST_RUN_ROWS);
        for start in (0..rows.num_rows()).step_by(step) {
            let run = start..rows.num_rows().min(start + step);
            for (index, (values, texts)) in columns.iter().zip(&mut self.columns).enumerate() {
                let after = if index + 1 < columns.len() { &self.delimiter[..] } else { b"\n" };
                match values {
                    Values::Bare(printer) => printer.fill_plain(run.clone(), after[0], texts),
                    Values::Mixed(text, quoted) => texts.fill(run.clone(), |row, out| {
                        if text.is_valid(row) {
                            push(out, text, row, quoted[row]);
                        }
                        after.iter().for_each(|byte| out.push(*byte));
                    }),
                }
            }
            interleave(&self.columns, &mut self.text);
            out.write_all(&self.text)?;
        }
        Ok(())
    }
}

//! Rows to delimited text, with the fewest quotes.

use std::io::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use flumen_graph::Result;
use flumen_kernels::{LineBuilder, MAX_VALUE_BYTES, ValueWriter};

use crate::Encoder;
use crate::write::{FLUSH_BYTES, Printer, drain, to_text};

pub(super) struct RowEncoder {
    delimiter: Vec<u8>,
    lines: LineBuilder,
    text: Vec<u8>,
}

/// A column, and the most bytes that one of its values takes.
enum Values {
    /// None needs quotes.
    Bare(Printer, usize),
    /// With whether each does.
    Mixed(StringArray, Vec<bool>, usize),
}

impl RowEncoder {
    pub fn new(delimiter: &str) -> Self {
        Self {
            delimiter: delimiter.into(),
            lines: LineBuilder::default(),
            text: Vec::new(),
        }
    }

    pub fn header(mut self, schema: &Schema) -> Vec<u8> {
        let names = schema
            .fields()
            .iter()
            .map(|field| self.values(StringArray::from_iter_values([field.name()]), None));
        self.print(&names.collect::<Vec<_>>(), 0..1);
        self.text
    }

    /// Which values need quotes. It searches them all at once, as most have nothing to find.
    fn need_quotes(&self, text: &StringArray) -> Vec<bool> {
        let offsets = text.value_offsets();
        let mut quoted: Vec<bool> = offsets.windows(2).map(|ends| ends[0] == ends[1]).collect();
        let (first, bytes) = (
            offsets[0] as usize,
            &text.value_data()[..offsets[text.len()] as usize],
        );
        for [one, other] in [[self.delimiter[0], b'"'], [b'\n', b'\r']] {
            let mut row = 0;
            for at in memchr::memchr2_iter(one, other, &bytes[first..]) {
                row += offsets[row + 1..]
                    .iter()
                    .take_while(|end| **end as usize <= first + at)
                    .count();
                quoted[row] = true;
            }
        }
        text.nulls()
            .into_iter()
            .flatten()
            .zip(&mut quoted)
            .for_each(|(valid, quoted)| *quoted &= valid);
        quoted
    }

    /// `bare` prints the text if none of it needs quotes.
    fn values(&self, text: StringArray, bare: Option<Printer>) -> Values {
        let (quoted, longest) = (
            self.need_quotes(&text),
            text.offsets().lengths().max().unwrap_or(0),
        );
        match bare {
            Some(printer) if !quoted.contains(&true) => Values::Bare(printer, longest + 1),
            _ => Values::Mixed(text, quoted, 2 * longest + 2),
        }
    }

    fn prepare(&self, array: &ArrayRef) -> Result<Values> {
        let printer = Printer::new(array)?;
        let usual_delimiter = matches!(self.delimiter[..], [byte] if !byte.is_ascii_alphanumeric() && !b"+-.:".contains(&byte));
        Ok(match printer.text() {
            None if usual_delimiter && !printer.is_nested() => {
                Values::Bare(printer, MAX_VALUE_BYTES)
            }
            None => self.values(to_text(array)?, None),
            Some(text) => self.values(text.clone(), usual_delimiter.then_some(printer)),
        })
    }

    /// Adds the lines of the first few of `rows` to the text, and says how many.
    fn print(&mut self, columns: &[Values], rows: Range<usize>) -> usize {
        let widths = columns
            .iter()
            .map(|(Values::Bare(_, widest) | Values::Mixed(.., widest))| {
                widest + self.delimiter.len()
            });
        let count = self.lines.start(rows.len(), widths.sum());
        for (index, values) in columns.iter().enumerate() {
            let after = if index + 1 < columns.len() {
                &self.delimiter[..]
            } else {
                b"\n"
            };
            match values {
                Values::Bare(printer, widest) => {
                    printer.add_to(&mut self.lines, rows.start, *widest, after[0])
                }
                Values::Mixed(text, quoted, _) => self.lines.append(|line, out| {
                    let row = rows.start + line;
                    if quoted[row] {
                        push_quoted(out, text.value(row).as_bytes());
                    } else if text.is_valid(row) {
                        let start = text.value_offsets()[row] as usize;
                        out.push_text::<MAX_VALUE_BYTES>(
                            &text.value_data()[start..],
                            text.value(row).len(),
                        );
                    }
                    after.iter().for_each(|byte| out.push(&[*byte]));
                }),
            }
        }
        self.lines.finish(&mut self.text);
        count
    }
}

fn push_quoted(out: &mut ValueWriter<'_>, value: &[u8]) {
    let mut copied = 0;
    out.push(b"\"");
    // Each quote ends one piece and starts the next, and so is doubled.
    for quote in memchr::memchr_iter(b'"', value) {
        out.push(&value[copied..=quote]);
        copied = quote;
    }
    out.push(&value[copied..]);
    out.push(b"\"");
}

impl Encoder for RowEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        let columns = rows
            .columns()
            .iter()
            .map(|array| self.prepare(array))
            .collect::<Result<Vec<_>>>()?;
        let mut left = 0..rows.num_rows();
        while !left.is_empty() {
            left.start += self.print(&columns, left.clone());
            if self.text.len() >= FLUSH_BYTES || left.is_empty() {
                drain(&mut self.text, out)?;
            }
        }
        Ok(())
    }
}

//! Writes rows as delimited text, quoting only the values that need it.

use std::io::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use flumen_base::Result;
use flumen_kernels::{LineBuilder, MAX_VALUE_BYTES, ValueWriter};

use crate::scheme::Encoder;
use crate::write::buffer::{FLUSH_BYTES, drain};
use crate::write::print::{ValuePrinter, to_text};

pub(super) struct DelimitedEncoder {
    delimiter: Vec<u8>,
    lines: LineBuilder,
    text: Vec<u8>,
}

/// A column of a batch, ready to be printed.
enum DelimitedValues {
    /// No value needs quotes.
    Bare(ValuePrinter),
    /// Text, with whether each value needs quotes.
    Mixed {
        text: StringArray,
        quoted: Vec<bool>,
    },
}

struct DelimitedColumn {
    values: DelimitedValues,
    /// An upper bound on the printed length of a value.
    widest: usize,
}

impl DelimitedEncoder {
    pub fn new(delimiter: &str) -> Self {
        Self {
            delimiter: delimiter.into(),
            lines: LineBuilder::default(),
            text: Vec::new(),
        }
    }

    /// The header line for `schema`.
    pub fn header(mut self, schema: &Schema) -> Vec<u8> {
        let names = schema
            .fields()
            .iter()
            .map(|field| self.values(StringArray::from_iter_values([field.name()]), None));
        self.print(&names.collect::<Vec<_>>(), 0..1);
        self.text
    }

    /// Which values need quotes. The bytes of all the values are searched at once, since most have
    /// nothing to find. Empty text is quoted to tell it from null.
    fn need_quotes(&self, text: &StringArray) -> Vec<bool> {
        let offsets = text.value_offsets();
        let mut quoted: Vec<bool> = offsets.windows(2).map(|ends| ends[0] == ends[1]).collect();
        let first = offsets[0] as usize;
        let bytes = &text.value_data()[..offsets[text.len()] as usize];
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
        if let Some(nulls) = text.nulls() {
            for (valid, quoted) in nulls.iter().zip(&mut quoted) {
                *quoted &= valid;
            }
        }
        quoted
    }

    /// Prepares a column of text. `bare` prints it if no value needs quotes.
    fn values(&self, text: StringArray, bare: Option<ValuePrinter>) -> DelimitedColumn {
        let quoted = self.need_quotes(&text);
        let longest = text.offsets().lengths().max().unwrap_or(0);
        match bare {
            Some(printer) if !quoted.contains(&true) => DelimitedColumn {
                values: DelimitedValues::Bare(printer),
                widest: longest + 1,
            },
            _ => DelimitedColumn {
                values: DelimitedValues::Mixed { text, quoted },
                widest: 2 * longest + 2,
            },
        }
    }

    fn prepare(&self, array: &ArrayRef) -> Result<DelimitedColumn> {
        let printer = ValuePrinter::new(array)?;
        // A delimiter of one byte that cannot occur in a number or a date.
        let usual_delimiter = match self.delimiter[..] {
            [byte] => !byte.is_ascii_alphanumeric() && !b"+-.:".contains(&byte),
            _ => false,
        };
        Ok(match printer.text() {
            None if usual_delimiter && !printer.is_nested() => DelimitedColumn {
                values: DelimitedValues::Bare(printer),
                widest: MAX_VALUE_BYTES,
            },
            None => self.values(to_text(array)?, None),
            Some(text) => self.values(text.clone(), usual_delimiter.then_some(printer)),
        })
    }

    /// Prints as many of the first `rows` as fit in one group of lines, and returns how many.
    fn print(&mut self, columns: &[DelimitedColumn], rows: Range<usize>) -> usize {
        let widths = columns
            .iter()
            .map(|column| column.widest + self.delimiter.len());
        let count = self.lines.start(rows.len(), widths.sum());
        for (index, column) in columns.iter().enumerate() {
            let after = if index + 1 < columns.len() {
                &self.delimiter[..]
            } else {
                b"\n"
            };
            match &column.values {
                DelimitedValues::Bare(printer) => {
                    printer.add_to(&mut self.lines, rows.start, column.widest, [after[0]])
                }
                DelimitedValues::Mixed { text, quoted } => self.lines.append(|line, out| {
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
                    for byte in after.iter() {
                        out.push(&[*byte]);
                    }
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

impl Encoder for DelimitedEncoder {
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

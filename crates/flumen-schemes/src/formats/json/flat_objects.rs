//! Prints JSON Lines a column at a time, as CSV is printed. This is a fast path for
//! [`ValuePrinter::push_json`], for batches in which no value is nested or needs an escape.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use flumen_base::Result;
use flumen_kernels::{LineBuilder, MAX_VALUE_BYTES};

use crate::json::push_string;
use crate::write::print::ValuePrinter;

/// The bytes that are copied at once for a key.
const SHORT_KEY: usize = 32;

pub(super) struct FlatObjects {
    members: Vec<FlatMember>,
    /// An upper bound on the length of a line.
    longest: usize,
}

struct FlatMember {
    /// The key, its colon and any opening quote, and then padding.
    before: Vec<u8>,
    is_quoted: bool,
    printer: ValuePrinter,
    widest: usize,
}

impl FlatObjects {
    /// Returns `None` if the columns need the general printer.
    pub fn new(fields: &Fields, columns: &[ArrayRef]) -> Result<Option<Self>> {
        let mut members = Vec::new();
        for (field, column) in fields.iter().zip(columns) {
            if field.data_type().is_nested() {
                return Ok(None);
            }
            let printer = ValuePrinter::new(column)?;
            let Some(is_quoted) = printer.has_plain_json() else {
                return Ok(None);
            };
            let mut before = if members.is_empty() {
                vec![b'{']
            } else {
                Vec::new()
            };
            push_string(&mut before, field.name().as_bytes());
            before.extend(if is_quoted { &b":\""[..] } else { b":" });
            before.extend([0; SHORT_KEY]);
            let longest = printer
                .text()
                .and_then(|text| text.offsets().lengths().max());
            members.push(FlatMember {
                before,
                is_quoted,
                widest: longest.map_or(MAX_VALUE_BYTES, |longest| longest + 1),
                printer,
            });
        }
        let widths = members
            .iter()
            .map(|member| member.before.len() + member.widest);
        let longest = widths.sum();
        Ok((!members.is_empty()).then_some(Self { members, longest }))
    }

    /// Prints as many of the first `rows` as fit in one group of lines, and returns how many.
    pub fn print(&self, rows: Range<usize>, lines: &mut LineBuilder, out: &mut Vec<u8>) -> usize {
        let count = lines.start(rows.len(), self.longest);
        for (index, member) in self.members.iter().enumerate() {
            let FlatMember {
                before, printer, ..
            } = member;
            let is_null = |line: usize| printer.is_null(rows.start + line);
            let len = before.len() - SHORT_KEY;
            lines.append(|line, out| {
                if is_null(line) {
                    out.push(&before[..len - usize::from(member.is_quoted)]);
                    out.push(b"null");
                } else {
                    out.push_text::<SHORT_KEY>(before, len);
                }
            });
            let end = if index + 1 < self.members.len() {
                b','
            } else {
                b'}'
            };
            if member.is_quoted {
                printer.add_to(lines, rows.start, member.widest, [b'"', end]);
            } else {
                printer.add_to(lines, rows.start, member.widest, [end]);
            }
        }
        lines.append(|_, out| out.push(b"\n"));
        lines.finish(out);
        count
    }
}

//! The scheme `xlsx`, and the detection of a sheet's layout.

use std::borrow::Cow;

use arrow::datatypes::SchemaRef;
use flumen_base::Result;
use flumen_graph::ReadOptions;

use super::decoder::{SheetDecoder, is_skipped};
use super::sheet::{SheetReader, SheetRow};
use super::write::SheetEncoder;
use crate::dialect::Dialect;
use crate::format::Format;
use crate::layout::{Column, Layout};
use crate::scheme::{Decoder, Encoder, Scheme, Split};
use crate::source::Source;
use crate::text::header;
use crate::text::header::{SAMPLE_ROWS, SampleRow};
use crate::text::table_start::{TableStart, find_table_start};

pub(crate) struct XlsxScheme;

impl Scheme for XlsxScheme {
    fn name(&self) -> &str {
        "xlsx"
    }

    fn extensions(&self) -> &[&str] {
        &["xlsx", "xlsm"]
    }

    fn recognises(&self, head: &[u8]) -> bool {
        let names = ["[Content_Types].xml", "_rels/", "xl/", "docProps/"];
        head.starts_with(b"PK\x03\x04")
            && names.iter().any(|name| {
                head.get(30..)
                    .is_some_and(|first| first.starts_with(name.as_bytes()))
            })
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        let mut dialect = Dialect::new(options)?;
        let sheet = SheetReader::open(source, dialect.sheet.as_deref())?;
        let mut layout = Layout::new(options.fields.iter().flatten().map(Column::untyped));
        if !sheet.others.is_empty() && dialect.sheet.is_none() {
            let others = sheet.others.join("`, `");
            layout.notes.push(format!(
                "read the sheet `{}`; set `sheet` to read `{others}`",
                sheet.name
            ));
        }
        dialect.sheet = Some(sheet.name.clone());
        let is_candidate = |row: &SheetRow| {
            row.line >= dialect.skip && (source.is_exact() || !is_skipped(row, &dialect))
        };
        let sample = sheet
            .filter(|row| row.as_ref().map_or(true, is_candidate))
            .take(SAMPLE_ROWS)
            .collect::<Result<Vec<_>>>()?;
        // A sheet is never cut, so its body is measured in lines and not in bytes.
        layout.body.start = dialect.skip as u64;

        let margin = |rows| if source.is_exact() { 0 } else { margin(rows) };
        dialect.margin = margin(&sample);
        if options.fields.is_none() && !sample.is_empty() {
            let rows = sample_rows(&sample);
            let table = if source.is_exact() {
                TableStart::at(&rows, 0)
            } else {
                find_table_start(&rows, options.skip.is_some())
            };
            if let Some(ambiguity) = table.ambiguity {
                return Err(ambiguity);
            }
            let first = table.header.start;
            let width = if source.is_exact() {
                sample[0].cells.len()
            } else {
                rows[first..]
                    .iter()
                    .map(SampleRow::extent)
                    .max()
                    .unwrap_or(0)
            };
            dialect.margin = margin(&sample[first..]);
            let columns = dialect.margin..width;
            layout.columns =
                header::columns(&table.names[columns.clone()], &dialect, source.is_exact())?;
            layout.notes.extend(table.notes);
            dialect.skip = rows[first].line;
            layout.body.start = dialect.skip as u64;
            for row in &sample[table.header] {
                let cells: Vec<_> = columns.clone().map(|column| row.text(column)).collect();
                layout.header.push(cells.join("\t"));
                layout.body.start = row.line as u64 + 1;
            }
        }
        Ok(Layout {
            first_line: layout.body.start + 1,
            dialect,
            ..layout
        })
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(SheetDecoder::new(source, layout, &split)?))
    }

    fn encoder(&self, format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(SheetEncoder::new(format.sheet(), schema)?))
    }
}

/// The number of empty columns to the left of a table. A row with a single value is a note, and may
/// stand in them.
fn margin(rows: &[SheetRow]) -> usize {
    let in_table = rows
        .iter()
        .take(1)
        .chain(rows.iter().filter(|row| row.filled().nth(1).is_some()));
    in_table
        .filter_map(|row| row.filled().next())
        .min()
        .unwrap_or(0)
}

/// The rows of a sample in the form that header detection takes, all as wide as the widest.
fn sample_rows(sample: &[SheetRow]) -> Vec<SampleRow<'_>> {
    let end = sample.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let rows = sample.iter().enumerate().map(|(index, row)| SampleRow {
        cells: (0..end)
            .map(|column| Cow::from(row.text(column).as_bytes()))
            .collect(),
        line: row.line,
        after_gap: index > 0 && row.line > sample[index - 1].line + 1,
    });
    rows.collect()
}

//! Excel workbooks. A sheet is read as delimited text is: titles, headers and types are worked out the same way.

mod sheet;
mod write;

use std::borrow::Cow;
use std::collections::VecDeque;

use arrow::datatypes::SchemaRef;
use flumen_graph::{ReadOptions, Result};
use flumen_kernels::TextCell;

use self::sheet::{Sheet, SheetRow};
use crate::text::header::{self, Row, SAMPLE_ROWS, wrong_width};
use crate::{
    Block, Column, Decoder, Dialect, Encoder, Format, Grid, Layout, Scheme, Source, Split,
};

pub(crate) struct Xlsx;

impl Scheme for Xlsx {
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
        let sheet = Sheet::open(source, dialect.sheet.as_deref())?;
        let mut layout = Layout::new(options.fields.iter().flatten().map(Column::untyped));
        if !sheet.others.is_empty() && dialect.sheet.is_none() {
            let others = sheet.others.join("`, `");
            layout.notes.push(format!(
                "read the sheet `{}`; set `sheet` to read `{others}`",
                sheet.name
            ));
        }
        dialect.sheet = Some(sheet.name.clone());
        let counts = |row: &SheetRow| {
            row.line >= dialect.skip && (source.is_exact() || !is_void(row, &dialect))
        };
        let sample = sheet
            .filter(|row| row.as_ref().map_or(true, counts))
            .take(SAMPLE_ROWS)
            .collect::<Result<Vec<_>>>()?;
        layout.body.start = dialect.skip as u64;

        let margin = |rows| if source.is_exact() { 0 } else { margin(rows) };
        dialect.margin = margin(&sample);
        if options.fields.is_none() && !sample.is_empty() {
            let rows = table(&sample);
            let header = if options.skip.is_some() || source.is_exact() {
                0
            } else {
                header::find(&rows)
            };
            let width = match source.is_exact() {
                true => sample[0].cells.len(),
                false => rows[header..].iter().map(Row::extent).max().unwrap_or(0),
            };
            dialect.margin = margin(&sample[header..]);
            layout.columns = header::columns(
                &rows[header].cells[dialect.margin..width],
                &dialect,
                source.is_exact(),
            )?;
            layout.notes.extend(
                header::notes(&rows, header)
                    .into_iter()
                    .filter(|_| !source.is_exact()),
            );
            dialect.skip = rows[header].line;
            layout.body.start = dialect.skip as u64 + 1;
        }
        Ok(Layout {
            first_line: layout.body.start + 1,
            dialect,
            ..layout
        })
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        let first = layout.body.start as usize;
        Ok(Box::new(SheetDecoder {
            sheet: Sheet::open(source, layout.dialect.sheet.as_deref())?,
            dialect: layout.dialect.clone(),
            width: layout.columns.len(),
            exact: source.is_exact(),
            first,
            next: first,
            held: VecDeque::new(),
            grid: Grid::new(&split.columns),
            block_size: split.block_size,
        }))
    }

    fn encoder(&self, format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(write::SheetEncoder::new(format.sheet(), schema)?))
    }
}

/// Whether a row has no values, or is a comment.
fn is_void(row: &SheetRow, dialect: &Dialect) -> bool {
    row.filled()
        .next()
        .is_none_or(|first| dialect.is_comment(row.text(first).as_bytes()))
}

/// The empty columns to the left of a table. A note on its own may stand in them.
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

/// The rows of a sample, all as wide as the widest.
fn table(sample: &[SheetRow]) -> Vec<Row<'_>> {
    let end = sample.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let rows = sample.iter().enumerate().map(|(index, row)| Row {
        cells: (0..end)
            .map(|column| Cow::from(row.text(column).as_bytes()))
            .collect(),
        line: row.line,
        after_gap: index > 0 && row.line > sample[index - 1].line + 1,
    });
    rows.collect()
}

struct SheetDecoder {
    sheet: Sheet,
    dialect: Dialect,
    width: usize,
    exact: bool,
    /// The line on which the body starts, from 0.
    first: usize,
    /// The line after the last that was added.
    next: usize,
    /// Rows that may yet turn out to be in the footer.
    held: VecDeque<SheetRow>,
    grid: Grid,
    block_size: usize,
}

impl SheetDecoder {
    fn add(&mut self, row: &SheetRow) {
        let Self {
            grid,
            first,
            width,
            exact,
            ..
        } = self;
        let gap = std::mem::replace(&mut self.next, row.line + 1)..row.line;
        match exact {
            true => gap.for_each(|line| grid.push((line - *first) as u64, "", &[])),
            false => grid.empty_rows += gap.len() as u64,
        }
        if !*exact && is_void(row, &self.dialect) {
            return;
        }
        let (line, columns) = (
            (row.line - *first) as u64,
            self.dialect.margin..self.dialect.margin + *width,
        );
        let (start, end) = (
            row.filled().next().unwrap_or(columns.start),
            row.filled().last().map_or(0, |last| last + 1),
        );
        let shown = start.min(columns.start)..end.max(columns.end);
        let record = shown
            .clone()
            .map(|column| row.text(column))
            .collect::<Vec<_>>()
            .join("\t");
        if shown != columns {
            let hint =
                "give its column a name in the header, or leave rows out with `skip` or `footer`";
            return grid.reject(
                line,
                &record,
                wrong_width(shown.len(), *width).with_hint(hint),
            );
        }
        grid.push_flagged(line, &record, |column| {
            match row.cells.get(columns.start + column)?.as_ref()? {
                // A cell with a style and no value is how empty text is written.
                (text, _) if text.is_empty() => exact.then_some(("", TextCell::QUOTED)),
                (text, flags) => Some((text, *flags)),
            }
        });
    }
}

impl Decoder for SheetDecoder {
    fn next(&mut self) -> Result<Option<Block<'_>>> {
        self.grid.clear();
        while self.grid.size() < self.block_size
            && let Some(row) = self.sheet.next().transpose()?
        {
            if row.line >= self.next && (self.exact || row.filled().next().is_some()) {
                let last = row.line;
                self.held.push_back(row);
                while let Some(row) = self
                    .held
                    .pop_front_if(|row| row.line + self.dialect.footer <= last)
                {
                    self.add(&row);
                }
            }
        }
        Ok((self.grid.size() > 0).then_some(Block::Text(&mut self.grid)))
    }
}

//! Plain text: a record per line, with the one field `line`.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use flumen_graph::{Error, ReadOptions, Result};
use flumen_kernels::TextCell;

use crate::grid::Record;
use crate::limits::excerpt;
use crate::text::{self, Progress, Syntax, TextDecoder};
use crate::write::to_text;
use crate::{
    Column, Decoder, Dialect, Encoder, Format, Frame, Grid, Joining, Layout, Scheme, Source, Split,
};

pub(crate) struct Lines;

impl Scheme for Lines {
    fn name(&self) -> &str {
        "lines"
    }

    fn extensions(&self) -> &[&str] {
        &["txt", "log"]
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        let name = match options.fields.as_deref() {
            None => "line",
            Some([name]) => name,
            Some(_) => {
                return Err(Error::mistake(
                    "the format `lines` has one field, but `fields` names several",
                )
                .with_hint("set `format: csv`, and `delimiter` if it is an unusual one"));
            }
        };
        let layout = |dialect| Layout {
            dialect,
            ..Layout::new([Column::typed(name, DataType::Utf8)])
        };
        text::inspect(source, options, |_, dialect| Ok(Some(layout(dialect))))
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        TextDecoder::open(source, layout, &split, ByLine::new(layout, Self))
    }

    fn encoder(&self, _format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        if schema.fields().len() != 1 {
            return Err(Error::mistake(format!(
                "the format `lines` holds one field, not {}",
                schema.fields().len()
            ))
            .with_hint("`select` one, or set `format` to another such as `tsv`"));
        }
        Ok(Box::new(Self))
    }

    fn joining(&self, _format: &Format, _schema: &Schema) -> Joining {
        Joining::Concatenate(Frame::default())
    }
}

impl LineSyntax for Lines {
    #[inline(always)]
    fn add(&mut self, grid: &mut Grid, record: Record) {
        grid.records.push(record);
        if let Some(cells) = grid.columns.first_mut() {
            cells.push(TextCell::new(
                record.start as usize,
                record.end as usize,
                TextCell::QUOTED,
            ));
        }
    }
}

impl Encoder for Lines {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        let mut text = Vec::new();
        for line in to_text(rows.column(0))?
            .iter()
            .map(|line| line.unwrap_or_default().as_bytes())
        {
            if line.contains(&b'\n') {
                return Err(Error::data(format!(
                    "`{}` holds a line end, so it cannot be one line",
                    excerpt(line)
                ))
                .with_hint("write `csv` or `jsonl`, which keep it"));
            }
            text.extend_from_slice(line);
            text.push(b'\n');
        }
        Ok(out.write_all(&text)?)
    }
}

/// A format with a record on each line.
pub(super) trait LineSyntax: Send {
    /// Adds a line of `grid` to its records, its rejects or its count of empty rows.
    fn add(&mut self, grid: &mut Grid, record: Record);

    /// Whether `grid` should take no more lines.
    fn is_full(&self, _grid: &Grid) -> bool {
        false
    }
}

/// Cuts a text into lines, and leaves out comments.
pub(super) struct ByLine<S> {
    dialect: Dialect,
    syntax: S,
    ends: Vec<usize>,
}

impl<S> ByLine<S> {
    pub fn new(layout: &Layout, syntax: S) -> Self {
        Self {
            dialect: layout.dialect.clone(),
            syntax,
            ends: Vec::new(),
        }
    }
}

impl<S: LineSyntax> Syntax for ByLine<S> {
    fn line_length(&self, text: &[u8]) -> Option<usize> {
        memchr::memchr(self.dialect.line_end(), text).map(|end| end + 1)
    }

    fn parse(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<Progress> {
        self.ends.clear();
        self.ends.extend(memchr::memchr_iter(
            self.dialect.line_end(),
            &grid.bytes[..len],
        ));
        let mut progress = Progress::default();
        for &stop in &self.ends {
            if progress.bytes >= limit || self.syntax.is_full(grid) {
                break;
            }
            let line = &grid.bytes[progress.bytes..stop];
            if !self.dialect.is_comment(line) {
                let end = stop - usize::from(line.ends_with(b"\r"));
                self.syntax
                    .add(grid, Record::new(progress.bytes, end, progress.lines));
            }
            progress = Progress {
                bytes: stop + 1,
                lines: progress.lines + 1,
            };
        }
        Ok(progress)
    }
}

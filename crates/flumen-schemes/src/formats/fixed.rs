//! Fixed width: a record per line, cut by `widths`, with the spaces around each value taken off.

use std::borrow::Cow;

use flumen_graph::{Error, ReadOptions, Result};
use flumen_kernels::TextCell;

use super::lines::{ByLine, LineSyntax};
use crate::grid::Record;
use crate::limits::excerpt;
use crate::text::{self, Sample, TextDecoder, header};
use crate::{Column, Decoder, Dialect, Grid, Layout, Scheme, Source, Split};

pub(crate) struct Fixed;

impl Scheme for Fixed {
    fn name(&self) -> &str {
        "fixed"
    }

    fn extensions(&self) -> &[&str] {
        &[]
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        text::inspect(source, options, |sample, dialect| match &options.fields {
            Some(fields) => Ok(Some(Layout {
                dialect,
                ..Layout::new(fields.iter().map(Column::untyped))
            })),
            None => below_header(sample, dialect),
        })
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        TextDecoder::open(
            source,
            layout,
            &split,
            ByLine::new(layout, Cutter::new(&layout.dialect)),
        )
    }
}

/// The layout of a text whose first line with anything on it names the fields.
fn below_header(sample: Sample<'_>, dialect: Dialect) -> Result<Option<Layout>> {
    let mut layout = Layout::new([]);
    for line in sample
        .text
        .split_inclusive(|byte| *byte == dialect.line_end())
    {
        layout.body.start += line.len() as u64;
        layout.first_line += 1;
        if line.ends_with(&[dialect.line_end()])
            && !line.trim_ascii().is_empty()
            && !dialect.is_comment(line)
        {
            let mut cutter = Cutter::new(&dialect);
            cutter
                .cut(line.trim_ascii_end())
                .map_err(|error| error.context("the header"))?;
            let names: Vec<_> = cutter
                .stops
                .windows(2)
                .map(|ends| Cow::from(&line[ends[0]..ends[1]]))
                .collect();
            return Ok(Some(Layout {
                columns: header::columns(&names, &dialect, false)?,
                dialect,
                ..layout
            }));
        }
    }
    Ok(sample.whole.then_some(Layout { dialect, ..layout }))
}

struct Cutter {
    widths: Vec<usize>,
    /// Where each value of the last line starts, and where the last ends.
    stops: Vec<usize>,
}

impl Cutter {
    fn new(dialect: &Dialect) -> Self {
        Self {
            widths: dialect.widths.clone(),
            stops: Vec::new(),
        }
    }

    /// A line may stop short, as editors take the spaces off its end.
    fn cut(&mut self, line: &[u8]) -> Result<()> {
        let ascii = line.is_ascii();
        let mut at = 0;
        self.stops.clear();
        self.stops.push(0);
        for &width in &self.widths {
            let mut starts = (at..line.len()).filter(|at| line[*at] & 0xc0 != 0x80);
            at = if ascii {
                at.saturating_add(width).min(line.len())
            } else {
                starts.nth(width).unwrap_or(line.len())
            };
            self.stops.push(at);
        }
        if at < line.len() {
            return Err(Error::data(format!(
                "the line goes on past the last field, with `{}`",
                excerpt(&line[at..])
            ))
            .with_hint("check `widths`, which count characters and must cover the line"));
        }
        Ok(())
    }
}

impl LineSyntax for Cutter {
    fn add(&mut self, grid: &mut Grid, record: Record) {
        let line = record.text(&grid.bytes).trim_ascii_end();
        if line.is_empty() {
            return grid.empty_rows += 1;
        }
        if let Err(error) = self.cut(line) {
            return grid.rejects.push((record, error));
        }
        grid.records.push(record);
        for (cells, &column) in grid.columns.iter_mut().zip(&grid.wanted) {
            let value = line[self.stops[column]..self.stops[column + 1]].trim_ascii_start();
            let start = record.start as usize + self.stops[column + 1] - value.len();
            cells.push(TextCell::new(
                start,
                start + value.trim_ascii_end().len(),
                0,
            ));
        }
    }
}

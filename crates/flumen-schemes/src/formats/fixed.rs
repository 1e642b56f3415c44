//! Fixed-width text. Each line is a record, which is cut by the `widths` option, and each value is
//! trimmed.

use std::borrow::Cow;

use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;
use flumen_kernels::TextCell;

use crate::dialect::Dialect;
use crate::excerpt::excerpt;
use crate::grid::{Grid, RecordSpan};
use crate::layout::{Column, Layout};
use crate::scheme::{Decoder, Scheme, Split};
use crate::source::Source;
use crate::text::by_line::{LineSplitter, LineSyntax};
use crate::text::decoder::TextDecoder;
use crate::text::header::{self, SampleRow};
use crate::text::inner_rows::check_first_record;
use crate::text::inspect::{TextSample, inspect_text};

pub(crate) struct FixedWidthScheme;

impl Scheme for FixedWidthScheme {
    fn name(&self) -> &str {
        "fixed"
    }

    fn extensions(&self) -> &[&str] {
        &[]
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        inspect_text(source, options, |sample, dialect| match &options.fields {
            Some(fields) => {
                if options.footer != Some(0)
                    && let Some(first) = first_record(sample.text, &dialect)
                {
                    check_first_record(&first, 0, options)?;
                }
                Ok(Some(Layout {
                    dialect,
                    ..Layout::new(fields.iter().map(Column::untyped))
                }))
            }
            None => layout_from_header(sample, dialect),
        })
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        TextDecoder::open(
            source,
            layout,
            &split,
            LineSplitter::new(layout, FixedWidthSyntax::new(&layout.dialect)),
        )
    }
}

/// The first line of `text` that is not blank or a comment, if it fits the widths.
fn first_record<'a>(text: &'a [u8], dialect: &Dialect) -> Option<SampleRow<'a>> {
    let (index, line) = text
        .split(|byte| *byte == dialect.line_end())
        .enumerate()
        .find(|(_, line)| !line.trim_ascii().is_empty() && !dialect.is_comment(line))?;
    Some(SampleRow {
        cells: FixedWidthSyntax::new(dialect).cells(line).ok()?,
        line: index,
        after_gap: false,
    })
}

/// The layout of a text whose first line that is not blank or a comment names the fields.
fn layout_from_header(sample: TextSample<'_>, dialect: Dialect) -> Result<Option<Layout>> {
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
            let names = FixedWidthSyntax::new(&dialect)
                .cells(line)
                .map_err(|error| error.context("the header"))?;
            return Ok(Some(Layout {
                columns: header::columns(&names, &dialect, false)?,
                header: vec![
                    String::from_utf8_lossy(line)
                        .trim_end_matches(['\r', '\n'])
                        .into(),
                ],
                dialect,
                ..layout
            }));
        }
    }
    Ok(sample.whole.then_some(Layout { dialect, ..layout }))
}

struct FixedWidthSyntax {
    widths: Vec<usize>,
    /// For the line that was cut last, where each value starts, followed by where the last ends.
    stops: Vec<usize>,
}

impl FixedWidthSyntax {
    fn new(dialect: &Dialect) -> Self {
        Self {
            widths: dialect.widths.clone(),
            stops: Vec::new(),
        }
    }

    /// The values of a line, with the spaces that pad them.
    fn cells<'a>(&mut self, line: &'a [u8]) -> Result<Vec<Cow<'a, [u8]>>> {
        self.cut(line.trim_ascii_end())?;
        let stops = self.stops.windows(2);
        Ok(stops
            .map(|ends| Cow::from(&line[ends[0]..ends[1]]))
            .collect())
    }

    /// Finds the values of a line. The line may be too short, because editors strip trailing
    /// spaces.
    fn cut(&mut self, line: &[u8]) -> Result<()> {
        let ascii = line.is_ascii();
        let mut at = 0;
        self.stops.clear();
        self.stops.push(0);
        for &width in &self.widths {
            // Widths count characters, so continuation bytes of UTF-8 are skipped.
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

impl LineSyntax for FixedWidthSyntax {
    fn add(&mut self, grid: &mut Grid, record: RecordSpan) {
        let line = record.text(&grid.bytes).trim_ascii_end();
        // DOS ended a file with Ctrl-Z, and some programs fill the last block with it.
        if line.iter().all(|byte| *byte == 0x1a) {
            grid.empty_rows += 1;
            return;
        }
        if let Err(error) = self.cut(line) {
            grid.rejects.push((record, error));
            return;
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

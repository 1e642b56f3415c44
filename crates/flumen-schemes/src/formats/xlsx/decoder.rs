//! Turns the rows of a sheet into grids of text.

use std::collections::VecDeque;

use flumen_base::Result;
use flumen_kernels::TextCell;

use super::sheet::{SheetReader, SheetRow};
use crate::dialect::Dialect;
use crate::grid::Grid;
use crate::layout::Layout;
use crate::scheme::{Block, Decoder, Split};
use crate::source::Source;
use crate::text::header::wrong_width;

pub(super) struct SheetDecoder {
    sheet: SheetReader,
    dialect: Dialect,
    width: usize,
    exact: bool,
    /// The line on which the body starts, counted from 0.
    first: usize,
    /// The line after the last that was added.
    next: usize,
    /// Rows that may yet turn out to be in the footer.
    held: VecDeque<SheetRow>,
    grid: Grid,
    block_size: usize,
}

impl SheetDecoder {
    pub fn new(source: &Source, layout: &Layout, split: &Split) -> Result<Self> {
        let first = layout.body.start as usize;
        Ok(Self {
            sheet: SheetReader::open(source, layout.dialect.sheet.as_deref())?,
            dialect: layout.dialect.clone(),
            width: layout.columns.len(),
            exact: source.is_exact(),
            first,
            next: first,
            held: VecDeque::new(),
            grid: Grid::new(&split.columns),
            block_size: split.block_size,
        })
    }

    /// Adds a row to the grid. The sheet leaves out empty rows, which are records in a file that
    /// Flumen wrote.
    fn add(&mut self, row: &SheetRow) {
        let Self {
            grid,
            first,
            width,
            exact,
            ..
        } = self;
        let gap = std::mem::replace(&mut self.next, row.line + 1)..row.line;
        if *exact {
            for line in gap {
                grid.push((line - *first) as u64, "", &[]);
            }
        } else {
            grid.empty_rows += gap.len() as u64;
        }
        if !*exact && is_skipped(row, &self.dialect) {
            return;
        }
        let line = (row.line - *first) as u64;
        let columns = self.dialect.margin..self.dialect.margin + *width;
        let start = row.filled().next().unwrap_or(columns.start);
        let end = row.filled().last().map_or(0, |last| last + 1);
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

/// Whether a row has no values or is a comment.
pub(super) fn is_skipped(row: &SheetRow, dialect: &Dialect) -> bool {
    row.filled()
        .next()
        .is_none_or(|first| dialect.is_comment(row.text(first).as_bytes()))
}

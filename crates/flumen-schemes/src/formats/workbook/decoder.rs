//! Turns the rows of a sheet into grids of text.

use std::collections::VecDeque;

use flumen_base::Result;
use flumen_kernels::TextCell;

use super::merged::MergedCells;
use super::row::SheetRow;
use super::sheet::SheetReader;
use crate::dialect::Dialect;
use crate::grid::Grid;
use crate::layout::Layout;
use crate::scheme::{Block, Decoder, Split};
use crate::source::Source;
use crate::text::header::wrong_width;

/// More rows than can stand below a table as its totals and notes.
const LOOKAHEAD_ROWS: usize = 40;

pub(super) struct SheetDecoder {
    sheet: SheetReader,
    merged: MergedCells,
    dialect: Dialect,
    width: usize,
    exact: bool,
    /// The line on which the body starts, counted from 0.
    first: usize,
    /// The line after the last that was added.
    next: usize,
    /// Rows that may yet turn out to be in the footer.
    held: VecDeque<SheetRow>,
    /// Rows above the footer that have not been added.
    ready: VecDeque<SheetRow>,
    grid: Grid,
    block_size: usize,
}

impl SheetDecoder {
    pub fn new(source: &Source, layout: &Layout, split: &Split) -> Result<Self> {
        let first = layout.body.start as usize;
        let dialect = &layout.dialect;
        let sheet = dialect.sheet.as_deref().unwrap_or_default();
        let columns = dialect.margin..dialect.margin + layout.columns.len();
        Ok(Self {
            sheet: SheetReader::open(source, sheet)?,
            merged: MergedCells::new(source, sheet, dialect.merged, columns),
            dialect: dialect.clone(),
            width: layout.columns.len(),
            exact: source.is_exact(),
            first,
            next: first,
            held: VecDeque::new(),
            ready: VecDeque::new(),
            grid: Grid::new(&split.columns),
            block_size: split.block_size,
        })
    }

    /// Adds a row to the grid. The sheet leaves out empty rows, which are records in a file that
    /// Flumen wrote.
    fn add(&mut self, row: SheetRow) -> Result<()> {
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
        if !*exact && row.is_skipped(&self.dialect) {
            return Ok(());
        }
        let row = self.merged.fill(row)?;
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
            grid.reject(
                line,
                &record,
                wrong_width(shown.len(), *width).with_hint(hint),
            );
            return Ok(());
        }
        grid.push_flagged(line, &record, |column| {
            match row.cell(columns.start + column)? {
                // A cell with a style and no value is how empty text is written.
                (text, _) if text.is_empty() => exact.then_some(("", TextCell::QUOTED)),
                (text, flags) => Some((text, *flags)),
            }
        });
        Ok(())
    }

    /// Reads on until more than [`LOOKAHEAD_ROWS`] are ready, or the sheet ends.
    fn read_ahead(&mut self) -> Result<()> {
        while self.ready.len() <= LOOKAHEAD_ROWS
            && let Some(row) = self.sheet.next().transpose()?
        {
            if row.line >= self.first && (self.exact || row.filled().next().is_some()) {
                let last = row.line;
                self.held.push_back(row);
                while let Some(row) = self
                    .held
                    .pop_front_if(|row| row.line + self.dialect.footer <= last)
                {
                    self.ready.push_back(row);
                }
            }
        }
        Ok(())
    }
}

impl Decoder for SheetDecoder {
    fn next(&mut self) -> Result<Option<Block<'_>>> {
        self.grid.clear();
        self.read_ahead()?;
        while self.grid.size() < self.block_size
            && let Some(row) = self.ready.pop_front()
        {
            self.add(row)?;
            self.read_ahead()?;
        }
        self.grid.is_far_from_end = self.ready.len() > LOOKAHEAD_ROWS;
        Ok((self.grid.size() > 0).then_some(Block::Text(&mut self.grid)))
    }
}

//! Gives the value of a cell that is merged down to each of the rows that it spans.

use std::cmp::Reverse;
use std::ops::Range;

use calamine::Dimensions;
use flumen_base::{Error, Result};
use flumen_graph::Merged;
use rust_xlsxwriter::utility::row_col_to_cell;

use super::open::OpenWorkbook;
use super::row::{SheetCell, SheetRow};
use crate::source::Source;

/// Fills the rows of a table, which it must be given in order.
///
/// Finding the merged ranges costs a pass over the sheet, so it waits for the first empty cell.
pub(super) struct MergedCells {
    source: Source,
    sheet: String,
    option: Option<Merged>,
    columns: Range<usize>,
    /// The ranges that start below the rows so far, with the topmost last.
    ahead: Option<Vec<Dimensions>>,
    /// The latest row.
    previous: SheetRow,
    spanning: Vec<SpanningCell>,
}

struct SpanningCell {
    column: usize,
    last_line: usize,
    value: SheetCell,
}

impl MergedCells {
    pub fn new(
        source: &Source,
        sheet: &str,
        option: Option<Merged>,
        columns: Range<usize>,
    ) -> Self {
        let has_none = source.is_exact() || option == Some(Merged::Once);
        Self {
            source: source.clone(),
            sheet: sheet.into(),
            option,
            columns,
            ahead: has_none.then(Vec::new),
            previous: SheetRow::default(),
            spanning: Vec::new(),
        }
    }

    /// Returns the row with the values that reach down into it.
    pub fn fill(&mut self, mut row: SheetRow) -> Result<&SheetRow> {
        let is_gap = |column| row.text(column).is_empty() && !self.previous.text(column).is_empty();
        if self.ahead.is_none() && self.columns.clone().any(is_gap) {
            let mut ranges = OpenWorkbook::merged_ranges(&self.source, &self.sheet)?;
            ranges.retain(|range| range.end.0 > range.start.0);
            ranges.sort_unstable_by_key(|range| Reverse(range.start));
            self.ahead = Some(ranges);
            self.start_ranges()?;
        }
        self.spanning.retain(|cell| cell.last_line >= row.line);
        for cell in &self.spanning {
            row.set(cell.column, cell.value.clone());
        }
        self.previous = row;
        self.start_ranges()?;
        Ok(&self.previous)
    }

    /// Takes up the ranges that start in the latest row.
    fn start_ranges(&mut self) -> Result<()> {
        let row = &self.previous;
        while let Some(ahead) = &mut self.ahead
            && let Some(range) = ahead.pop_if(|range| range.start.0 as usize <= row.line)
        {
            let column = range.start.1 as usize;
            if (range.start.0 as usize) < row.line || !self.columns.contains(&column) {
                continue;
            }
            // A number in the first column labels its rows, as a year does. Any other may be an
            // amount, which a sum must count once.
            match self.option {
                None if row.has_number(column) && column > self.columns.start => {
                    return Err(ambiguous_number(row, column));
                }
                Some(Merged::Labels) if row.has_number(column) => {}
                _ => self
                    .spanning
                    .extend(row.cell(column).map(|value| SpanningCell {
                        column,
                        last_line: range.end.0 as usize,
                        value: value.clone(),
                    })),
            }
        }
        Ok(())
    }
}

fn ambiguous_number(row: &SheetRow, column: usize) -> Error {
    Error::data(format!(
        "the merged cell {} has the number {}, which may hold for each of its rows or for all \
         together",
        row_col_to_cell(row.line as u32, column as u16),
        row.text(column)
    ))
    .with_hint("set `merged: repeat` to give it to each row, or `merged: labels` to count it once")
}

//! A row of a sheet, with each cell as text.

use flumen_kernels::TextCell;

use crate::dialect::Dialect;
use crate::values::trim::trim;

pub(super) const MAX_ROWS: usize = 1 << 20;
pub(super) const MAX_COLUMNS: usize = 1 << 14;

/// The text of a cell, with its [`TextCell`] flags.
pub(super) type SheetCell = (String, u32);

/// A row that has at least one cell.
#[derive(Default)]
pub(super) struct SheetRow {
    /// The row's index, counted from 0.
    pub line: usize,
    pub cells: Vec<Option<SheetCell>>,
}

impl SheetRow {
    pub fn cell(&self, column: usize) -> Option<&SheetCell> {
        self.cells.get(column)?.as_ref()
    }

    pub fn set(&mut self, column: usize, cell: SheetCell) {
        self.cells.resize(self.cells.len().max(column + 1), None);
        self.cells[column] = Some(cell);
    }

    pub fn text(&self, column: usize) -> &str {
        self.cell(column).map_or("", |(text, _)| text)
    }

    /// Whether the sheet stores a number in this column, as opposed to a text or a date.
    pub fn has_number(&self, column: usize) -> bool {
        self.cell(column)
            .is_some_and(|(text, flags)| *flags == TextCell::LITERAL && text.parse::<f64>().is_ok())
    }

    /// The columns that have a value.
    pub fn filled(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.cells.len()).filter(|column| !trim(self.text(*column).as_bytes()).is_empty())
    }

    /// Whether the row has no values or is a comment.
    pub fn is_skipped(&self, dialect: &Dialect) -> bool {
        self.filled()
            .next()
            .is_none_or(|first| dialect.is_comment(self.text(first).as_bytes()))
    }
}

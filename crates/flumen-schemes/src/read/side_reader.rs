//! Reads other rows of a file than a split's own, for the checks that need to see them.

use std::borrow::Cow;
use std::ops::ControlFlow;

use flumen_base::{ErrorKind, Result};
use flumen_kernels::TextCell;

use super::pruning::GroupFilter;
use crate::dialect::Dialect;
use crate::grid::{Grid, RecordSpan};
use crate::layout::{Layout, SplitMode};
use crate::scheme::{Block, Decoder, Scheme, Split};
use crate::source::Source;
use crate::text::header::SampleRow;
use crate::text::line_ends::count_line_ends;
use crate::text::totals::{NumberReadings, RoundedNumber};
use crate::values::classify::amounts;
use crate::values::rules::ValueRules;
use crate::values::trim::trim;

const BLOCK_SIZE: usize = 256 << 10;

/// Where a record is in its file, whatever split and block it is read in.
pub(super) fn position(layout: &Layout, grid: &Grid, record: RecordSpan) -> u64 {
    if layout.split_mode == SplitMode::Anywhere {
        grid.offset + u64::from(record.start)
    } else {
        grid.line + u64::from(record.line)
    }
}

/// The values in a record's text, without their quotes. They are exact only if the dialect
/// [has a plain separator](Dialect::has_plain_separator).
pub(super) fn plain_cells<'a>(
    record: &'a [u8],
    dialect: &Dialect,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let quote = dialect.quote.filter(|_| dialect.sheet.is_none());
    let separator = dialect.separator();
    let mut is_quoted = false;
    let cells = record.split(move |byte| {
        is_quoted ^= Some(*byte) == quote;
        *byte == separator && !is_quoted
    });
    cells.map(move |cell| match trim(cell) {
        [first, inner @ .., last] if Some(*first) == quote && first == last => trim(inner),
        text => text,
    })
}

/// A record's text as a row of its [`plain_cells`], on no line in particular.
pub(super) fn plain_row<'a>(record: &'a [u8], dialect: &Dialect) -> SampleRow<'a> {
    SampleRow {
        cells: plain_cells(record, dialect).map(Cow::from).collect(),
        line: 0,
        after_gap: false,
    }
}

/// Takes a fault in the file for having found nothing, since the file's real read reports it.
pub(super) fn ignore_bad_data<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::Data => Ok(T::default()),
        result => result,
    }
}

/// Opens decoders of its own on a file.
pub(super) struct SideReader<'a> {
    pub scheme: &'a dyn Scheme,
    pub source: &'a Source,
    pub layout: &'a Layout,
    pub rules: &'a ValueRules,
}

impl SideReader<'_> {
    /// A decoder for the records from about `start` to the end of the file.
    pub fn decoder(
        &self,
        start: u64,
        columns: Vec<usize>,
        block_size: usize,
    ) -> Result<Box<dyn Decoder>> {
        let split = Split {
            range: start..self.layout.body.end,
            exact_start: start == self.layout.body.start,
            columns,
            block_size,
            filter: GroupFilter::default(),
        };
        self.scheme.decoder(self.source, self.layout, split)
    }

    pub fn for_each_grid(
        &self,
        start: u64,
        columns: Vec<usize>,
        mut visit: impl FnMut(&Grid) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut decoder = self.decoder(start, columns, BLOCK_SIZE)?;
        while let Some(Block::Text(grid)) = decoder.next()? {
            if visit(grid).is_break() {
                break;
            }
        }
        Ok(())
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.layout.columns.len()).collect()
    }

    /// Where to start reading so as to see at least the `reach` bytes before `offset`.
    pub fn start_before(&self, offset: u64, reach: u64) -> u64 {
        let start = self.layout.body.start;
        match self.layout.split_mode {
            SplitMode::Anywhere => offset.saturating_sub(reach).max(start),
            _ => start,
        }
    }

    /// The line that follows a record, counted as [`Grid::line`] is.
    pub fn line_after(&self, grid: &Grid, record: RecordSpan) -> u64 {
        let inner_lines = match self.layout.dialect.sheet {
            Some(_) => 0,
            None => count_line_ends(record.text(&grid.bytes)),
        };
        grid.line + u64::from(record.line) + 1 + inner_lines as u64
    }

    pub fn number(&self, text: &[u8], cell: TextCell) -> NumberReadings {
        if self.rules.is_null(text) {
            return [None; 2];
        }
        let [point, comma] = amounts(trim(text), cell, self.rules);
        // A sheet's own numbers go with text in either notation.
        let comma = comma.or(point.filter(|_| cell.has(TextCell::LITERAL)));
        [point, comma].map(|number| number.map(RoundedNumber::from))
    }
}

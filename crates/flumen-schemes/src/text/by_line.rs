//! The syntax of the formats in which a record never spans lines.

use flumen_base::Result;

use super::syntax::{ParseProgress, TextSyntax};
use crate::dialect::Dialect;
use crate::grid::{Grid, RecordSpan};
use crate::layout::Layout;

/// The rules of a format that has one record on each line.
pub(crate) trait LineSyntax: Send {
    /// Adds one line to the grid's records, its rejects or its count of empty rows.
    fn add(&mut self, grid: &mut Grid, record: RecordSpan);

    /// Whether `grid` should take no more lines.
    fn is_full(&self, _grid: &Grid) -> bool {
        false
    }
}

/// Cuts a text into lines, skips comments, and passes the other lines to a [`LineSyntax`].
pub(crate) struct LineSplitter<S> {
    dialect: Dialect,
    syntax: S,
    ends: Vec<usize>,
}

impl<S> LineSplitter<S> {
    pub fn new(layout: &Layout, syntax: S) -> Self {
        Self {
            dialect: layout.dialect.clone(),
            syntax,
            ends: Vec::new(),
        }
    }
}

impl<S: LineSyntax> TextSyntax for LineSplitter<S> {
    fn line_length(&self, text: &[u8]) -> Option<usize> {
        memchr::memchr(self.dialect.line_end(), text).map(|end| end + 1)
    }

    fn parse(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<ParseProgress> {
        self.ends.clear();
        self.ends.extend(memchr::memchr_iter(
            self.dialect.line_end(),
            &grid.bytes[..len],
        ));
        let mut progress = ParseProgress::default();
        for &stop in &self.ends {
            if progress.bytes >= limit || self.syntax.is_full(grid) {
                break;
            }
            let line = &grid.bytes[progress.bytes..stop];
            if !self.dialect.is_comment(line) {
                let end = stop - usize::from(line.ends_with(b"\r"));
                self.syntax
                    .add(grid, RecordSpan::new(progress.bytes, end, progress.lines));
            }
            progress = ParseProgress {
                bytes: stop + 1,
                lines: progress.lines + 1,
            };
        }
        Ok(progress)
    }
}

//! The interface between the text decoder and a text format.

use flumen_base::Result;

use crate::grid::Grid;

/// The rules by which a format's text is cut into records and cells.
pub(crate) trait TextSyntax: Send {
    /// The length of the first line with its line end, or `None` if the line is unfinished.
    fn line_length(&self, text: &[u8]) -> Option<usize>;

    /// Guesses where the first record starts, in a text that starts at the beginning of a line.
    fn first_record(&mut self, _text: &[u8]) -> usize {
        0
    }

    /// Adds to `grid` the complete records in its first `len` bytes that start before `limit`. It
    /// may append bytes to the grid, such as unescaped values.
    ///
    /// An error stops the whole file. If there are records before it, return those, and the error
    /// on the next call.
    fn parse(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<ParseProgress>;

    /// Whether the last call of `parse` found its text to be ASCII, which saves validating it as
    /// UTF-8.
    fn is_ascii(&self) -> bool {
        false
    }

    /// Checks the end of the file, where `rest` is the text that was never parsed.
    fn end(&self, _rest: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// How far [`TextSyntax::parse`] got.
#[derive(Clone, Copy, Default)]
pub(crate) struct ParseProgress {
    pub bytes: usize,
    pub lines: usize,
}

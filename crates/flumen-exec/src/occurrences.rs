//! Finds a text in all the values of a column with one search, which is much faster than a search
//! in each when the values are short.

use arrow::array::{Array, StringArray};
use memchr::memmem::Finder;

/// The occurrences of a text that do not overlap, in order. Those under nulls are among them.
pub(crate) struct Occurrences<'a> {
    finder: Finder<'a>,
    /// The bytes of the column, up to the end of its last value.
    bytes: &'a [u8],
    offsets: &'a [i32],
    at: usize,
    row: usize,
}

/// One of the [`Occurrences`].
pub(crate) struct Occurrence {
    pub(crate) row: usize,
    /// Its position in the column's bytes.
    pub(crate) start: usize,
}

impl<'a> Occurrences<'a> {
    /// `needle` must not be empty.
    pub(crate) fn new(texts: &'a StringArray, needle: &'a str) -> Self {
        let offsets = texts.value_offsets();
        Self {
            finder: Finder::new(needle),
            bytes: &texts.value_data()[..offsets[texts.len()] as usize],
            offsets,
            at: offsets[0] as usize,
            row: 0,
        }
    }

    /// Leaves out any others in the row of the last.
    pub(crate) fn skip_row(&mut self) {
        self.at = self.offsets[self.row + 1] as usize;
    }
}

impl Iterator for Occurrences<'_> {
    type Item = Occurrence;

    #[inline]
    fn next(&mut self) -> Option<Occurrence> {
        loop {
            let start = self.at + self.finder.find(&self.bytes[self.at..])?;
            while self.offsets[self.row + 1] as usize <= start {
                self.row += 1;
            }
            self.at = start + self.finder.needle().len();
            if self.at <= self.offsets[self.row + 1] as usize {
                return Some(Occurrence {
                    row: self.row,
                    start,
                });
            }
            // It runs on into the next value.
            self.skip_row();
        }
    }
}

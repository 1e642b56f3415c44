//! A value's position in a block of text, which is what the parsing kernels take as input.

/// One value in a block of text: its start, its length, and flags for how the file wrote it.
///
/// The low 32 bits hold the start, the next 28 the length, and the top four the flags. A cell is
/// one word so that four of them fill a vector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TextCell(pub(crate) u64);

impl TextCell {
    /// A null: an empty cell with no flags.
    pub const NULL: Self = Self(0);
    /// The flag of a value that is empty text, and not null, when it has no bytes.
    pub const QUOTED: u32 = 1 << 31;
    /// The flag of a value that the format types as a string, as JSON does. Such a value is not
    /// inferred to be a number or a bool.
    pub const STRING: u32 = 1 << 30;
    /// The flag of a value that the format types as a number or a date. Such a value has the
    /// standard spelling, whatever the options say.
    pub const LITERAL: u32 = 1 << 29;
    /// The flag of a JSON array or object.
    pub const NESTED: u32 = 1 << 28;
    /// The mask of the length in [`Self::length_and_flags`].
    pub(crate) const LENGTH: u32 = Self::NESTED - 1;

    /// The cell for the bytes `start..end`, which must be shorter than 256 MiB.
    #[inline(always)]
    pub fn new(start: usize, end: usize, flags: u32) -> Self {
        Self(u64::from(start as u32) | u64::from((end - start) as u32 | flags) << 32)
    }

    #[inline(always)]
    fn length_and_flags(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// If `quoted`, takes one byte off each end and sets [`Self::QUOTED`], without a branch. The
    /// cell must have no flags.
    #[inline(always)]
    pub fn unquote_if(self, quoted: bool) -> Self {
        // One addition moves the start up by 1, takes 2 off the length and sets the flag.
        let change = u64::from(Self::QUOTED - 2) << 32 | 1;
        Self(std::hint::select_unpredictable(
            quoted,
            self.0.wrapping_add(change),
            self.0,
        ))
    }

    /// Appends `text` to `bytes`, and returns its cell there.
    #[inline]
    pub fn append(bytes: &mut Vec<u8>, text: &[u8], flags: u32) -> Self {
        bytes.extend_from_slice(text);
        Self::new(bytes.len() - text.len(), bytes.len(), flags)
    }

    /// Appends the cell's text to `out`, and returns its cell there, with the same flags.
    #[inline]
    pub fn copy(self, bytes: &[u8], out: &mut Vec<u8>) -> Self {
        Self::append(
            out,
            self.text(bytes),
            self.length_and_flags() & !Self::LENGTH,
        )
    }

    /// The position of the first byte.
    #[inline(always)]
    pub fn start(self) -> usize {
        self.0 as u32 as usize
    }

    /// The number of bytes.
    #[inline(always)]
    #[expect(clippy::len_without_is_empty, reason = "callers ask `is_null`")]
    pub fn len(self) -> usize {
        (self.length_and_flags() & Self::LENGTH) as usize
    }

    /// The position after the last byte.
    #[inline(always)]
    pub fn end(self) -> usize {
        self.start() + self.len()
    }

    /// The length, or a huge number if the cell has `flag`. One comparison then rejects both long
    /// cells and flagged ones.
    #[inline(always)]
    pub fn len_unless(self, flag: u32) -> usize {
        (self.length_and_flags() & (Self::LENGTH | flag)) as usize
    }

    /// Whether the cell is empty and has no flags.
    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.length_and_flags() == 0
    }

    /// Whether the cell has any bit of `flag`.
    #[inline(always)]
    pub fn has(self, flag: u32) -> bool {
        self.length_and_flags() & flag != 0
    }

    /// The cell's bytes, given the block that it points into.
    #[inline(always)]
    pub fn text(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start()..self.end()]
    }
}

/// Parses each cell into the same row of `values`, and appends to `refused` the rows for which
/// `parse` returns `None`.
#[inline(never)]
pub fn parse_each<T>(
    cells: &[TextCell],
    values: &mut [T],
    refused: &mut Vec<u32>,
    parse: impl Fn(TextCell) -> Option<T>,
) {
    for ((cell, value), row) in cells.iter().zip(values).zip(0..) {
        match parse(*cell) {
            Some(parsed) => *value = parsed,
            None => refused.push(row),
        }
    }
}

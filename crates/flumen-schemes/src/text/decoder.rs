//! Reads the records of one split of a text, a block at a time.

use std::io::Read;

use flumen_graph::Result;

use super::ahead::Ahead;
use super::{encoding_fault, is_seekable, open};
use crate::limits::{RECORD_BYTES, record_too_long};
use crate::{Block, Boundary, Decoder, Dialect, Grid, Layout, Source, Split};

/// What is read at first past the end of a split, to finish its last record.
const OVERSHOOT: usize = 4 << 10;
/// What is looked at to guess where a split's first record starts.
const LOOKAHEAD: usize = 64 << 10;
/// A bad row this close to the end may be a footer.
const FOOTER_BYTES: u64 = 4 << 10;
/// A read that gets so far is no sample, and is worth a second thread.
const LONG_READ: u64 = 1 << 20;

/// How a text is cut into records and cells.
pub(crate) trait Syntax: Send {
    /// The length of the first line, with its end.
    fn line_length(&self, text: &[u8]) -> Option<usize>;

    /// Guesses where the first record starts, in a text that starts a line.
    fn first_record(&mut self, _text: &[u8]) -> usize {
        0
    }

    /// Adds to `grid` the complete records of its first `len` bytes that start before `limit`. It may append bytes.
    ///
    /// An error stops the file, so it is returned only when there is no record before it.
    fn parse(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<Progress>;

    /// Whether the text that was last parsed has been seen to be ASCII.
    fn is_ascii(&self) -> bool {
        false
    }

    /// The fault, if any, of a text that ends with `rest` left over.
    fn end(&self, _rest: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// How far [`Syntax::parse`] got.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    pub bytes: usize,
    pub lines: usize,
}

pub(crate) struct TextDecoder<S> {
    syntax: S,
    dialect: Dialect,
    reader: Box<dyn Read + Send>,
    /// Whether `reader` unpacks or transcodes on this thread.
    is_laborious: bool,
    /// Its bytes are the text from its offset. Those in `parsed..len` have not been parsed.
    grid: Grid,
    parsed: usize,
    len: usize,
    lines: u64,
    block_size: usize,
    split_end: u64,
    body_end: u64,
    ended: bool,
}

impl<S: Syntax + 'static> TextDecoder<S> {
    pub fn open(
        source: &Source,
        layout: &Layout,
        split: &Split,
        syntax: S,
    ) -> Result<Box<dyn Decoder>> {
        let exact = split.exact_start || split.range.start <= layout.body.start;
        // A record starts right at the cut if the byte before it ends a line.
        let offset =
            (split.range.start - u64::from(!exact)).clamp(layout.body.start, layout.body.end);
        let mut decoder = Self {
            syntax,
            dialect: layout.dialect.clone(),
            reader: open(source, &layout.dialect, offset)?,
            is_laborious: !is_seekable(source, &layout.dialect),
            grid: Grid {
                offset,
                ..Grid::new(&split.columns)
            },
            parsed: 0,
            len: 0,
            lines: 0,
            block_size: split.block_size,
            split_end: split.range.end,
            body_end: layout.body.end,
            ended: false,
        };
        if !exact {
            decoder.find_first_record()?;
        }
        Ok(Box::new(decoder))
    }

    fn find_first_record(&mut self) -> Result<()> {
        let give_up = self.grid.offset + RECORD_BYTES as u64;
        loop {
            self.read(OVERSHOOT.max(self.len).min(self.block_size))?;
            let line = self.syntax.line_length(self.settled());
            self.parsed = line.unwrap_or(self.settled().len());
            // Past the limit, the split in which this record starts reports it.
            if line.is_some() || self.ended || self.grid.offset > give_up {
                break;
            }
        }
        let share = self
            .split_end
            .saturating_sub(self.offset())
            .clamp(OVERSHOOT as u64, LOOKAHEAD as u64);
        self.read(share as usize)?;
        let len = self.settled().len();
        self.parsed = self.syntax.first_record(&self.grid.bytes[..len]);
        Ok(())
    }

    fn offset(&self) -> u64 {
        (self.grid.offset + self.parsed as u64).min(self.body_end)
    }

    /// The text at hand, less a last CR that an LF may follow.
    fn settled(&self) -> &[u8] {
        let text = &self.grid.bytes[..self.len];
        text.strip_suffix(b"\r")
            .filter(|_| !self.ended)
            .unwrap_or(text)
    }

    /// Drops what has been parsed, and reads up to `wanted` more bytes. The text gets a last line end if it has none.
    fn read(&mut self, wanted: usize) -> Result<()> {
        if self.is_laborious && self.grid.offset >= LONG_READ {
            let reader = std::mem::replace(&mut self.reader, Box::new(std::io::empty()));
            (self.reader, self.is_laborious) = (Box::new(Ahead::of(reader)?), false);
        }
        let bytes = &mut self.grid.bytes;
        bytes.copy_within(self.parsed..self.len, 0);
        self.grid.offset += self.parsed as u64;
        self.len -= std::mem::take(&mut self.parsed);
        if !self.ended {
            let left = self.body_end - (self.grid.offset + self.len as u64);
            let full = self.len + left.min(wanted as u64) as usize;
            bytes.resize(full, 0);
            self.ended = left <= wanted as u64;
            while self.len < full {
                let read = self.reader.read(&mut bytes[self.len..])?;
                self.len += read;
                if read == 0 {
                    (self.ended, self.body_end) = (true, self.grid.offset + self.len as u64);
                    break;
                }
            }
            bytes.truncate(self.len);
            if self.ended
                && bytes
                    .last()
                    .is_some_and(|last| *last != self.dialect.line_end())
            {
                bytes.push(self.dialect.line_end());
                self.len += 1;
            }
        }
        bytes.truncate(self.len);
        Ok(())
    }

    /// What fills a block, or less near the split's end. A record that is still unfinished is doubled.
    fn appetite(&self) -> usize {
        let pending = self.len - self.parsed;
        let left = self
            .split_end
            .saturating_sub(self.grid.offset + self.len as u64);
        let wanted = if left == 0 {
            OVERSHOOT
        } else {
            left.min(usize::MAX as u64) as usize
        };
        match self.parsed {
            0 => wanted
                .min(self.block_size)
                .max(pending)
                .min((RECORD_BYTES + 2).saturating_sub(pending)),
            _ => wanted.min(self.block_size.saturating_sub(pending)),
        }
    }

    fn check_records(&mut self) {
        let Self { grid, dialect, .. } = self;
        if !grid.rejects.is_empty() {
            let near_end =
                |start: u32| self.body_end - (grid.offset + u64::from(start)) < FOOTER_BYTES;
            for (record, error) in &mut grid.rejects {
                if let Some(fault) = encoding_fault(record.text(&grid.bytes), dialect) {
                    *error = fault;
                } else if near_end(record.start)
                    && !error.hint().is_some_and(|hint| hint.contains("`footer`"))
                {
                    let otherwise = error
                        .hint()
                        .map(|hint| format!("; else {hint}"))
                        .unwrap_or_default();
                    let hint = format!(
                        "if the last lines are not records, set `footer` to how many{otherwise}"
                    );
                    *error = error.clone().with_hint(hint);
                }
            }
        }
        if !self.syntax.is_ascii()
            && simdutf8::basic::from_utf8(&grid.bytes[..self.parsed]).is_err()
        {
            grid.reject_where(|record| encoding_fault(record, dialect));
        }
    }
}

impl<S: Syntax + 'static> Decoder for TextDecoder<S> {
    fn next(&mut self) -> Result<Option<Block<'_>>> {
        while self.offset() < self.split_end {
            self.read(self.appetite())?;
            self.grid.clear_records();
            self.grid.line = self.lines;
            let len = self.settled().len();
            let limit = (self.split_end - self.grid.offset).min(len as u64) as usize;
            let progress = self.syntax.parse(&mut self.grid, len, limit)?;
            self.parsed = progress.bytes;
            self.lines += progress.lines as u64;
            if progress.bytes > 0 {
                self.check_records();
                return Ok(Some(Block::Text(&mut self.grid)));
            }
            if self.len > RECORD_BYTES + 1 {
                return Err(record_too_long());
            }
            if self.ended {
                break;
            }
        }
        if self.ended && (self.offset() < self.split_end || self.offset() == self.body_end) {
            self.syntax.end(&self.grid.bytes[self.parsed..self.len])?;
        }
        Ok(None)
    }

    fn position(&self) -> Option<Boundary> {
        Some(Boundary {
            offset: self.offset(),
            line: self.lines,
        })
    }
}

//! The [`Decoder`] for all text formats. It reads a split one block at a time, and leaves the
//! records to a [`TextSyntax`].
//!
//! A split has the records that start inside its range, so the decoder skips a partial record at
//! the start, and reads past the end to finish the last one.

use std::collections::VecDeque;
use std::io::{self, Read};

use flumen_base::Result;

use super::encoding::{encoding_error, is_seekable, open_utf8};
use super::read_ahead::ReadAheadThread;
use super::syntax::TextSyntax;
use crate::dialect::Dialect;
use crate::grid::Grid;
use crate::layout::{Boundary, Layout};
use crate::limits::{FOOTER_BYTES, MAX_RECORD_BYTES, record_too_long};
use crate::scheme::{Block, Decoder, Split};
use crate::source::Source;

/// How much is first read past the end of a split, to finish its last record.
const OVERSHOOT: usize = 4 << 10;
/// How much is examined to guess where a split's first record starts.
const LOOKAHEAD: usize = 64 << 10;
/// A bad row this close to the end of the file gets a hint about the `footer` option.
const HINTED_BYTES: u64 = 4 << 10;
/// A read that gets this far is not just a sample, and is worth a second thread.
const LONG_READ: u64 = 1 << 20;

pub(crate) struct TextDecoder<S> {
    syntax: S,
    dialect: Dialect,
    reader: Box<dyn Read + Send>,
    /// What has been read beyond the buffer, to learn whether a stream is about to end.
    peeked: VecDeque<u8>,
    /// Whether `reader` decompresses or transcodes on this thread.
    decodes_inline: bool,
    /// The grid's bytes are also the read buffer. Those in `parsed..len` have not been parsed yet.
    grid: Grid,
    parsed: usize,
    len: usize,
    lines: u64,
    block_size: usize,
    split_end: u64,
    body_end: u64,
    /// Whether the last byte of the body has been read into the buffer.
    ended: bool,
}

impl<S: TextSyntax + 'static> TextDecoder<S> {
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
            reader: open_utf8(source, &layout.dialect, offset)?,
            peeked: VecDeque::new(),
            decodes_inline: !is_seekable(source, &layout.dialect),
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

    /// Skips the partial line at the start of the split, and guesses where the first record starts.
    fn find_first_record(&mut self) -> Result<()> {
        let give_up = self.grid.offset + MAX_RECORD_BYTES as u64;
        loop {
            self.read(OVERSHOOT.max(self.len).min(self.block_size))?;
            let line = self.syntax.line_length(self.parsable_text());
            self.parsed = line.unwrap_or(self.parsable_text().len());
            // A record that is over the limit is reported by the split in which it starts.
            if line.is_some() || self.ended || self.grid.offset > give_up {
                break;
            }
        }
        let lookahead = self
            .split_end
            .saturating_sub(self.offset())
            .clamp(OVERSHOOT as u64, LOOKAHEAD as u64);
        self.read(lookahead as usize)?;
        let len = self.parsable_text().len();
        self.parsed = self.syntax.first_record(&self.grid.bytes[..len]);
        Ok(())
    }

    /// The position in the text of the first byte that has not been parsed.
    fn offset(&self) -> u64 {
        (self.grid.offset + self.parsed as u64).min(self.body_end)
    }

    /// The buffered text, without a final CR that may turn out to be half of a CR LF.
    fn parsable_text(&self) -> &[u8] {
        let text = &self.grid.bytes[..self.len];
        if self.ended {
            text
        } else {
            text.strip_suffix(b"\r").unwrap_or(text)
        }
    }

    /// Discards the parsed bytes, and reads up to `wanted` more. At the end of the file it adds a
    /// line end if there is none.
    fn read(&mut self, wanted: usize) -> Result<()> {
        if self.decodes_inline && self.grid.offset >= LONG_READ {
            let reader = std::mem::replace(&mut self.reader, Box::new(io::empty()));
            self.reader = Box::new(ReadAheadThread::spawn(reader)?);
            self.decodes_inline = false;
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
                let mut unread = (&mut self.peeked).chain(&mut self.reader);
                let read = unread.read(&mut bytes[self.len..])?;
                self.len += read;
                if read == 0 {
                    self.ended = true;
                    self.body_end = self.grid.offset + self.len as u64;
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

    /// Whether more than a footer's worth of the body is still to be parsed.
    fn is_far_from_end(&mut self) -> io::Result<bool> {
        if self.body_end != u64::MAX {
            return Ok(self.body_end - self.offset() > FOOTER_BYTES);
        }
        let missing = FOOTER_BYTES - self.peeked.len() as u64;
        let peeked = io::copy(&mut (&mut self.reader).take(missing), &mut self.peeked);
        peeked.map(|len| len == missing)
    }

    /// How much to read next: enough to fill a block, or less near the end of the split. If no
    /// record was complete last time, the buffer is doubled, so that a long record is parsed in
    /// linear time.
    fn next_read_size(&self) -> usize {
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
                .min((MAX_RECORD_BYTES + 2).saturating_sub(pending)),
            _ => wanted.min(self.block_size.saturating_sub(pending)),
        }
    }

    /// Rejects the records that are not UTF-8, and improves the hints of those that were rejected
    /// already.
    fn check_records(&mut self) {
        let Self { grid, dialect, .. } = self;
        if !grid.rejects.is_empty() {
            let near_end =
                |start: u32| self.body_end - (grid.offset + u64::from(start)) < HINTED_BYTES;
            for (record, error) in &mut grid.rejects {
                if let Some(fault) = encoding_error(record.text(&grid.bytes), dialect) {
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
            grid.reject_where(|record| encoding_error(record, dialect));
        }
    }
}

impl<S: TextSyntax + 'static> Decoder for TextDecoder<S> {
    fn next(&mut self) -> Result<Option<Block<'_>>> {
        while self.offset() < self.split_end {
            self.read(self.next_read_size())?;
            self.grid.clear_records();
            self.grid.line = self.lines;
            let len = self.parsable_text().len();
            let limit = (self.split_end - self.grid.offset).min(len as u64) as usize;
            let progress = self.syntax.parse(&mut self.grid, len, limit)?;
            self.parsed = progress.bytes;
            self.lines += progress.lines as u64;
            if progress.bytes > 0 {
                self.check_records();
                self.grid.is_far_from_end = self.is_far_from_end()?;
                return Ok(Some(Block::Text(&mut self.grid)));
            }
            if self.len > MAX_RECORD_BYTES + 1 {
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

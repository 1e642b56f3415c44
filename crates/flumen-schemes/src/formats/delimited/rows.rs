//! From the separators of a block to its records and cells.

use std::borrow::Cow;

use flumen_graph::{Error, Result};

use super::grammar::{self, Value};
use crate::grid::{Cell, Record};
use crate::kernels::separators::Separators;
use crate::text::header::wrong_width;
use crate::text::{Progress, Syntax, count_line_ends, line_length};
use crate::values::trim;
use crate::{Dialect, Grid, Layout};

pub(super) fn unclosed_quote() -> Error {
    Error::data("a quote is opened here and never closed")
        .with_hint("close it or, if quotes mean nothing in this file, set `quote: ''`")
}

pub(super) struct Rows {
    dialect: Dialect,
    width: usize,
    exact: bool,
    /// The first bytes of rows that may be empty or comments.
    suspect: [bool; 256],
    found: Separators,
    /// For each record of the grid, the index of its first separator.
    firsts: Vec<u32>,
    /// Values whose escapes have been undone.
    scratch: Vec<u8>,
}

/// What a row that is not plainly a record turns out to be.
enum Verdict {
    Record,
    Comment,
    Empty,
    Bad(Error),
}

impl Rows {
    pub fn new(layout: &Layout, exact: bool) -> Self {
        let dialect = layout.dialect.clone();
        let mut suspect = [false; 256];
        let starters = [" ", "\t", "\r", "\n", "\u{a0}", &dialect.delimiter, dialect.comment.as_deref().unwrap_or("")];
        starters.iter().filter_map(|text| text.bytes().next()).for_each(|byte| suspect[usize::from(byte)] = true);
        let (found, firsts, scratch) = Default::default();
        Self { dialect, width: layout.columns.len(), exact, suspect, found, firsts, scratch }
    }

    /// The kernel serves any block in which the options that it lacks make no difference.
    fn find(&mut self, text: &[u8]) {
        let Dialect { delimiter, quote, escape, comment, padded, .. } = &self.dialect;
        let occurs = |byte: Option<u8>| byte.is_some_and(|byte| memchr::memchr(byte, text).is_some());
        let comment = comment.as_ref().and_then(|comment| comment.bytes().next());
        match delimiter.as_bytes() {
            [byte] if !((*padded || occurs(*escape) || occurs(comment)) && occurs(*quote)) => {
                self.found.find(text, *byte, *quote);
            }
            _ => grammar::find(text, &self.dialect, &mut self.found),
        }
    }

    /// Calls `visit` with each record's extent and separators, until one starts at `limit`.
    #[inline(always)]
    fn walk(&self, text: &[u8], limit: usize, mut visit: impl FnMut(Record, usize, usize)) -> Progress {
        let Separators { records, multiline, .. } = self.found;
        let positions = self.found.positions();
        let ends_record = |position: &u32| matches!(text[*position as usize], b'\n' | b'\r');
        let count_from =
            |first: usize| positions[first..].iter().take_while(|position| !ends_record(position)).count() + 1;
        // If every so-manyth separator is a line end, and that makes all of them, no row needs counting.
        let stride = count_from(0);
        let regular = positions.len() >= records * stride
            && positions.chunks_exact(stride).take(records).all(|row| ends_record(&row[stride - 1]));

        let (mut first, mut start, mut line) = (0, 0, 0);
        for _ in 0..records {
            if start >= limit {
                break;
            }
            let count = if regular { stride } else { count_from(first) };
            let stop = positions[first + count - 1] as usize;
            let end = stop - usize::from(stop > start && text[stop - 1] == b'\r');
            visit(Record::new(start, end, line), first, count);
            line += 1 + if multiline { count_line_ends(&text[start..end]) } else { 0 };
            (first, start) = (first + count, stop + 1);
        }
        Progress { bytes: start, lines: line }
    }

    /// The text of each cell of a record, without padding.
    fn raw_cells<'a>(
        &'a self,
        text: &'a [u8],
        record: Record,
        first: usize,
        count: usize,
    ) -> impl Iterator<Item = &'a [u8]> {
        let mut start = record.start as usize;
        self.found.positions()[first..first + count].iter().map(move |&stop| {
            let raw = &text[start..stop.min(record.end) as usize];
            start = stop as usize + self.dialect.delimiter.len();
            &raw[grammar::padding(raw, &self.dialect)..]
        })
    }

    #[inline(never)]
    fn judge(&self, text: &[u8], record: Record, first: usize, count: usize) -> Verdict {
        let cells = || self.raw_cells(text, record, first, count);
        if self.dialect.is_comment(record.text(text)) {
            return Verdict::Comment;
        }
        if !self.exact && cells().all(|raw| trim(raw).is_empty()) {
            return Verdict::Empty;
        }
        for raw in cells().take_while(|_| self.found.overruns) {
            match Value::of(raw, &self.dialect) {
                // The quote that seems to close it opens a later value, and the rows between would be lost.
                Value::Overrun(inner) if line_length(inner).is_some() => return Verdict::Bad(unclosed_quote()),
                Value::Overrun([.., b'\\']) => {
                    let error = Error::data("a quoted value goes on after `\\\"`");
                    return Verdict::Bad(error.with_hint("if a backslash escapes quotes, set `escape: '\\'`"));
                }
                _ => {}
            }
        }
        let is_blank =
            |raw: &[u8]| trim(raw).iter().all(|byte| Some(*byte) == self.dialect.quote) && trim(raw).len() <= 2;
        if count < self.width || count > self.width + self.dialect.trailing || !cells().skip(self.width).all(is_blank) {
            let hint = "look for a delimiter in an unquoted value, check `delimiter` and `skip`, or add a `trap`";
            return Verdict::Bad(wrong_width(count, self.width).with_hint(hint));
        }
        Verdict::Record
    }

    fn cut_column(&mut self, text: &[u8], records: &[Record], column: usize, cells: &mut Vec<Cell>) {
        let (positions, gap) = (self.found.positions(), self.dialect.delimiter.len());
        let rows = records.iter().zip(&self.firsts);
        let cell = |start: usize, stop: u32, record: &Record| Cell::new(start, stop.min(record.end) as usize, 0);
        match column {
            0 => cells
                .extend(rows.map(|(record, first)| cell(record.start as usize, positions[*first as usize], record))),
            _ => cells.extend(rows.map(|(record, first)| {
                let pair = &positions[*first as usize + column - 1..][..2];
                cell(pair[0] as usize + gap, pair[1], record)
            })),
        }
        if self.dialect.padded {
            for cell in cells.iter_mut() {
                *cell = Cell::new(cell.start() + grammar::padding(cell.text(text), &self.dialect), cell.end(), 0);
            }
        }
        let Some(quote) = self.dialect.quote.filter(|_| self.found.quoted) else { return };
        let tidy = !(self.found.escapes || self.found.overruns);
        // An empty cell starts at its separator, which is no quote.
        for cell in cells.iter_mut().filter(|cell| text[cell.start()] == quote) {
            let inside = |len: usize| Cell::new(cell.start() + 1, cell.start() + 1 + len, Cell::QUOTED);
            if tidy {
                *cell = inside(cell.len() - 2);
            } else if let Value::Quoted(inner) = Value::of(cell.text(text), &self.dialect) {
                *cell = match grammar::unescape(inner, &self.dialect) {
                    Cow::Borrowed(_) => inside(inner.len()),
                    Cow::Owned(value) => {
                        let start = text.len() + self.scratch.len();
                        self.scratch.extend_from_slice(&value);
                        Cell::new(start, start + value.len(), Cell::QUOTED)
                    }
                };
            }
        }
    }

    /// How many records of `text` are amiss, and where the second starts.
    fn try_start(&mut self, text: &[u8], skip_first: bool) -> (usize, Option<usize>) {
        self.find(text);
        let (mut faults, mut second) = (0, None);
        self.walk(text, text.len(), |record, first, count| {
            let overruns = |raw| matches!(Value::of(raw, &self.dialect), Value::Overrun(_));
            let overrun = self.found.overruns && self.raw_cells(text, record, first, count).any(overruns);
            let misshapen = count != self.width && matches!(self.judge(text, record, first, count), Verdict::Bad(_));
            faults += usize::from(
                overrun
                    || if first == 0 && skip_first { count > self.width + self.dialect.trailing } else { misshapen },
            );
            second.get_or_insert(self.found.positions()[first + count - 1] as usize + 1);
        });
        (faults, second)
    }
}

impl Syntax for Rows {
    fn line_length(&self, text: &[u8]) -> Option<usize> {
        line_length(text)
    }

    /// The line starts either a record or the rest of a quoted value: takes the reading with fewer faults.
    fn first_record(&mut self, text: &[u8]) -> usize {
        let Some(quote) = self.dialect.quote.filter(|quote| text.contains(quote)) else { return 0 };
        let (outside, _) = self.try_start(text, false);
        if outside == 0 {
            return 0;
        }
        match self.try_start(&[&[quote, b'x'], text].concat(), true) {
            (inside, Some(second)) if inside < outside => second - 2,
            _ => 0,
        }
    }

    fn parse(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<Progress> {
        let Grid { bytes, records, rejects, empty_rows, wanted, columns, .. } = grid;
        let text = &bytes[..len];
        self.find(text);

        let mut firsts = std::mem::take(&mut self.firsts);
        firsts.clear();
        let plain_count = if self.found.overruns { 0 } else { self.width };
        let progress = self.walk(text, limit, |record, first, count| {
            if count != plain_count || self.suspect[usize::from(text[record.start as usize])] {
                match self.judge(text, record, first, count) {
                    Verdict::Record => {}
                    Verdict::Comment => return,
                    Verdict::Empty => return *empty_rows += 1,
                    Verdict::Bad(error) => return rejects.push((record, error)),
                }
            }
            records.push(record);
            firsts.push(first as u32);
        });
        self.firsts = firsts;

        for (column, cells) in wanted.iter().zip(columns) {
            self.cut_column(bytes, records, *column, cells);
        }
        bytes.append(&mut self.scratch);
        Ok(progress)
    }

    fn end(&self, rest: &[u8]) -> Result<()> {
        if rest.is_empty() { Ok(()) } else { Err(unclosed_quote()) }
    }
}

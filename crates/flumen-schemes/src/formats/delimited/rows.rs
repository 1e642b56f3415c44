//! From the separators of a block to its records and cells.

use std::borrow::Cow;
use std::slice::ChunksExact;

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
    /// In an irregular block, the separators that end the cells of each record.
    kept: Vec<u32>,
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
        let (found, kept, scratch) = Default::default();
        Self { dialect, width: layout.columns.len(), exact, suspect, found, kept, scratch }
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
        let (mut first, mut start, mut line) = (0, 0, 0);
        for (last, stop) in self.found.positions().iter().map(|stop| *stop as usize).enumerate() {
            if is_line_end(text[stop]) && start < limit {
                let end = line_content_end(text, start, stop);
                visit(Record::new(start, end, line), first, last + 1 - first);
                line += 1 + if self.found.multiline { count_line_ends(&text[start..end]) } else { 0 };
                (first, start) = (last + 1, stop + 1);
            }
        }
        Progress { bytes: start, lines: line }
    }

    /// Adds the records of a block in which each line is plainly one, and says how many separators each has.
    ///
    /// If every so-manyth separator is a line end, and that makes all of them, no row needs counting.
    #[inline(never)]
    fn take_regular(&self, text: &[u8], limit: usize, records: &mut Vec<Record>) -> Option<(usize, Progress)> {
        let (found, positions) = (&self.found, self.found.positions());
        let stride = positions.iter().position(|stop| is_line_end(text[*stop as usize]))? + 1;
        let rows = positions.get(..found.records * stride).filter(|_| !found.multiline && !found.overruns)?;
        let spare = stride.checked_sub(self.width).filter(|spare| *spare <= self.dialect.trailing && self.width > 0)?;

        records.resize(found.records, Record::new(0, 0, 0));
        let (mut start, width) = (0, self.width);
        for (line, (record, stops)) in records.iter_mut().zip(rows.chunks_exact(stride)).enumerate() {
            let stop = stops[stride - 1] as usize;
            let end = if found.returns { line_content_end(text, start, stop) } else { stop };
            let trails_well = spare == 0 || end == stops[width - 1] as usize + spare * self.dialect.delimiter.len();
            if !is_line_end(text[stop])
                || self.suspect[usize::from(text[start])] && self.may_be_void(&text[start..end])
                || !trails_well
            {
                records.clear();
                return None;
            }
            (*record, start) = (Record::new(start, end, line), stop + 1);
        }
        let lines = records.partition_point(|record| (record.start as usize) < limit);
        let bytes = records.get(lines).map_or(start, |next| next.start as usize);
        records.truncate(lines);
        Some((stride, Progress { bytes, lines }))
    }

    /// Whether a line may be a comment or have no values.
    #[cold]
    fn may_be_void(&self, line: &[u8]) -> bool {
        self.dialect.is_comment(line)
            || !line.iter().any(|byte| byte.is_ascii_graphic() && !self.dialect.delimiter.as_bytes().contains(byte))
    }

    /// Adds the records of any block, and keeps `width` separators of each in `self.kept`.
    fn take_irregular(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Progress {
        let (text, mut kept) = (&grid.bytes[..len], std::mem::take(&mut self.kept));
        kept.clear();
        let plain_count = if self.found.overruns { 0 } else { self.width };
        let progress = self.walk(text, limit, |record, first, count| {
            if count != plain_count || self.suspect[usize::from(text[record.start as usize])] {
                match self.judge(text, record, first, count) {
                    Verdict::Record => {}
                    Verdict::Comment => return,
                    Verdict::Empty => return grid.empty_rows += 1,
                    Verdict::Bad(error) => return grid.rejects.push((record, error)),
                }
            }
            grid.records.push(record);
            kept.extend_from_slice(&self.found.positions()[first..first + self.width]);
        });
        self.kept = kept;
        progress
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

    /// Cuts the cells of one column, given the separators of each record.
    fn cut_column(
        &self,
        text: &[u8],
        records: &[Record],
        stops: ChunksExact<'_, u32>,
        column: usize,
        cells: &mut Vec<Cell>,
    ) {
        let (quote, gap) =
            (self.dialect.quote.filter(|_| self.is_tidy() && self.found.quoted), self.dialect.delimiter.len() as u32);
        if column == 0 || column + 1 == self.width {
            let extent = move |(stops, record): (&[u32], &Record)| {
                (if column == 0 { record.start } else { stops[column - 1] + gap }, stops[column].min(record.end))
            };
            cut(text, quote, stops.zip(records).map(extent), cells);
        } else {
            cut(
                text,
                quote,
                stops.take(records.len()).map(move |stops| (stops[column - 1] + gap, stops[column])),
                cells,
            );
        }
    }

    /// Whether a value is just its cell, less any quotes at the ends.
    fn is_tidy(&self) -> bool {
        !(self.dialect.padded || self.found.escapes || self.found.overruns)
    }

    /// Takes the padding and the quotes off cells, and undoes their escapes.
    fn tidy(&mut self, text: &[u8], cells: &mut [Cell]) {
        for cell in cells {
            *cell = Cell::new(cell.start() + grammar::padding(cell.text(text), &self.dialect), cell.end(), 0);
            let Value::Quoted(inner) = Value::of(cell.text(text), &self.dialect) else { continue };
            let (start, len) = match grammar::unescape(inner, &self.dialect) {
                Cow::Borrowed(_) => (cell.start() + 1, inner.len()),
                Cow::Owned(value) => {
                    self.scratch.extend_from_slice(&value);
                    (text.len() + self.scratch.len() - value.len(), value.len())
                }
            };
            *cell = Cell::new(start, start + len, Cell::QUOTED);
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
        self.find(&grid.bytes[..len]);
        let (stride, progress) = match self.take_regular(&grid.bytes[..len], limit, &mut grid.records) {
            Some((stride, progress)) => (Some(stride), progress),
            None => (None, self.take_irregular(grid, len, limit)),
        };
        for (column, cells) in grid.wanted.iter().zip(&mut grid.columns) {
            let stops =
                stride.map_or(self.kept.chunks_exact(self.width), |stride| self.found.positions().chunks_exact(stride));
            self.cut_column(&grid.bytes, &grid.records, stops, *column, cells);
            if !self.is_tidy() {
                self.tidy(&grid.bytes, cells);
            }
        }
        grid.bytes.append(&mut self.scratch);
        Ok(progress)
    }

    fn end(&self, rest: &[u8]) -> Result<()> {
        if rest.is_empty() { Ok(()) } else { Err(unclosed_quote()) }
    }
}

/// Makes a cell of each extent, less the quotes at its ends.
#[inline(never)]
fn cut(text: &[u8], quote: Option<u8>, extents: impl Iterator<Item = (u32, u32)>, cells: &mut Vec<Cell>) {
    let whole = extents.map(|(start, end)| Cell::new(start as usize, end as usize, 0));
    match quote {
        None => cells.extend(whole),
        // An empty cell starts at its separator, which is no quote.
        Some(quote) => cells.extend(whole.map(move |cell| cell.unquote_if(text[cell.start()] == quote))),
    }
}

#[inline(always)]
fn is_line_end(byte: u8) -> bool {
    (byte == b'\n') | (byte == b'\r')
}

/// Where the line from `start` ends, given the last byte of its line end.
#[inline(always)]
fn line_content_end(text: &[u8], start: usize, stop: usize) -> usize {
    stop - usize::from((stop > start) & (text[stop.saturating_sub(1)] == b'\r'))
}

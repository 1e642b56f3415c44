//! From the separators of a block to its records and cells.

use std::slice::ChunksExact;

use flumen_graph::{Error, Result};
use flumen_kernels::{Separators, TextCell, find_separators};

use super::grammar::{self, Value};
use crate::grid::Record;
use crate::text::header::wrong_width;
use crate::text::{Progress, Syntax, count_line_ends, line_length};
use crate::values::trim;
use crate::{Dialect, Grid, Layout};

/// Columns are cut from about so much text at a time, which stays in the first cache from one to the next.
const TILE_BYTES: usize = 12 << 10;
const MIN_TILE_ROWS: usize = 32;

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

/// A line, or several joined by quotes.
struct Row<'a> {
    record: Record,
    /// Its separators.
    stops: &'a [u32],
    after: Progress,
}

/// What a row that is not plainly a record turns out to be.
enum Verdict {
    Record,
    Comment,
    Empty,
    Bad(Error),
    /// The quote that seems to close a value opens a later one, and the rows between would be lost.
    Unclosed,
}

impl Rows {
    pub fn new(layout: &Layout, exact: bool) -> Self {
        let dialect = layout.dialect.clone();
        let mut suspect = [false; 256];
        let starters = [
            " ",
            "\t",
            "\r",
            "\n",
            "\u{a0}",
            "\u{1a}",
            &dialect.delimiter,
            dialect.comment.as_deref().unwrap_or(""),
        ];
        starters
            .iter()
            .filter_map(|text| text.bytes().next())
            .for_each(|byte| suspect[usize::from(byte)] = true);
        let (found, kept, scratch) = Default::default();
        Self {
            dialect,
            width: layout.columns.len(),
            exact,
            suspect,
            found,
            kept,
            scratch,
        }
    }

    /// The kernel serves any block in which the options that it lacks make no difference.
    fn find(&mut self, text: &[u8]) {
        let Dialect {
            delimiter,
            quote,
            escape,
            comment,
            padded,
            ..
        } = &self.dialect;
        let occurs =
            |byte: Option<u8>| byte.is_some_and(|byte| memchr::memchr(byte, text).is_some());
        let comment = comment.as_ref().and_then(|comment| comment.bytes().next());
        match delimiter.as_bytes() {
            [byte] if !((*padded || occurs(*escape) || occurs(comment)) && occurs(*quote)) => {
                find_separators(&mut self.found, text, *byte, *quote);
            }
            _ => grammar::find(text, &self.dialect, &mut self.found),
        }
    }

    /// The rows of the text that was last searched.
    fn walk<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Row<'a>> {
        let mut at = Progress::default();
        let rows = self
            .found
            .positions()
            .split_inclusive(|stop| is_line_end(text[*stop as usize]));
        rows.take(self.found.records).map(move |stops| {
            let stop = stops[stops.len() - 1] as usize;
            let record = Record::new(at.bytes, line_content_end(text, at.bytes, stop), at.lines);
            let inner_lines = if self.found.multiline {
                count_line_ends(record.text(text))
            } else {
                0
            };
            at = Progress {
                bytes: stop + 1,
                lines: at.lines + 1 + inner_lines,
            };
            Row {
                record,
                stops,
                after: at,
            }
        })
    }

    /// Adds the records of a block in which each line is plainly one, and says how many separators each has.
    ///
    /// If every so-manyth separator is a line end, and that makes all of them, no row needs counting.
    #[inline(never)]
    fn take_regular(
        &self,
        text: &[u8],
        limit: usize,
        records: &mut Vec<Record>,
    ) -> Option<(usize, Progress)> {
        let (found, positions) = (&self.found, self.found.positions());
        let stride = positions
            .iter()
            .position(|stop| is_line_end(text[*stop as usize]))?
            + 1;
        let rows = positions
            .get(..found.records * stride)
            .filter(|_| !found.multiline && !found.overruns)?;
        let spare = stride
            .checked_sub(self.width)
            .filter(|spare| *spare <= self.dialect.trailing && self.width > 0)?;

        let is_plain = self.list_lines(text, rows.chunks_exact(stride), records);
        let is_record = |record: &Record| {
            is_line_end(text[record.end as usize])
                && !(self.suspect[usize::from(text[record.start as usize])]
                    && self.may_be_void(record.text(text)))
        };
        let (are_records, end) = (
            is_plain || records.iter().all(is_record),
            records.last().map_or(0, |last| last.end as usize + 1),
        );
        if found.returns {
            for record in records.iter_mut() {
                record.end =
                    line_content_end(text, record.start as usize, record.end as usize) as u32;
            }
        }
        let trails_well = |(record, stops): (&Record, &[u32])| {
            record.end as usize
                == stops[self.width - 1] as usize + spare * self.dialect.delimiter.len()
        };
        if !are_records
            || spare > 0
                && !records
                    .iter()
                    .zip(rows.chunks_exact(stride))
                    .all(trails_well)
        {
            records.clear();
            return None;
        }
        let lines = records.partition_point(|record| (record.start as usize) < limit);
        let bytes = records.get(lines).map_or(end, |next| next.start as usize);
        records.truncate(lines);
        Some((stride, Progress { bytes, lines }))
    }

    /// Makes a record of what lies before the last separator of each row. Returns whether each of those is an LF, and no
    /// row starts with a suspect byte.
    #[inline(never)]
    fn list_lines(
        &self,
        text: &[u8],
        rows: ChunksExact<'_, u32>,
        records: &mut Vec<Record>,
    ) -> bool {
        records.resize(rows.len(), Record::new(0, 0, 0));
        let (mut start, mut amiss) = (0, 0);
        for (line, (record, stops)) in records.iter_mut().zip(rows).enumerate() {
            let stop = stops[stops.len() - 1] as usize;
            amiss |= u8::from(self.suspect[usize::from(text[start])]) | (text[stop] ^ b'\n');
            (*record, start) = (Record::new(start, stop, line), stop + 1);
        }
        amiss == 0
    }

    /// Whether a line may be a comment or have no values.
    #[cold]
    fn may_be_void(&self, line: &[u8]) -> bool {
        self.dialect.is_comment(line)
            || !line.iter().any(|byte| {
                byte.is_ascii_graphic() && !self.dialect.delimiter.as_bytes().contains(byte)
            })
    }

    /// Adds the records of any block, and keeps `width` separators of each in `self.kept`.
    fn take_irregular(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<Progress> {
        let (text, mut kept) = (&grid.bytes[..len], std::mem::take(&mut self.kept));
        let (mut progress, plain_count) = (
            Progress::default(),
            if self.found.overruns { 0 } else { self.width },
        );
        kept.clear();
        for row in self
            .walk(text)
            .take_while(|row| (row.record.start as usize) < limit)
        {
            let is_plain = row.stops.len() == plain_count
                && !self.suspect[usize::from(text[row.record.start as usize])];
            match if is_plain {
                Verdict::Record
            } else {
                self.judge(text, &row)
            } {
                Verdict::Record => {
                    grid.records.push(row.record);
                    kept.extend_from_slice(&row.stops[..self.width]);
                }
                Verdict::Comment => {}
                Verdict::Empty => grid.empty_rows += 1,
                Verdict::Bad(error) => grid.rejects.push((row.record, error)),
                Verdict::Unclosed if progress.bytes == 0 => return Err(unclosed_quote()),
                Verdict::Unclosed => break,
            }
            progress = row.after;
        }
        self.kept = kept;
        Ok(progress)
    }

    /// The text of each cell of a record, without padding.
    fn raw_cells<'a>(&'a self, text: &'a [u8], row: &Row<'a>) -> impl Iterator<Item = &'a [u8]> {
        let (record, mut start) = (row.record, row.record.start as usize);
        row.stops.iter().map(move |&stop| {
            let raw = &text[start..stop.min(record.end) as usize];
            start = stop as usize + self.dialect.delimiter.len();
            &raw[grammar::padding(raw, &self.dialect)..]
        })
    }

    #[inline(never)]
    fn judge(&self, text: &[u8], row: &Row<'_>) -> Verdict {
        let (cells, count) = (|| self.raw_cells(text, row), row.stops.len());
        if self.dialect.is_comment(row.record.text(text)) {
            return Verdict::Comment;
        }
        // DOS ended a file with Ctrl-Z.
        if !self.exact && cells().all(|raw| matches!(trim(raw), [] | [0x1a])) {
            return Verdict::Empty;
        }
        for raw in cells().take_while(|_| self.found.overruns) {
            match Value::of(raw, &self.dialect) {
                Value::Overrun(inner)
                    if line_length(inner).is_some() && !inner.ends_with(b"\\") =>
                {
                    return Verdict::Unclosed;
                }
                Value::Overrun([.., b'\\']) => {
                    let error = Error::data("a quoted value goes on after `\\\"`");
                    return Verdict::Bad(
                        error.with_hint("if a backslash escapes quotes, set `escape: '\\'`"),
                    );
                }
                _ => {}
            }
        }
        let is_blank = |raw: &[u8]| {
            trim(raw)
                .iter()
                .all(|byte| Some(*byte) == self.dialect.quote)
                && trim(raw).len() <= 2
        };
        if count < self.width
            || count > self.width + self.dialect.trailing
            || !cells().skip(self.width).all(is_blank)
        {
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
        cells: &mut Vec<TextCell>,
    ) {
        let quote = self
            .dialect
            .quote
            .filter(|_| self.is_tidy() && self.found.quoted);
        let gap = self.dialect.delimiter.len() as u32;
        let rows = stops.zip(records);
        match (column.checked_sub(1), column + 1 == self.width) {
            (None, false) => cut(
                text,
                quote,
                rows.map(|(stops, record)| (record.start, stops[0])),
                cells,
            ),
            (Some(before), false) => cut(
                text,
                quote,
                rows.map(move |(stops, _)| (stops[before] + gap, stops[before + 1])),
                cells,
            ),
            (before, true) => {
                let start = move |stops: &[u32], record: &Record| {
                    before.map_or(record.start, |before| stops[before] + gap)
                };
                cut(
                    text,
                    quote,
                    rows.map(move |(stops, record)| {
                        (start(stops, record), stops[column].min(record.end))
                    }),
                    cells,
                )
            }
        }
    }

    /// Whether a value is just its cell, less any quotes at the ends.
    fn is_tidy(&self) -> bool {
        !(self.dialect.padded || self.found.escapes || self.found.overruns)
    }

    /// Takes the padding and the quotes off cells, and undoes their escapes.
    fn tidy(&mut self, text: &[u8], cells: &mut [TextCell]) {
        for cell in cells {
            *cell = TextCell::new(
                cell.start() + grammar::padding(cell.text(text), &self.dialect),
                cell.end(),
                0,
            );
            let Value::Quoted(inner) = Value::of(cell.text(text), &self.dialect) else {
                continue;
            };
            let start = text.len() + self.scratch.len();
            *cell = match grammar::unescape(inner, &self.dialect, &mut self.scratch) {
                true => TextCell::new(start, text.len() + self.scratch.len(), TextCell::QUOTED),
                false => TextCell::new(
                    cell.start() + 1,
                    cell.start() + 1 + inner.len(),
                    TextCell::QUOTED,
                ),
            };
        }
    }

    /// How many rows of `text` are amiss, and where the second starts. A `partial` first row lacks its first values.
    fn try_start(&mut self, text: &[u8], partial: bool) -> (usize, Option<usize>) {
        self.find(text);
        let overruns = |raw: &[u8]| matches!(Value::of(raw, &self.dialect), Value::Overrun(_));
        let is_amiss = |row: &Row<'_>| match row.stops.len() {
            _ if self.found.overruns && self.raw_cells(text, row).any(overruns) => true,
            count if partial && row.record.start == 0 => count > self.width + self.dialect.trailing,
            count => count != self.width && matches!(self.judge(text, row), Verdict::Bad(_)),
        };
        (
            self.walk(text).filter(is_amiss).count(),
            self.walk(text).next().map(|first| first.after.bytes),
        )
    }
}

impl Syntax for Rows {
    fn line_length(&self, text: &[u8]) -> Option<usize> {
        line_length(text)
    }

    /// The line starts either a record or the rest of a quoted value: takes the reading with fewer faults.
    fn first_record(&mut self, text: &[u8]) -> usize {
        let Some(quote) = self.dialect.quote.filter(|quote| text.contains(quote)) else {
            return 0;
        };
        let (outside, _) = self.try_start(text, false);
        if outside == 0 {
            return 0;
        }
        let opening = [quote, b'x'];
        match self.try_start(&[&opening, text].concat(), true) {
            (inside, Some(second)) if inside < outside => second - opening.len(),
            _ => 0,
        }
    }

    fn parse(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<Progress> {
        self.find(&grid.bytes[..len]);
        let (stride, progress) =
            match self.take_regular(&grid.bytes[..len], limit, &mut grid.records) {
                Some((stride, progress)) => (Some(stride), progress),
                None => (None, self.take_irregular(grid, len, limit)?),
            };
        let (stops, stride) = stride.map_or((&self.kept[..], self.width), |stride| {
            (self.found.positions(), stride)
        });
        let tile = (TILE_BYTES * grid.records.len() / progress.bytes.max(1)).max(MIN_TILE_ROWS);
        for (records, stops) in grid
            .records
            .chunks(tile)
            .zip(stops.chunks(tile * stride.max(1)))
        {
            for (column, cells) in grid.wanted.iter().zip(&mut grid.columns) {
                self.cut_column(
                    &grid.bytes,
                    records,
                    stops.chunks_exact(stride),
                    *column,
                    cells,
                );
            }
        }
        if !self.is_tidy() {
            grid.columns
                .iter_mut()
                .for_each(|cells| self.tidy(&grid.bytes, cells));
        }
        grid.bytes.append(&mut self.scratch);
        Ok(progress)
    }

    fn is_ascii(&self) -> bool {
        self.found.ascii
    }

    fn end(&self, rest: &[u8]) -> Result<()> {
        if rest.is_empty() {
            Ok(())
        } else {
            Err(unclosed_quote())
        }
    }
}

/// Makes a cell of each extent, less the quotes at its ends.
#[inline(never)]
fn cut(
    text: &[u8],
    quote: Option<u8>,
    extents: impl Iterator<Item = (u32, u32)>,
    cells: &mut Vec<TextCell>,
) {
    let whole = extents.map(|(start, end)| TextCell::new(start as usize, end as usize, 0));
    match quote {
        None => cells.extend(whole),
        // An empty cell starts at its separator, which is no quote.
        Some(quote) => {
            cells.extend(whole.map(move |cell| cell.unquote_if(text[cell.start()] == quote)))
        }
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

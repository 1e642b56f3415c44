//! Turns the separators of a block of delimited text into records and cells.
//!
//! Most blocks are *regular*: every line is a record with the same number of separators, so cells
//! can be cut by arithmetic on the list of separators. A block with a comment, an empty or bad row,
//! or a value of several lines is *irregular*, and is examined row by row.

use std::slice::ChunksExact;

use flumen_base::{Error, Result};
use flumen_kernels::{Separators, TextCell, find_separators};

use super::grammar;
use super::grammar::RawValue;
use crate::dialect::Dialect;
use crate::grid::{Grid, RecordSpan, UnknownKey};
use crate::layout::Layout;
use crate::text::header::{unnamed, wrong_width};
use crate::text::line_ends::{count_line_ends, line_length};
use crate::text::syntax::{ParseProgress, TextSyntax};
use crate::values::trim::trim;

/// All the columns are cut from about this much text before moving on, so that it stays in the L1
/// cache.
const TILE_BYTES: usize = 12 << 10;
const MIN_TILE_ROWS: usize = 32;

pub(super) fn unclosed_quote() -> Error {
    Error::data("a quote is opened here and never closed")
        .with_hint("close it or, if quotes mean nothing in this file, set `quote: ''`")
}

pub(super) struct DelimitedSyntax {
    dialect: Dialect,
    width: usize,
    exact: bool,
    /// The names for the blank cells at the end of the header, which are not yet columns.
    unnamed: Vec<String>,
    /// For each byte, whether a row that starts with it may be empty or a comment.
    suspect: [bool; 256],
    found: Separators,
    /// In an irregular block, the separators that end the cells of each record.
    kept: Vec<u32>,
    /// Values whose escapes have been undone.
    scratch: Vec<u8>,
}

/// A line, or several lines that a quoted value joins.
struct DelimitedRow<'a> {
    record: RecordSpan,
    /// The positions of the row's separators, including its line end.
    stops: &'a [u32],
    /// Where the next row starts.
    after: ParseProgress,
}

/// What a row of an irregular block is.
enum RowClass {
    Valid,
    /// The row is valid once this many of the blank cells at the end of the header are columns.
    Wider(usize),
    Comment,
    Empty,
    Bad(Error),
    /// A quote is never closed. The quote that seems to close it really opens a later value, and
    /// the rows in between would be lost.
    Unclosed,
}

impl DelimitedSyntax {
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
        for starter in starters {
            if let Some(byte) = starter.bytes().next() {
                suspect[usize::from(byte)] = true;
            }
        }
        let is_free = |name: &String| layout.columns.iter().all(|column| column.name != *name);
        let unnamed = (layout.columns.len()..dialect.header_width).map(unnamed);
        Self {
            unnamed: unnamed.take_while(is_free).collect(),
            dialect,
            width: layout.columns.len(),
            exact,
            suspect,
            found: Separators::default(),
            kept: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Finds the separators. The kernel knows nothing of padding, escapes and comments, but those
    /// can only matter to it in a block that has quotes.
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
        let needs_grammar = || (*padded || occurs(*escape) || occurs(comment)) && occurs(*quote);
        match delimiter.as_bytes() {
            [byte] if !needs_grammar() => {
                find_separators(&mut self.found, text, *byte, *quote);
            }
            _ => grammar::find(text, &self.dialect, &mut self.found),
        }
    }

    /// The rows of the text that was last searched.
    fn rows<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = DelimitedRow<'a>> {
        let mut at = ParseProgress::default();
        let rows = self
            .found
            .positions()
            .split_inclusive(|stop| is_line_end(text[*stop as usize]));
        rows.take(self.found.records).map(move |stops| {
            let stop = stops[stops.len() - 1] as usize;
            let record =
                RecordSpan::new(at.bytes, line_content_end(text, at.bytes, stop), at.lines);
            let inner_lines = if self.found.multiline {
                count_line_ends(record.text(text))
            } else {
                0
            };
            at = ParseProgress {
                bytes: stop + 1,
                lines: at.lines + 1 + inner_lines,
            };
            DelimitedRow {
                record,
                stops,
                after: at,
            }
        })
    }

    /// If the block is regular, adds its records, and returns the number of separators in each and
    /// how far it got.
    ///
    /// The first line gives that number, the stride. If every stride-th separator is a line end,
    /// and those are all the line ends, then every row has the same width and none needs to be
    /// counted.
    #[inline(never)]
    fn take_regular(
        &self,
        text: &[u8],
        limit: usize,
        records: &mut Vec<RecordSpan>,
    ) -> Option<(usize, ParseProgress)> {
        let found = &self.found;
        let positions = self.found.positions();
        let stride = positions
            .iter()
            .position(|stop| is_line_end(text[*stop as usize]))?
            + 1;
        let rows = positions.get(..found.records * stride)?;
        // Rows may have a few empty values after the last column.
        let spare = stride.checked_sub(self.width)?;
        if found.multiline || found.overruns || spare > self.dialect.trailing || self.width == 0 {
            return None;
        }

        let is_plain = self.list_lines(text, rows.chunks_exact(stride), records);
        let is_record = |record: &RecordSpan| {
            is_line_end(text[record.end as usize])
                && !(self.suspect[usize::from(text[record.start as usize])]
                    && self.may_be_skipped(record.text(text)))
        };
        let are_records = is_plain || records.iter().all(is_record);
        let end = records.last().map_or(0, |last| last.end as usize + 1);
        if found.returns {
            for record in records.iter_mut() {
                record.end =
                    line_content_end(text, record.start as usize, record.end as usize) as u32;
            }
        }
        let trails_well = |(record, stops): (&RecordSpan, &[u32])| {
            record.end as usize
                == stops[self.width - 1] as usize + spare * self.dialect.delimiter.len()
        };
        let all_trail_well = || {
            records
                .iter()
                .zip(rows.chunks_exact(stride))
                .all(trails_well)
        };
        if !are_records || (spare > 0 && !all_trail_well()) {
            records.clear();
            return None;
        }
        let lines = records.partition_point(|record| (record.start as usize) < limit);
        let bytes = records.get(lines).map_or(end, |next| next.start as usize);
        records.truncate(lines);
        Some((stride, ParseProgress { bytes, lines }))
    }

    /// Makes a record of each row of separators. Returns whether every row ends in an LF and none
    /// starts with a suspect byte, in which case they need no further check.
    #[inline(never)]
    fn list_lines(
        &self,
        text: &[u8],
        rows: ChunksExact<'_, u32>,
        records: &mut Vec<RecordSpan>,
    ) -> bool {
        records.resize(rows.len(), RecordSpan::new(0, 0, 0));
        let mut start = 0;
        let mut irregular = 0;
        for (line, (record, stops)) in records.iter_mut().zip(rows).enumerate() {
            let stop = stops[stops.len() - 1] as usize;
            irregular |= u8::from(self.suspect[usize::from(text[start])]) | (text[stop] ^ b'\n');
            *record = RecordSpan::new(start, stop, line);
            start = stop + 1;
        }
        irregular == 0
    }

    /// Whether a line may be a comment or have no values.
    #[cold]
    fn may_be_skipped(&self, line: &[u8]) -> bool {
        self.dialect.is_comment(line)
            || !line.iter().any(|byte| {
                byte.is_ascii_graphic() && !self.dialect.delimiter.as_bytes().contains(byte)
            })
    }

    /// Adds the records of any block, and keeps `width` separators of each in `self.kept`.
    fn take_irregular(
        &mut self,
        grid: &mut Grid,
        len: usize,
        limit: usize,
    ) -> Result<ParseProgress> {
        let text = &grid.bytes[..len];
        let mut kept = std::mem::take(&mut self.kept);
        let mut progress = ParseProgress::default();
        let plain_count = if self.found.overruns { 0 } else { self.width };
        let mut wider = None;
        kept.clear();
        for row in self
            .rows(text)
            .take_while(|row| (row.record.start as usize) < limit)
        {
            let is_plain = row.stops.len() == plain_count
                && !self.suspect[usize::from(text[row.record.start as usize])];
            let class = if is_plain {
                RowClass::Valid
            } else {
                self.classify_row(text, &row)
            };
            match class {
                RowClass::Valid | RowClass::Wider(_) => {
                    grid.records.push(row.record);
                    // The fields that a short row leaves out are empty cells at its end.
                    let stops = &row.stops[..self.width.min(row.stops.len())];
                    kept.extend_from_slice(stops);
                    kept.extend(std::iter::repeat_n(
                        row.record.end,
                        self.width - stops.len(),
                    ));
                    if let RowClass::Wider(columns) = class
                        && wider.is_none_or(|(most, _)| columns > most)
                    {
                        wider = Some((columns, row.record));
                    }
                }
                RowClass::Comment => {}
                RowClass::Empty => grid.empty_rows += 1,
                RowClass::Bad(error) => grid.rejects.push((row.record, error)),
                RowClass::Unclosed if progress.bytes == 0 => return Err(unclosed_quote()),
                RowClass::Unclosed => break,
            }
            progress = row.after;
        }
        self.kept = kept;
        if let Some((columns, record)) = wider {
            for name in &self.unnamed[..columns] {
                grid.unknown_keys.push(UnknownKey {
                    key: TextCell::append(&mut grid.bytes, name.as_bytes(), 0),
                    value: TextCell::NULL,
                    record,
                });
            }
        }
        Ok(progress)
    }

    /// The text of each cell of a record, without padding.
    fn raw_cells<'a>(
        &'a self,
        text: &'a [u8],
        row: &DelimitedRow<'a>,
    ) -> impl Iterator<Item = &'a [u8]> {
        let record = row.record;
        let mut start = row.record.start as usize;
        row.stops.iter().map(move |&stop| {
            let raw = &text[start..stop.min(record.end) as usize];
            start = stop as usize + self.dialect.delimiter.len();
            &raw[grammar::padding(raw, &self.dialect)..]
        })
    }

    /// Decides what a row is that may not be a plain record.
    #[inline(never)]
    fn classify_row(&self, text: &[u8], row: &DelimitedRow<'_>) -> RowClass {
        let cells = || self.raw_cells(text, row);
        let count = row.stops.len();
        if self.dialect.is_comment(row.record.text(text)) {
            return RowClass::Comment;
        }
        // DOS ended a file with Ctrl-Z, and some programs fill the last block with it.
        if !self.exact && cells().all(|raw| trim(raw).iter().all(|byte| *byte == 0x1a)) {
            return RowClass::Empty;
        }
        if self.found.overruns {
            for raw in cells() {
                match RawValue::of(raw, &self.dialect) {
                    RawValue::Overrun([.., b'\\']) => {
                        let error = Error::data("a quoted value goes on after `\\\"`");
                        let hint = "if a backslash escapes quotes, set `escape: '\\'`";
                        return RowClass::Bad(error.with_hint(hint));
                    }
                    RawValue::Overrun(inner) if line_length(inner).is_some() => {
                        return RowClass::Unclosed;
                    }
                    _ => {}
                }
            }
        }
        let is_blank = |raw: &[u8]| {
            trim(raw)
                .iter()
                .all(|byte| Some(*byte) == self.dialect.quote)
                && trim(raw).len() <= 2
        };
        let beyond = cells().skip(self.width).zip(1..);
        let more_columns = beyond
            .filter(|(raw, _)| !is_blank(raw))
            .last()
            .map(|(_, more)| more);
        if count < self.dialect.short_width.unwrap_or(self.width)
            || count > self.width + self.dialect.trailing
            || more_columns.is_some_and(|more| more > self.unnamed.len())
        {
            let hint = "look for a delimiter in an unquoted value, check `delimiter` and `skip`, \
                or add a `trap`";
            return RowClass::Bad(wrong_width(count, self.width).with_hint(hint));
        }
        more_columns.map_or(RowClass::Valid, RowClass::Wider)
    }

    /// Cuts the cells of one column, given the separators of each record.
    fn cut_column(
        &self,
        text: &[u8],
        records: &[RecordSpan],
        stops: ChunksExact<'_, u32>,
        column: usize,
        cells: &mut Vec<TextCell>,
    ) {
        // In an untidy block, `tidy` takes the quotes off afterwards.
        let quote = if self.is_tidy() && self.found.quoted {
            self.dialect.quote
        } else {
            None
        };
        let gap = self.dialect.delimiter.len() as u32;
        let rows = stops.zip(records);
        if self.dialect.short_width.is_some() && column > 0 {
            let extent = |(stops, record): (&[u32], &RecordSpan)| {
                let start = stops[column - 1] + gap;
                (start.min(record.end), stops[column].min(record.end))
            };
            return cut(text, quote, rows.map(extent), cells);
        }
        // The first, middle and last columns each get their own loop, with no branch in it.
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
                let start = move |stops: &[u32], record: &RecordSpan| {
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

    /// Whether every value of the block is just its cell, less any quotes at its ends.
    fn is_tidy(&self) -> bool {
        !(self.dialect.padded || self.found.escapes || self.found.overruns)
    }

    /// Takes the padding and the quotes off cells, and decodes their escapes into `self.scratch`.
    fn tidy(&mut self, text: &[u8], cells: &mut [TextCell]) {
        for cell in cells {
            *cell = TextCell::new(
                cell.start() + grammar::padding(cell.text(text), &self.dialect),
                cell.end(),
                0,
            );
            let RawValue::Quoted(inner) = RawValue::of(cell.text(text), &self.dialect) else {
                continue;
            };
            let start = text.len() + self.scratch.len();
            *cell = if grammar::unescape(inner, &self.dialect, &mut self.scratch) {
                TextCell::new(start, text.len() + self.scratch.len(), TextCell::QUOTED)
            } else {
                TextCell::new(
                    cell.start() + 1,
                    cell.start() + 1 + inner.len(),
                    TextCell::QUOTED,
                )
            };
        }
    }

    /// Parses `text` on trial, and returns the number of malformed rows and where the second row
    /// starts. A `partial` first row is allowed to lack its first values.
    fn try_start(&mut self, text: &[u8], partial: bool) -> (usize, Option<usize>) {
        self.find(text);
        let overruns =
            |raw: &[u8]| matches!(RawValue::of(raw, &self.dialect), RawValue::Overrun(_));
        let is_malformed = |row: &DelimitedRow<'_>| match row.stops.len() {
            _ if self.found.overruns && self.raw_cells(text, row).any(overruns) => true,
            count if partial && row.record.start == 0 => count > self.width + self.dialect.trailing,
            count => {
                count != self.width && matches!(self.classify_row(text, row), RowClass::Bad(_))
            }
        };
        let malformed = self.rows(text).filter(is_malformed).count();
        let second_row = self.rows(text).next().map(|first| first.after.bytes);
        (malformed, second_row)
    }
}

impl TextSyntax for DelimitedSyntax {
    fn line_length(&self, text: &[u8]) -> Option<usize> {
        line_length(text)
    }

    /// The line is either the start of a record or the rest of a quoted value. Both are tried, and
    /// the one that gives fewer malformed rows wins.
    fn first_record(&mut self, text: &[u8]) -> usize {
        let Some(quote) = self.dialect.quote.filter(|quote| text.contains(quote)) else {
            return 0;
        };
        let (outside, _) = self.try_start(text, false);
        if outside == 0 {
            return 0;
        }
        // An opening quote and a byte in front make the text start inside a value.
        let opening = [quote, b'x'];
        match self.try_start(&[&opening, text].concat(), true) {
            (inside, Some(second)) if inside < outside => second - opening.len(),
            _ => 0,
        }
    }

    fn parse(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<ParseProgress> {
        self.find(&grid.bytes[..len]);
        let regular = self.take_regular(&grid.bytes[..len], limit, &mut grid.records);
        let (stops, stride, progress) = match regular {
            Some((stride, progress)) => (self.found.positions(), stride, progress),
            None => {
                let progress = self.take_irregular(grid, len, limit)?;
                (&self.kept[..], self.width, progress)
            }
        };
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
            for cells in &mut grid.columns {
                self.tidy(&grid.bytes, cells);
            }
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

/// Appends a cell for each start and end, without the quotes at its ends if it has them.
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

/// The end of the content of the line from `start`, given the last byte of its line end.
#[inline(always)]
fn line_content_end(text: &[u8], start: usize, stop: usize) -> usize {
    stop - usize::from((stop > start) & (text[stop.saturating_sub(1)] == b'\r'))
}

//! Detects the delimiter, the padding and the header of delimited text from a sample. It does no
//! I/O.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;

use super::grammar;
use super::grammar::RawValue;
use super::other_formats::refuse_other_formats;
use super::syntax::unclosed_quote;
use crate::dialect::Dialect;
use crate::layout::{Column, Layout};
use crate::limits::MAX_FIELDS;
use crate::text::header;
use crate::text::header::{SAMPLE_ROWS, SampleRow};
use crate::text::inner_rows::check_records;
use crate::text::inspect::TextSample;
use crate::text::line_ends::{count_line_ends, line_length};
use crate::text::table_start::{TableStart, find_table_start};
use crate::text::titles::{COMPARED_ROWS, has_only_names, heads_typed_column};
use crate::values::classify::kind_of;
use crate::values::flags::ValueKind;
use crate::values::trim::trim;

const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];
/// A sample is large enough with this many rows, or with [`AMPLE_BYTES`] and one row.
const AMPLE_ROWS: usize = 10;
const AMPLE_BYTES: usize = 1 << 20;

/// What the options and the format say before the file is examined.
pub(super) struct DetectionHints<'a> {
    /// The delimiter that the format's name implies, which wins any tie.
    pub usual_delimiter: &'a str,
    pub exact: bool,
    pub options: &'a ReadOptions,
}

/// Detects the layout. Returns `None` if the sample is too short to tell.
pub(super) fn detect_layout(
    sample: TextSample<'_>,
    mut dialect: Dialect,
    hints: &DetectionHints<'_>,
) -> Result<Option<Layout>> {
    if !hints.exact && hints.options.skip.is_none() && hints.options.fields.is_none() {
        refuse_other_formats(sample.text)?;
    }
    let mut start = 0;
    if !hints.exact
        && let Some((delimiter, len)) = separator_line(sample.text)
    {
        start = len;
        if dialect.delimiter.is_empty() {
            dialect.delimiter = delimiter.into();
        }
    }
    let best = match &dialect.delimiter[..] {
        "" if !hints.exact => choose_delimiter(sample.text, &dialect, hints),
        "" => DialectTrial::new(
            sample.text,
            0,
            Dialect {
                delimiter: hints.usual_delimiter.into(),
                ..dialect
            },
            hints,
        ),
        _ => DialectTrial::new(sample.text, start, dialect, hints),
    };
    let ample = best.rows.len() >= AMPLE_ROWS
        || (sample.text.len() >= AMPLE_BYTES && !best.rows.is_empty());
    if !(sample.whole || ample) {
        return Ok(None);
    }
    if best.rows.is_empty() && best.unread < sample.text.len() {
        return Err(unclosed_quote().context("the first row"));
    }
    best.into_layout(sample.text, start, hints).map(Some)
}

/// The delimiter that a first line such as `sep=;` announces to spreadsheets, and that line's
/// length.
fn separator_line(text: &[u8]) -> Option<(&str, usize)> {
    let len = line_length(text)?;
    let line = str::from_utf8(&text[..len])
        .ok()?
        .trim_end_matches(['\r', '\n'])
        .trim_matches('"');
    let delimiter = line.strip_prefix("sep=")?;
    (delimiter.len() == 1 && delimiter != "\"").then_some((delimiter, len))
}

/// Reads the sample with each delimiter that occurs in it, and returns the best reading.
fn choose_delimiter<'a>(
    text: &'a [u8],
    dialect: &Dialect,
    hints: &DetectionHints<'_>,
) -> DialectTrial<'a> {
    let trial = |delimiter: &str| {
        DialectTrial::new(
            text,
            0,
            Dialect {
                delimiter: delimiter.into(),
                ..dialect.clone()
            },
            hints,
        )
    };
    let usual = trial(hints.usual_delimiter);
    let occurs = |delimiter: &&str| {
        *delimiter != hints.usual_delimiter
            && memchr::memchr(delimiter.as_bytes()[0], text).is_some()
    };
    let mut others: Vec<_> = DELIMITERS.into_iter().filter(occurs).map(trial).collect();
    others.retain(|other| other.width > 1 && other.mostly_fits());
    if !others.is_empty() {
        // `max_by_key` takes the last of equals, so the preferred delimiters go last.
        let trials = others.into_iter().rev().chain([usual]);
        let score = |trial: &DialectTrial<'_>| {
            (
                trial.width > 1,
                trial.fitting(),
                Reverse(trial.unsplit()),
                trial.typed(),
            )
        };
        return trials
            .max_by_key(score)
            .expect("the usual delimiter is among them");
    }
    // A single column of numbers with decimal commas has no semicolon, but must not be cut at
    // its commas.
    if usual.width == 1
        && usual.dialect.delimiter == ","
        && 2 * usual.fitting() <= usual.rows.len() + 1
    {
        let single = trial(";");
        let is_number = |row: &SampleRow<'_>| kind_of(&row.cells[0]) == ValueKind::Number;
        if single.body().iter().all(is_number) && usual.fitting() < usual.rows.len() {
            return single;
        }
    }
    usual
}

/// The sample as it reads in one dialect.
struct DialectTrial<'a> {
    dialect: Dialect,
    rows: Vec<SampleRow<'a>>,
    /// The text of each row without its line end, and where the next row starts.
    spans: Vec<(Range<usize>, usize)>,
    /// Where the part of the sample that was not cut into rows starts.
    unread: usize,
    /// The header, unless the options name the fields.
    table: Option<TableStart<'a>>,
    width: usize,
    /// Whether every row has one value more than the header has names.
    has_short_header: bool,
}

impl<'a> DialectTrial<'a> {
    fn new(text: &'a [u8], start: usize, dialect: Dialect, hints: &DetectionHints<'_>) -> Self {
        let spaced = format!("{} ", dialect.delimiter);
        let may_be_padded = !hints.exact
            && !dialect.delimiter.trim().is_empty()
            && memchr::memmem::find(text, spaced.as_bytes()).is_some();
        if may_be_padded {
            let padded = Dialect {
                padded: true,
                ..dialect.clone()
            };
            let (mut trial, is_padded) = Self::cut(text, start, padded, hints);
            if is_padded {
                trial.find_header(text, hints);
                return trial;
            }
        }
        let (mut trial, _) = Self::cut(text, start, dialect, hints);
        trial.find_header(text, hints);
        trial
    }

    /// Cuts the first rows into cells. It also returns whether the rows of the usual width have a
    /// space after every delimiter.
    fn cut(
        text: &'a [u8],
        mut start: usize,
        dialect: Dialect,
        hints: &DetectionHints<'_>,
    ) -> (Self, bool) {
        let mut rows = Vec::new();
        let mut spans = Vec::new();
        let mut spaced = Vec::new();
        let mut line = count_line_ends(&text[..start]);
        let mut after_gap = false;
        let mut stops = Vec::new();
        let mut raw = Vec::new();
        // Past the limit of fields, the rest of a row is left as one cell.
        while rows.len() < SAMPLE_ROWS
            && let Some(end) = grammar::record(text, start, &dialect, |delimiter| {
                if stops.len() <= MAX_FIELDS {
                    stops.push(delimiter);
                }
            })
        {
            let last = end - usize::from(end > start && text[end - 1..].starts_with(b"\r\n"));
            let starts = [start]
                .into_iter()
                .chain(stops.iter().map(|stop| stop + dialect.delimiter.len()));
            let cells = starts.zip(stops.iter().chain([&last]));
            raw.clear();
            raw.extend(cells.map(|(start, stop)| &text[start..*stop]));
            let row = SampleRow {
                cells: raw.iter().map(|raw| value(raw, &dialect)).collect(),
                line,
                after_gap,
            };
            after_gap = row.extent() == 0 && !hints.exact;
            if !after_gap && !dialect.is_comment(raw[0]) {
                spaced.push(is_spaced(&raw[1..], &dialect));
                rows.push(row);
                spans.push((start..last, end + 1));
            }
            line += count_line_ends(&text[start..=end]);
            start = end + 1;
            stops.clear();
        }
        let width = header::usual_width(&rows);
        let mut usual = rows
            .iter()
            .zip(spaced)
            .filter(|(row, _)| row.cells.len() == width)
            .map(|(_, spaced)| spaced);
        let padded = usual.clone().any(|spaced| spaced == Some(true))
            && usual.all(|spaced| spaced != Some(false));
        let trial = Self {
            dialect,
            rows,
            spans,
            unread: start,
            table: None,
            width: 0,
            has_short_header: false,
        };
        (trial, padded)
    }

    fn find_header(&mut self, text: &[u8], hints: &DetectionHints<'_>) {
        if let Some(fields) = &hints.options.fields {
            self.width = fields.len();
        } else if hints.exact && !self.rows.is_empty() {
            self.width = self.rows[0].cells.len();
            self.table = Some(TableStart::at(&self.rows, 0));
        } else if !self.rows.is_empty() {
            let mut table = find_table_start(&self.rows, hints.options.skip.is_some());
            self.fit_header_to_rows(text, &mut table);
            let named = table.names.iter().rposition(|name| !trim(name).is_empty());
            let in_use = self.rows[table.header.end..]
                .iter()
                .map(SampleRow::extent)
                .filter(|extent| *extent <= table.names.len())
                .max();
            self.width = named.map_or(0, |last| last + 1).max(in_use.unwrap_or(0));
            self.dialect.trailing = table.names.len() - self.width;
            if self.dialect.trailing > 0 {
                self.dialect.header_width = table.names.len();
            }
            self.table = Some(table);
        }
        let usual = header::usual_width(self.body());
        let only_trails =
            |row: &SampleRow<'_>| row.cells.len() != usual || row.extent() <= self.width;
        if usual > self.width && self.body().iter().all(only_trails) {
            self.dialect.trailing = self.dialect.trailing.max(usual - self.width);
        }
    }

    /// Deals with a header that is wider or narrower than all the rows below it.
    fn fit_header_to_rows(&mut self, text: &[u8], table: &mut TableStart<'a>) {
        let body = &self.rows[table.header.end..];
        let Some(header) = table.header.clone().next().map(|index| &self.rows[index]) else {
            return;
        };
        let usual = header::usual_width(body);
        if body.len() < 2 || usual < 2 {
            return;
        }
        // A name that starts with a space is more likely the rest of the name before it.
        let has_cut_name = header.cells.iter().any(|name| name.starts_with(b" "));
        if body.iter().all(|row| row.cells.len() < header.extent()) && !has_cut_name {
            self.dialect.short_width = Some(usual);
            // A logger's preamble may be wider than its table, whose header has several rows.
            let last_rows = &body[body.len().saturating_sub(COMPARED_ROWS).max(1)..];
            if has_only_names(&body[0], last_rows) && heads_typed_column(&body[0], last_rows) {
                let skip = self.dialect.skip;
                let problem = format!("{} may be the header", body[0].quoted(skip));
                table.ambiguity = Some(Error::data(problem).with_hint(format!(
                    "set `skip: {}` if it is, or else name the fields with `fields` and `skip`",
                    skip + body[0].line
                )));
            }
            return;
        }
        let names = table.names.len();
        let is_one_wider = body.iter().all(|row| row.cells.len() == names + 1);
        if !is_one_wider || body.iter().all(|row| row.extent() <= names) {
            return;
        }
        // R writes the name of each row in quotes, and no name for their column. Only numbers that
        // count the rows prove which name is missing.
        let spans = &self.spans[table.header.end..];
        let counts_rows = body
            .iter()
            .zip(spans)
            .zip(1..)
            .all(|((row, (span, _)), number)| {
                Some(text[span.start]) == self.dialect.quote
                    && row.cell(0) == u32::to_string(&number).as_bytes()
            });
        if counts_rows {
            table.names.insert(0, Cow::default());
        } else if names > 1 {
            let error = Error::data(format!(
                "the header has {names} names, but line {} and the rows below it have {} values",
                self.dialect.skip + body[0].line + 1,
                names + 1
            ));
            table.ambiguity = Some(error.with_hint(format!(
                "name every field with `fields` and set `skip: {}`; or look for a delimiter in \
                 unquoted values, such as a decimal comma",
                self.dialect.skip + body[0].line
            )));
        }
        self.has_short_header = names > 1;
    }

    fn body(&self) -> &[SampleRow<'a>] {
        &self.rows[self.table.as_ref().map_or(0, |table| table.header.end)..]
    }

    /// The number of rows, including the header, that have the right number of cells.
    fn fitting(&self) -> usize {
        self.rows.iter().filter(|row| self.fits(row)).count()
    }

    fn fits(&self, row: &SampleRow<'_>) -> bool {
        let most = self.width + self.dialect.trailing.max(self.has_short_header.into());
        (self.dialect.short_width.unwrap_or(self.width)..=most).contains(&row.cells.len())
    }

    /// Whether most rows fit, or else most of those below the titles.
    fn mostly_fits(&self) -> bool {
        let most_of = |rows: &[SampleRow<'_>]| {
            2 * rows.iter().filter(|row| self.fits(row)).count() > rows.len()
        };
        let below_titles = |table: &TableStart<'_>| most_of(&self.rows[table.header.start..]);
        most_of(&self.rows) || (!self.body().is_empty() && self.table.iter().any(below_titles))
    }

    /// The number of text cells that another delimiter would have cut.
    fn unsplit(&self) -> usize {
        let holds_delimiter = |cell: &[u8]| {
            DELIMITERS
                .iter()
                .any(|delimiter| cell.contains(&delimiter.as_bytes()[0]))
        };
        self.rows
            .iter()
            .flat_map(|row| &row.cells)
            .filter(|cell| holds_delimiter(cell) && kind_of(cell) == ValueKind::Text)
            .count()
    }

    /// The number of cells in the first rows that are numbers, dates or bools.
    fn typed(&self) -> usize {
        let cells = self
            .body()
            .iter()
            .take(AMPLE_ROWS)
            .flat_map(|row| &row.cells);
        cells
            .filter(|cell| !matches!(kind_of(cell), ValueKind::Text | ValueKind::Nothing))
            .count()
    }

    fn into_layout(
        mut self,
        text: &[u8],
        mut start: usize,
        hints: &DetectionHints<'_>,
    ) -> Result<Layout> {
        let fields = hints.options.fields.iter().flatten();
        let mut layout = Layout::new(fields.map(Column::untyped));
        let skipped_lines = self.dialect.skip;
        let mut header = 0..0;
        if let Some(table) = self.table {
            layout.columns =
                header::columns(&table.names[..self.width], &self.dialect, hints.exact)?;
            if let Some(ambiguity) = table.ambiguity {
                return Err(ambiguity);
            }
            layout.notes = table.notes;
            for (span, next) in &self.spans[table.header.clone()] {
                let row = String::from_utf8_lossy(&text[span.clone()]);
                layout.header.push(row.into());
                start = *next;
            }
            if !table.header.is_empty() {
                self.dialect.skip += self.rows[table.header.start].line;
            }
            header = table.header;
        }
        if !hints.exact {
            let records = &self.rows[header.end..];
            check_records(&self.rows[header], records, skipped_lines, hints.options)?;
        }
        layout.body.start = start as u64;
        layout.first_line += count_line_ends(&text[..start]) as u64;
        layout.dialect = self.dialect;
        Ok(layout)
    }
}

/// A cell's value, without its padding, quotes and escapes.
fn value<'a>(raw: &'a [u8], dialect: &Dialect) -> Cow<'a, [u8]> {
    let raw = &raw[grammar::padding(raw, dialect)..];
    match RawValue::of(raw, dialect) {
        RawValue::Quoted(inner) => {
            let mut unescaped = Vec::new();
            if grammar::unescape(inner, dialect, &mut unescaped) {
                unescaped.into()
            } else {
                inner.into()
            }
        }
        RawValue::Bare | RawValue::Overrun(_) => raw.into(),
    }
}

/// Whether all these cells start with a space. Empty and quoted cells say nothing, so the result is
/// `None` if there are no others.
fn is_spaced(raw: &[&[u8]], dialect: &Dialect) -> Option<bool> {
    let firsts = raw
        .iter()
        .filter_map(|raw| raw.first().copied())
        .filter(|first| Some(*first) != dialect.quote);
    firsts
        .map(|first| first == b' ')
        .reduce(|all, spaced| all && spaced)
}

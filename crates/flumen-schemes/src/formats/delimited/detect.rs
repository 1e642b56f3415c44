//! From a sample of delimited text to its layout. It is pure.

use std::borrow::Cow;
use std::cmp::Reverse;

use flumen_graph::Result;

use super::grammar::{self, Value};
use super::rows::unclosed_quote;
use crate::text::header::{self, Row, SAMPLE_ROWS};
use crate::text::{Sample, count_line_ends, line_length};
use crate::values::{Kind, kind_of};
use crate::{Column, Dialect, Layout};

const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];
/// A sample grows until it has this many rows, or [`AMPLE_BYTES`] and one row.
const AMPLE_ROWS: usize = 10;
const AMPLE_BYTES: usize = 1 << 20;

/// What is known before the file is looked at.
pub(super) struct Known<'a> {
    pub usual_delimiter: &'a str,
    pub fields: Option<&'a [String]>,
    pub skip_given: bool,
    pub exact: bool,
}

/// The layout, or none if the sample is too short to tell.
pub(super) fn layout(
    sample: Sample<'_>,
    mut dialect: Dialect,
    known: &Known<'_>,
) -> Result<Option<Layout>> {
    let mut start = 0;
    if let Some((delimiter, len)) = separator_line(sample.text).filter(|_| !known.exact) {
        start = len;
        if dialect.delimiter.is_empty() {
            dialect.delimiter = delimiter.into();
        }
    }
    let reading = match &dialect.delimiter[..] {
        "" if !known.exact => choose_delimiter(sample.text, &dialect, known),
        "" => Attempt::new(
            sample.text,
            0,
            Dialect {
                delimiter: known.usual_delimiter.into(),
                ..dialect
            },
            known,
        ),
        _ => Attempt::new(sample.text, start, dialect, known),
    };
    let ample = reading.rows.len() >= AMPLE_ROWS
        || (sample.text.len() >= AMPLE_BYTES && !reading.rows.is_empty());
    if !(sample.whole || ample) {
        return Ok(None);
    }
    if reading.rows.is_empty() && reading.unread < sample.text.len() {
        return Err(unclosed_quote().context("the first row"));
    }
    reading.into_layout(sample.text, start, known).map(Some)
}

/// The delimiter that a first line such as `sep=;` announces to spreadsheets, and the line's length.
fn separator_line(text: &[u8]) -> Option<(&str, usize)> {
    let len = line_length(text)?;
    let line = str::from_utf8(&text[..len])
        .ok()?
        .trim_end_matches(['\r', '\n'])
        .trim_matches('"');
    Some((
        line.strip_prefix("sep=")
            .filter(|delimiter| delimiter.len() == 1 && *delimiter != "\"")?,
        len,
    ))
}

fn choose_delimiter<'a>(text: &'a [u8], dialect: &Dialect, known: &Known<'_>) -> Attempt<'a> {
    let attempt = |delimiter: &str| {
        Attempt::new(
            text,
            0,
            Dialect {
                delimiter: delimiter.into(),
                ..dialect.clone()
            },
            known,
        )
    };
    let usual = attempt(known.usual_delimiter);
    let occurs = |delimiter: &&str| {
        *delimiter != known.usual_delimiter
            && memchr::memchr(delimiter.as_bytes()[0], text).is_some()
    };
    let mut others: Vec<_> = DELIMITERS.into_iter().filter(occurs).map(attempt).collect();
    others.retain(|other| other.width > 1 && 2 * other.fitting() > other.rows.len());
    if !others.is_empty() {
        // Of equals, the last wins.
        let attempts = others.into_iter().rev().chain([usual]);
        let merit = |attempt: &Attempt<'_>| {
            (
                attempt.width > 1,
                attempt.fitting(),
                Reverse(attempt.unsplit()),
                attempt.typed(),
            )
        };
        return attempts
            .max_by_key(merit)
            .expect("the usual delimiter is among them");
    }
    // A single column of numbers with decimal commas has no semicolon to show.
    if usual.width == 1
        && usual.dialect.delimiter == ","
        && 2 * usual.fitting() <= usual.rows.len() + 1
    {
        let single = attempt(";");
        if single
            .body()
            .iter()
            .all(|row| kind_of(&row.cells[0]) == Kind::Number)
            && usual.fitting() < usual.rows.len()
        {
            return single;
        }
    }
    usual
}

/// The sample as one dialect reads it.
struct Attempt<'a> {
    dialect: Dialect,
    rows: Vec<Row<'a>>,
    /// Where each row ends.
    ends: Vec<usize>,
    /// Where the rows that were not looked at start.
    unread: usize,
    header: Option<usize>,
    width: usize,
}

impl<'a> Attempt<'a> {
    fn new(text: &'a [u8], start: usize, dialect: Dialect, known: &Known<'_>) -> Self {
        let spaced = format!("{} ", dialect.delimiter);
        let may_be_padded = !known.exact
            && !dialect.delimiter.trim().is_empty()
            && memchr::memmem::find(text, spaced.as_bytes()).is_some();
        let padded = may_be_padded.then(|| {
            Self::cut(
                text,
                start,
                Dialect {
                    padded: true,
                    ..dialect.clone()
                },
                known,
            )
        });
        let mut attempt = match padded {
            Some((attempt, true)) => attempt,
            _ => Self::cut(text, start, dialect, known).0,
        };
        attempt.find_header(known);
        attempt
    }

    /// Cuts the first rows into cells, and says whether those of the usual width have a space after each delimiter.
    fn cut(text: &'a [u8], mut start: usize, dialect: Dialect, known: &Known<'_>) -> (Self, bool) {
        let (mut rows, mut ends, mut spaced) = (Vec::new(), Vec::new(), Vec::new());
        let (mut line, mut after_gap, mut stops) =
            (count_line_ends(&text[..start]), false, Vec::new());
        while rows.len() < SAMPLE_ROWS
            && let Some(end) =
                grammar::record(text, start, &dialect, |delimiter| stops.push(delimiter))
        {
            let last = end - usize::from(end > start && text[end - 1..].starts_with(b"\r\n"));
            let starts = [start]
                .into_iter()
                .chain(stops.iter().map(|stop| stop + dialect.delimiter.len()));
            let raw: Vec<_> = starts
                .zip(stops.iter().chain([&last]))
                .map(|(start, stop)| &text[start..*stop])
                .collect();
            let row = Row {
                cells: raw.iter().map(|raw| value(raw, &dialect)).collect(),
                line,
                after_gap,
            };
            after_gap = row.extent() == 0 && !known.exact;
            if !after_gap && !dialect.is_comment(raw[0]) {
                spaced.push(is_spaced(&raw[1..], &dialect));
                rows.push(row);
                ends.push(end + 1);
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
        (
            Self {
                dialect,
                rows,
                ends,
                unread: start,
                header: None,
                width: 0,
            },
            padded,
        )
    }

    fn find_header(&mut self, known: &Known<'_>) {
        if let Some(fields) = known.fields {
            self.width = fields.len();
        } else if !self.rows.is_empty() {
            let header = if known.skip_given || known.exact {
                0
            } else {
                header::find(&self.rows)
            };
            let (names, below) = (&self.rows[header], &self.rows[header + 1..]);
            let in_use = below
                .iter()
                .map(Row::extent)
                .filter(|extent| *extent <= names.cells.len())
                .max();
            self.header = Some(header);
            self.width = if known.exact {
                names.cells.len()
            } else {
                names.extent().max(in_use.unwrap_or(0))
            };
            self.dialect.trailing = names.cells.len() - self.width;
        }
        let usual = header::usual_width(self.body());
        let only_trails = |row: &Row<'_>| row.cells.len() != usual || row.extent() <= self.width;
        if usual > self.width && self.body().iter().all(only_trails) {
            self.dialect.trailing = self.dialect.trailing.max(usual - self.width);
        }
    }

    fn body(&self) -> &[Row<'a>] {
        &self.rows[self.header.map_or(0, |header| header + 1)..]
    }

    /// The rows, the header among them, that have the right number of cells.
    fn fitting(&self) -> usize {
        let widths = self.width..=self.width + self.dialect.trailing;
        self.rows
            .iter()
            .filter(|row| widths.contains(&row.cells.len()))
            .count()
    }

    /// The cells of text that another delimiter would have cut.
    fn unsplit(&self) -> usize {
        let holds_delimiter = |cell: &[u8]| {
            DELIMITERS
                .iter()
                .any(|delimiter| cell.contains(&delimiter.as_bytes()[0]))
        };
        self.rows
            .iter()
            .flat_map(|row| &row.cells)
            .filter(|cell| holds_delimiter(cell) && kind_of(cell) == Kind::Text)
            .count()
    }

    /// The cells that are numbers, dates or bools.
    fn typed(&self) -> usize {
        let cells = self
            .body()
            .iter()
            .take(AMPLE_ROWS)
            .flat_map(|row| &row.cells);
        cells
            .filter(|cell| !matches!(kind_of(cell), Kind::Text | Kind::Nothing))
            .count()
    }

    fn into_layout(mut self, text: &[u8], mut start: usize, known: &Known<'_>) -> Result<Layout> {
        let mut layout = Layout::new(known.fields.unwrap_or_default().iter().map(Column::untyped));
        if let Some(header) = self.header {
            layout.columns = header::columns(
                &self.rows[header].cells[..self.width],
                &self.dialect,
                known.exact,
            )?;
            layout.notes = if known.exact {
                Vec::new()
            } else {
                header::notes(&self.rows, header)
            };
            self.dialect.skip += self.rows[header].line;
            start = self.ends[header];
        }
        layout.body.start = start as u64;
        layout.first_line += count_line_ends(&text[..start]) as u64;
        layout.dialect = self.dialect;
        Ok(layout)
    }
}

fn value<'a>(raw: &'a [u8], dialect: &Dialect) -> Cow<'a, [u8]> {
    let raw = &raw[grammar::padding(raw, dialect)..];
    match Value::of(raw, dialect) {
        Value::Quoted(inner) => {
            let mut unescaped = Vec::new();
            if grammar::unescape(inner, dialect, &mut unescaped) {
                unescaped.into()
            } else {
                inner.into()
            }
        }
        Value::Bare | Value::Overrun(_) => raw.into(),
    }
}

/// Whether these values all start with a space. Empty and quoted ones do not tell.
fn is_spaced(raw: &[&[u8]], dialect: &Dialect) -> Option<bool> {
    let firsts = raw
        .iter()
        .filter_map(|raw| raw.first().copied())
        .filter(|first| Some(*first) != dialect.quote);
    firsts
        .map(|first| first == b' ')
        .reduce(|all, spaced| all && spaced)
}

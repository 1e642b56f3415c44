//! Finds the header of a table below any titles and notes, and names the columns.
//!
//! Published tables often start with a title, a date and blank lines. These heuristics serve both
//! delimited text and sheets. They are cautious, because a wrong choice drops rows: the first row
//! stays the header unless a later one is clearly better, and the run says what it skipped.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use flumen_base::{Error, Result};

use super::encoding::encoding_error;
use crate::dialect::Dialect;
use crate::excerpt::excerpt;
use crate::layout::Column;
use crate::limits::check_fields;
use crate::values::classify::kind_of;
use crate::values::flags::ValueKind;
use crate::values::trim::trim;

/// How many rows of a file are examined.
pub(crate) const SAMPLE_ROWS: usize = 200;
/// How many rows below a candidate header are compared with it.
const COMPARED_ROWS: usize = 10;

/// Words that stand for a missing value, and so are not the names of columns.
const PLACEHOLDERS: [&str; 14] = [
    "na", "n/a", "#n/a", "null", "none", "-", "–", "—", ".", "..", "...", "…", ":", "?",
];

fn is_placeholder(cell: &[u8]) -> bool {
    PLACEHOLDERS
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// A row of the sample that is not empty.
pub(crate) struct SampleRow<'a> {
    pub cells: Vec<Cow<'a, [u8]>>,
    /// The number of lines above the row.
    pub line: usize,
    /// Whether an empty row comes just before this one.
    pub after_gap: bool,
}

impl SampleRow<'_> {
    fn cell(&self, column: usize) -> &[u8] {
        self.cells.get(column).map_or(&[], |cell| trim(cell))
    }

    pub fn has(&self, column: usize) -> bool {
        !self.cell(column).is_empty()
    }

    fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.cells
            .iter()
            .map(|cell| trim(cell))
            .filter(|cell| !cell.is_empty())
    }

    /// The number of columns up to and including the last that has a value.
    pub fn extent(&self) -> usize {
        (0..self.cells.len())
            .rfind(|column| self.has(*column))
            .map_or(0, |last| last + 1)
    }

    fn is_remark(&self) -> bool {
        self.cell(0).starts_with(b"#")
    }
}

/// The most common number of cells in a row. A tie goes to the latest row.
pub(crate) fn usual_width(rows: &[SampleRow<'_>]) -> usize {
    let mut counts = HashMap::<usize, usize>::new();
    for row in rows.iter() {
        *counts.entry(row.cells.len()).or_default() += 1;
    }
    rows.iter()
        .map(|row| row.cells.len())
        .max_by_key(|width| counts[width])
        .unwrap_or(0)
}

/// The index of the header among `rows`.
///
/// A later row replaces the first only if it looks like names, fits the table's width, and has some
/// positive evidence: it has more values than any row above, or follows a gap or a remark, or
/// stands above numbers. The search stops at the first row that is clearly data.
pub(crate) fn find(rows: &[SampleRow<'_>]) -> usize {
    let width = table_width(rows);
    let used = used_columns(rows, width);
    // The first column often has no name, because it holds the names of the rows.
    let is_complete = |row: &SampleRow<'_>| used.iter().skip(1).all(|column| row.has(*column));
    let stands_apart = |index: usize| {
        rows[index].is_remark() || rows.get(index + 1).is_some_and(|next| next.after_gap)
    };
    if used.len() < 2 || (is_complete(&rows[0]) && !stands_apart(0)) {
        return 0;
    }

    let mut best: Option<HeaderCandidate> = None;
    let mut max_values_above = rows[0].values().count();
    for (index, row) in rows.iter().enumerate().skip(1) {
        let below = &rows[index + 1..rows.len().min(index + 1 + COMPARED_ROWS)];
        let has_names = has_only_names(row, below);
        if !has_names && is_complete(row) && !stands_apart(index) {
            break;
        }
        let values = row.values().count();
        let is_fuller = values > max_values_above;
        let follows_break = stands_apart(index - 1);
        let follows_prose = max_values_above == 1
            && !below.is_empty()
            && rows[0].values().any(|title| title.contains(&b' '));
        let has_evidence = (is_fuller && (follows_break || follows_prose))
            || ((is_fuller || follows_break) && heads_typed_column(row, below));
        let width_fits =
            row.extent() <= width && 2 * values > used.len() - usize::from(is_complete(row));
        if has_names && has_evidence && width_fits && (is_fuller || !stands_apart(index)) {
            let candidate = HeaderCandidate {
                is_incomplete: !is_complete(row),
                stands_apart: stands_apart(index),
                index,
            };
            best = Some(best.map_or(candidate, |best| best.min(candidate)));
        }
        max_values_above = max_values_above.max(values);
    }
    best.map_or(0, |best| best.index)
}

/// A row that may be the header. The least in the derived order is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HeaderCandidate {
    is_incomplete: bool,
    stands_apart: bool,
    index: usize,
}

/// The usual width of the rows between the first and the last that reach a second column. Notes may
/// outnumber the rows of a short table, but they have one value each.
fn table_width(rows: &[SampleRow<'_>]) -> usize {
    let start = rows.iter().position(|row| row.extent() > 1).unwrap_or(0);
    let last = rows.iter().rposition(|row| row.extent() > 1);
    usual_width(&rows[start..last.map_or(0, |last| last + 1)])
}

/// The columns in which some row of the table has a value.
fn used_columns(rows: &[SampleRow<'_>], width: usize) -> Vec<usize> {
    let table: Vec<_> = rows
        .iter()
        .filter(|row| row.cells.len() == width && row.values().nth(1).is_some())
        .collect();
    (0..width)
        .filter(|column| table.iter().any(|row| row.has(*column)))
        .collect()
}

/// Whether the row's values could all be names. A name is text, or a year or a date above values
/// that are not years or dates.
fn has_only_names(row: &SampleRow<'_>, below: &[SampleRow<'_>]) -> bool {
    let is_period = |cell: &[u8]| {
        matches!(cell, [b'1', b'8' | b'9', _, _] | [b'2', b'0', _, _])
            || kind_of(cell) == ValueKind::Date
    };
    (0..row.cells.len()).all(|column| match kind_of(row.cell(column)) {
        ValueKind::Nothing => true,
        ValueKind::Text => !is_placeholder(row.cell(column)),
        _ => {
            let periods = below
                .iter()
                .filter(|row| row.has(column))
                .map(|row| is_period(row.cell(column)));
            is_period(row.cell(column))
                && !below.is_empty()
                && periods.reduce(|all, one| all && one) != Some(true)
        }
    })
}

/// Whether the row has a value above a column of mostly numbers, dates or bools.
fn heads_typed_column(row: &SampleRow<'_>, below: &[SampleRow<'_>]) -> bool {
    (0..row.cells.len())
        .filter(|column| row.has(*column))
        .any(|column| {
            let kinds = below
                .iter()
                .map(|row| kind_of(row.cell(column)))
                .filter(|kind| *kind != ValueKind::Nothing);
            let votes = kinds.map(|kind| if kind == ValueKind::Text { -1 } else { 1 });
            votes.sum::<i32>() > 0
        })
}

/// The remarks for the user on choosing the row `header`.
pub(crate) fn notes(rows: &[SampleRow<'_>], header: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if header > 0 {
        let title = excerpt(rows[0].values().next().unwrap_or_default());
        let plural = if header > 1 { "s" } else { "" };
        notes.push(format!(
            "skipped {header} title row{plural} above the header (`{title}`); `skip` overrides that"
        ));
    }
    let row = &rows[header];
    let below = &rows[header + 1..];
    let kind = |row: &SampleRow<'_>, column| {
        (row.has(column) && !is_placeholder(row.cell(column))).then(|| kind_of(row.cell(column)))
    };
    let same_kind = |column: usize| {
        below.first().is_some_and(|next| {
            kind(row, column)
                .zip(kind(next, column))
                .is_none_or(|(own, next)| own == next)
        })
    };
    let looks_like_data = !has_only_names(row, below) && (0..row.cells.len()).all(same_kind);
    let next_is_wider = below
        .first()
        .is_some_and(|next| next.values().nth(1).is_some());
    if looks_like_data {
        notes.push(
            "the header looks like a row of values; if there is no header, name the fields with \
             `fields`"
                .into(),
        );
    } else if row.has(0) && row.extent() == 1 && next_is_wider {
        notes.push("the header names only the first field; if it is a title, set `skip`".into());
    }
    notes
}

/// The columns that the cells of a header name. Names are trimmed and blank ones are filled in,
/// unless the file is `exact`.
pub(crate) fn columns(
    cells: &[Cow<'_, [u8]>],
    dialect: &Dialect,
    exact: bool,
) -> Result<Vec<Column>> {
    check_fields(cells.len())?;
    let mut names = Vec::with_capacity(cells.len());
    for (index, cell) in cells.iter().enumerate() {
        if let Some(fault) = encoding_error(cell, dialect) {
            return Err(fault.context("the header"));
        }
        if !exact && cell.contains(&0) {
            return Err(Error::data("the header holds NUL bytes").with_hint(
                "if the file is text, set `encoding`, such as `utf-16le`; else set `format`",
            ));
        }
        let name = String::from_utf8_lossy(if exact { cell } else { trim(cell) });
        names.push(if name.is_empty() && !exact {
            format!("column_{}", index + 1)
        } else {
            name.into()
        });
    }
    Ok(distinct(names).into_iter().map(Column::untyped).collect())
}

/// Makes names distinct, by giving each repeat the first free suffix of `_2`, `_3` and so on.
pub(crate) fn distinct(names: Vec<String>) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    if taken.len() == names.len() {
        return names;
    }
    let mut repeats = HashMap::<String, usize>::new();
    let rename = |name: String| {
        let number = repeats.entry(name.clone()).or_default();
        *number += 1;
        while *number > 1 && !taken.insert(format!("{name}_{number}")) {
            *number += 1;
        }
        if *number > 1 {
            format!("{name}_{number}")
        } else {
            name
        }
    };
    names.into_iter().map(rename).collect()
}

/// The error for a row with the wrong number of values.
pub(crate) fn wrong_width(values: usize, fields: usize) -> Error {
    let plural = |count| if count == 1 { "" } else { "s" };
    Error::data(format!(
        "the row has {values} value{}, but the file has {fields} field{}",
        plural(values),
        plural(fields)
    ))
}

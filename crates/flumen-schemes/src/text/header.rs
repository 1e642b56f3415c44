//! Finds the header among the first rows of a table, below any titles, and names the columns.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use flumen_graph::{Error, Result};

use crate::limits::{check_fields, excerpt};
use crate::values::{Kind, kind_of, trim};
use crate::{Column, Dialect};

/// How many rows are looked at.
pub(crate) const SAMPLE_ROWS: usize = 200;
/// How many rows below a header are compared with it.
const WITNESSES: usize = 10;

/// What stands for a missing value, and so is no name.
const PLACEHOLDERS: [&str; 14] = [
    "na", "n/a", "#n/a", "null", "none", "-", "–", "—", ".", "..", "...", "…", ":", "?",
];

fn is_placeholder(cell: &[u8]) -> bool {
    PLACEHOLDERS
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// A row of a sample that has a value.
pub(crate) struct Row<'a> {
    pub cells: Vec<Cow<'a, [u8]>>,
    /// The lines above it.
    pub line: usize,
    /// Whether an empty row comes just before it.
    pub after_gap: bool,
}

impl Row<'_> {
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

    /// The columns up to its last value.
    pub fn extent(&self) -> usize {
        (0..self.cells.len())
            .rfind(|column| self.has(*column))
            .map_or(0, |last| last + 1)
    }

    fn is_remark(&self) -> bool {
        self.cell(0).starts_with(b"#")
    }
}

/// The commonest number of cells; of equally common ones, the latest.
pub(crate) fn usual_width(rows: &[Row<'_>]) -> usize {
    let mut counts = HashMap::<usize, usize>::new();
    rows.iter()
        .for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
    rows.iter()
        .map(|row| row.cells.len())
        .max_by_key(|width| counts[width])
        .unwrap_or(0)
}

/// Which row is the header. It is the first, unless a later one plainly is.
pub(crate) fn find(rows: &[Row<'_>]) -> usize {
    // Notes may outnumber the rows of a short table, but they have one value each.
    let table = rows.iter().position(|row| row.extent() > 1).unwrap_or(0);
    let end = rows
        .iter()
        .rposition(|row| row.extent() > 1)
        .map_or(0, |last| last + 1);
    let width = usual_width(&rows[table..end]);
    let full: Vec<_> = rows
        .iter()
        .filter(|row| row.cells.len() == width && row.values().nth(1).is_some())
        .collect();
    let in_table = |column: &usize| full.iter().any(|row| row.has(*column));
    let used: Vec<usize> = (0..width).filter(in_table).collect();
    // The first column often has no name: it holds the names of the rows.
    let is_complete = |row: &Row<'_>| used.iter().skip(1).all(|column| row.has(*column));
    let stands_apart = |index: usize| {
        rows[index].is_remark() || rows.get(index + 1).is_some_and(|next| next.after_gap)
    };
    if used.len() < 2 || (is_complete(&rows[0]) && !stands_apart(0)) {
        return 0;
    }

    let (mut best, mut most_above) = (None, rows[0].values().count());
    for (index, row) in rows.iter().enumerate().skip(1) {
        let below = &rows[index + 1..rows.len().min(index + 1 + WITNESSES)];
        let values = row.values().count();
        let names = has_only_names(row, below);
        if !names && is_complete(row) && !stands_apart(index) {
            break;
        }
        let (fuller, apart) = (values > most_above, stands_apart(index - 1));
        let below_prose = most_above == 1
            && !below.is_empty()
            && rows[0].values().any(|title| title.contains(&b' '));
        let plainly = (fuller && (apart || below_prose))
            || ((fuller || apart) && heads_typed_column(row, below));
        let width_fits =
            row.extent() <= width && 2 * values > used.len() - usize::from(is_complete(row));
        if names && plainly && width_fits && (fuller || !stands_apart(index)) {
            let faults = (!is_complete(row), stands_apart(index));
            best = best
                .filter(|(least, _)| *least <= faults)
                .or(Some((faults, index)));
        }
        most_above = most_above.max(values);
    }
    best.map_or(0, |(_, index)| index)
}

/// Whether its values are text, or years or dates above values of another sort.
fn has_only_names(row: &Row<'_>, below: &[Row<'_>]) -> bool {
    let is_period = |cell: &[u8]| {
        matches!(cell, [b'1', b'8' | b'9', _, _] | [b'2', b'0', _, _])
            || kind_of(cell) == Kind::Date
    };
    (0..row.cells.len()).all(|column| match kind_of(row.cell(column)) {
        Kind::Nothing => true,
        Kind::Text => !is_placeholder(row.cell(column)),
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

/// Whether most of the values below one of its names are numbers, dates or bools.
fn heads_typed_column(row: &Row<'_>, below: &[Row<'_>]) -> bool {
    (0..row.cells.len())
        .filter(|column| row.has(*column))
        .any(|column| {
            let kinds = below
                .iter()
                .map(|row| kind_of(row.cell(column)))
                .filter(|kind| *kind != Kind::Nothing);
            kinds
                .map(|kind| if kind == Kind::Text { -1 } else { 1 })
                .sum::<i32>()
                > 0
        })
}

/// What to tell the user about the choice of `header`.
pub(crate) fn notes(rows: &[Row<'_>], header: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if header > 0 {
        let (title, plural) = (
            excerpt(rows[0].values().next().unwrap_or_default()),
            if header > 1 { "s" } else { "" },
        );
        notes.push(format!(
            "skipped {header} title row{plural} above the header (`{title}`); `skip` overrides that"
        ));
    }
    let (row, below) = (&rows[header], &rows[header + 1..]);
    let kind = |row: &Row<'_>, column| {
        (row.has(column) && !is_placeholder(row.cell(column))).then(|| kind_of(row.cell(column)))
    };
    let same_kind = |column: usize| {
        below.first().is_some_and(|next| {
            kind(row, column)
                .zip(kind(next, column))
                .is_none_or(|(own, next)| own == next)
        })
    };
    if !has_only_names(row, below) && (0..row.cells.len()).all(same_kind) {
        notes
            .push("the header looks like a row of values; if there is no header, name the fields with `fields`".into());
    } else if row.has(0)
        && row.extent() == 1
        && below
            .first()
            .is_some_and(|next| next.values().nth(1).is_some())
    {
        notes.push("the header names only the first field; if it is a title, set `skip`".into());
    }
    notes
}

/// The columns that the cells of a header name. `exact` names keep their spaces.
pub(crate) fn columns(
    cells: &[Cow<'_, [u8]>],
    dialect: &Dialect,
    exact: bool,
) -> Result<Vec<Column>> {
    check_fields(cells.len())?;
    let mut names = Vec::with_capacity(cells.len());
    for (index, cell) in cells.iter().enumerate() {
        if let Some(fault) = super::encoding_fault(cell, dialect) {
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

/// Gives each repeat of a name the first of `_2`, `_3` and so on that is free.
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

/// The fault of a row with the wrong number of values.
pub(crate) fn wrong_width(values: usize, fields: usize) -> Error {
    let plural = |count| if count == 1 { "" } else { "s" };
    Error::data(format!(
        "the row has {values} value{}, but the file has {fields} field{}",
        plural(values),
        plural(fields)
    ))
}

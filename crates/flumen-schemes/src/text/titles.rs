//! Finds the titles and remarks above a table.
//!
//! Published tables often start with a title, a date and blank lines. The first row stays the
//! header unless a later one is clearly better.

use super::header::{SampleRow, usual_width};
use crate::values::classify::kind_of;
use crate::values::flags::ValueKind;
use crate::values::shape::{is_placeholder, is_year};

/// How many rows below a candidate header are compared with it.
pub(crate) const COMPARED_ROWS: usize = 10;

/// The rows with which the row `index` is compared.
pub(super) fn rows_below<'r, 'a>(rows: &'r [SampleRow<'a>], index: usize) -> &'r [SampleRow<'a>] {
    &rows[index + 1..rows.len().min(index + 1 + COMPARED_ROWS)]
}

/// The number of rows above the header.
///
/// A later row replaces the first only if it looks like names, fits the table's width, and has some
/// positive evidence: it has more values than any row above, or follows a gap or a remark, or
/// stands above numbers. The search stops at the first row that is clearly data.
pub(super) fn count_titles(rows: &[SampleRow<'_>]) -> usize {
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
        let below = rows_below(rows, index);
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
/// outnumber the rows of a short table, but they have one value each. A preamble of keys and values
/// may too, so the count starts at the last row that is wider than all above it and plainly a header.
fn table_width(rows: &[SampleRow<'_>]) -> usize {
    let mut start = rows.iter().position(|row| row.extent() > 1).unwrap_or(0);
    let mut widest = 0;
    for (index, row) in rows.iter().enumerate() {
        let below = rows_below(rows, index);
        if index > start
            && row.cells.len() > widest
            && below
                .first()
                .is_some_and(|next| next.cells.len() == row.cells.len())
            && has_only_names(row, below)
            && heads_typed_column(row, below)
        {
            start = index;
        }
        if !row.is_remark() {
            widest = widest.max(row.cells.len());
        }
    }
    let last = rows.iter().rposition(|row| row.extent() > 1);
    usual_width(&rows[start..last.map_or(0, |last| last + 1).max(start)])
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
pub(crate) fn has_only_names(row: &SampleRow<'_>, below: &[SampleRow<'_>]) -> bool {
    let is_period = |cell: &[u8]| is_year(cell) || kind_of(cell) == ValueKind::Date;
    (0..row.cells.len()).all(|column| match kind_of(row.cell(column)) {
        ValueKind::Nothing => true,
        ValueKind::Text => !is_placeholder(row.cell(column)),
        _ => {
            let periods = below
                .iter()
                .filter(|row| row.has(column))
                .map(|row| is_period(row.cell(column)));
            is_period(row.cell(column))
                && (!below.is_empty() || is_year(row.cell(column)))
                && periods.reduce(|all, one| all && one) != Some(true)
        }
    })
}

/// Whether the row has a value above a column of mostly numbers, dates or bools.
pub(crate) fn heads_typed_column(row: &SampleRow<'_>, below: &[SampleRow<'_>]) -> bool {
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

/// The kind of most values in a column, leaving aside those such as `NA`.
pub(super) fn column_kind(rows: &[SampleRow<'_>], column: usize) -> ValueKind {
    let kinds: Vec<_> = rows
        .iter()
        .map(|row| row.cell(column))
        .filter(|cell| !cell.is_empty() && !is_placeholder(cell))
        .map(kind_of)
        .collect();
    let count = |kind: &ValueKind| kinds.iter().filter(|other| *other == kind).count();
    let usual = kinds.iter().copied().max_by_key(count);
    usual.unwrap_or(ValueKind::Nothing)
}

/// The first row of a table that stands among `titles`, and would be lost with them.
///
/// Titles have one value, or a key and a value. A table is a run of rows with as many values as
/// each other, which is long or has names above numbers.
pub(super) fn table_among_titles<'r, 'a>(titles: &'r [SampleRow<'a>]) -> Option<&'r SampleRow<'a>> {
    /// The most lines of keys and values that a preamble is taken to have in a row.
    const MAX_PAIRS: usize = 25;
    let width = |row: &SampleRow<'_>| if row.is_remark() { 0 } else { row.extent() };
    let is_table = |run: &&[SampleRow<'_>]| {
        let (first, below) = (&run[0], &run[1..]);
        let is_number =
            |row: &SampleRow<'_>| kind_of(row.cell(width(row) - 1)) == ValueKind::Number;
        match (width(first), first.values().count()) {
            (0, _) | (_, ..=1) => false,
            (_, 2) => run.len() > MAX_PAIRS || (below.len() > 1 && below.iter().all(is_number)),
            _ => {
                run.len() > 3 || (has_only_names(first, below) && heads_typed_column(first, below))
            }
        }
    };
    let mut runs = titles.chunk_by(|row, next| width(row) == width(next) && !next.after_gap);
    runs.find(is_table).map(|run| &run[0])
}

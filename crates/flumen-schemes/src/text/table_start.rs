//! Works out how a table starts: which rows are titles, which are its header, and what its columns
//! are called.
//!
//! [`find_table_start`] is a pure function of the first rows, and serves both delimited text and
//! sheets. A wrong choice drops rows, so each rule needs evidence, and where two readings remain
//! the result holds an error that asks.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use flumen_base::Error;

use super::first_row::{FirstRow, first_row_role};
use super::header::SampleRow;
use super::titles::{column_kind, count_titles, has_only_names, rows_below, table_among_titles};
use crate::excerpt::excerpt;
use crate::values::amount::is_unit;
use crate::values::classify::kind_of;
use crate::values::flags::ValueKind;
use crate::values::shape::is_placeholder;

/// The start of a table, among the rows of a sample.
pub(crate) struct TableStart<'a> {
    /// The rows of the header. The range is empty if the first row is a record.
    pub header: Range<usize>,
    /// The name of each column, which is blank where the header gives none.
    pub names: Vec<Cow<'a, [u8]>>,
    /// Remarks for the user on what was skipped.
    pub notes: Vec<String>,
    /// The error to raise if this reading is chosen, because the rows allow another.
    pub ambiguity: Option<Error>,
}

impl<'a> TableStart<'a> {
    /// The start of a table whose header is just the row `index`.
    pub fn at(rows: &[SampleRow<'a>], index: usize) -> Self {
        Self {
            header: index..index + 1,
            names: rows[index].cells.clone(),
            notes: Vec::new(),
            ambiguity: None,
        }
    }
}

/// Finds the header among `rows`, which must not be empty. If the `skip` option is given, the header
/// starts at the first row.
pub(crate) fn find_table_start<'a>(rows: &[SampleRow<'a>], skip_given: bool) -> TableStart<'a> {
    let index = if skip_given { 0 } else { count_titles(rows) };
    let mut start = TableStart::at(rows, index);
    if index > 0 && is_upper_header(&rows[index - 1], &rows[index]) {
        start.header.start -= 1;
    } else if is_lower_header(rows, index + 1) {
        start.header.end += 1;
    } else if index == 0 && !skip_given {
        match first_row_role(rows) {
            FirstRow::Header => {}
            FirstRow::Record => {
                start.header = 0..0;
                start.names.fill(Cow::default());
                start.notes.push(
                    "the first row holds values, so it is read as a record; `fields` names the \
                     fields, and `skip: 0` makes it the header"
                        .into(),
                );
            }
            FirstRow::HeaderOrRecord => {
                let problem = format!("{} may be the header or a record", rows[0].quoted(0));
                start.ambiguity = Some(Error::data(problem).with_hint(
                    "set `skip: 0` if it is the header, or else name the fields with `fields`",
                ));
            }
            FirstRow::HeaderOrTitle(header) => {
                let problem = format!("{} may be the header or a title", rows[0].quoted(0));
                start.ambiguity = Some(Error::data(problem).with_hint(format!(
                    "set `skip: {}` if it is a title, or else `skip: 0`",
                    rows[header].line
                )));
            }
        }
    }

    if let [upper, lower] = &rows[start.header.clone()] {
        start.names = join_names(upper, lower);
        start
            .notes
            .push("the header has two rows; `fields` with `skip` overrides that".into());
    }
    if !skip_given && start.header.end == 2 && may_be_annotated_record(rows) {
        let problem = format!("{} may be a row of names or a record", rows[1].quoted(0));
        start.ambiguity = Some(Error::data(problem).with_hint(format!(
            "if it is the header below a title, set `skip: {0}`; else name the fields with \
             `fields`, and set `skip: {0}` if it is a record, or else `skip: {1}`",
            rows[1].line,
            rows[1].line + 1
        )));
    }
    if !skip_given && let Some(labels) = label_names_row(rows, &start.header) {
        let problem = format!(
            "{} may be a third row of the header or a record",
            labels.quoted(0)
        );
        start.ambiguity = Some(Error::data(problem).with_hint(format!(
            "if it is part of the header, name the fields with `fields` and set `skip: {}`; else \
             set `skip: {}`",
            labels.line + 1,
            rows[start.header.start].line
        )));
    }
    let titles = &rows[..start.header.start];
    if let Some(first) = table_among_titles(titles) {
        let header = &rows[start.header.start];
        let problem = format!(
            "one table seems to start at {}, and another at {}",
            first.quoted(0),
            header.quoted(0)
        );
        start.ambiguity = Some(Error::data(problem).with_hint(format!(
            "set `skip: {}` to read the second, or `skip: {}` and `footer` to read the first",
            header.line, first.line
        )));
    } else if let Some(first) = titles.first() {
        let title = excerpt(first.values().next().unwrap_or_default());
        let plural = if titles.len() > 1 { "s" } else { "" };
        start.notes.push(format!(
            "skipped {} title row{plural} above the header (`{title}`); `skip` overrides that",
            titles.len()
        ));
    }
    start
}

fn has_repeats(row: &SampleRow<'_>) -> bool {
    let mut seen = HashSet::new();
    !row.values().all(|name| seen.insert(name))
}

/// Whether the second row may be a record that is fuller than the header only by a remark in an
/// unnamed last column, as `Ann,TBD,new` is between `name,score,` and `Bob,1,`.
fn may_be_annotated_record(rows: &[SampleRow<'_>]) -> bool {
    let [first, second, _, ..] = rows else {
        return false;
    };
    let named = first.extent();
    let below = rows_below(rows, 1);
    let unannotated = below.iter().filter(|row| row.extent() == named).count();
    let has_only_words =
        |row: &SampleRow<'_>| row.values().all(|cell| kind_of(cell) == ValueKind::Text);
    named > 1
        && first.values().count() == named
        && first.cells.len() == second.cells.len()
        && !first.is_remark()
        && !second.after_gap
        && second.extent() > named
        && second.has(0)
        && second.cell(0) != first.cell(0)
        && has_only_words(first)
        && has_only_words(second)
        && 2 * unannotated >= below.len()
}

/// The row that seems to name only the columns of labels, below two rows that name the columns of
/// values. pandas writes a table with two levels of names that way: `,tons,tons`, then
/// `year,2023,2024`, then `port,,`.
fn label_names_row<'r, 'a>(
    rows: &'r [SampleRow<'a>],
    header: &Range<usize>,
) -> Option<&'r SampleRow<'a>> {
    if header.is_empty() {
        return None;
    }
    (header.end.max(2)..header.start + 3).find_map(|index| {
        let [upper, lower, names, below @ ..] = rows.get(index - 2..)? else {
            return None;
        };
        let labels = names.extent();
        let last_label = labels.checked_sub(1)?;
        let has_gaps = || (labels..lower.extent()).any(|column| !upper.has(column));
        let has_two_levels = match (upper.has(last_label), lower.has(last_label)) {
            (false, false) => true,
            (false, true) => has_repeats(upper) || has_gaps(),
            (true, true) => {
                // In a sheet, merged cells leave gaps in the place of repeats. A title has gaps too.
                let has_groups = has_repeats(upper) || (index - 2 == header.start && has_gaps());
                has_groups && upper.cell(last_label) != lower.cell(last_label)
            }
            (true, false) => false,
        };
        // The headings of sections have the same form, but there are more of them below.
        let is_alone = !below.is_empty() && below.iter().all(|row| row.extent() != labels);
        // A record fills the columns of labels, where a level has at most its own name.
        let lower_labels = (0..labels).filter(|column| lower.has(*column)).count();
        let is_match = has_two_levels
            && lower_labels <= 1
            && is_alone
            && !lower.after_gap
            && upper.has(labels)
            && lower.has(labels)
            && (0..labels).all(|column| kind_of(names.cell(column)) == ValueKind::Text);
        is_match.then_some(names)
    })
}

/// Whether `upper`, which would be a title, supplies names that the header `lower` lacks or
/// repeats.
fn is_upper_header(upper: &SampleRow<'_>, lower: &SampleRow<'_>) -> bool {
    let columns = 0..lower.cells.len();
    let Some(first) = columns.clone().find(|column| lower.has(*column)) else {
        return false;
    };
    let fills_blank = columns
        .clone()
        .any(|column| upper.has(column) && !lower.has(column));
    // A title stands in the first column, and the name of a group above its own columns.
    let names_group = upper.extent() > first + usize::from(!fills_blank);
    !lower.after_gap
        && !upper.is_remark()
        && upper.cells.len() == lower.cells.len()
        && upper.values().count() > usize::from(fills_blank)
        && names_group
        && (fills_blank || has_repeats(lower))
}

/// Whether the row `index` continues the header above it, with dashes, units or the names within
/// groups. It does if it has words above the columns of numbers, and is not a record with some odd values.
fn is_lower_header(rows: &[SampleRow<'_>], index: usize) -> bool {
    let Some(lower) = rows.get(index).filter(|lower| !lower.after_gap) else {
        return false;
    };
    let upper = &rows[index - 1];
    let below = rows_below(rows, index);
    let is_underline = |cell: &[u8]| cell.len() > 1 && cell.iter().all(|byte| b"-=".contains(byte));
    if lower.cells.len() == upper.cells.len()
        && lower.values().all(is_underline)
        && lower.values().any(|cell| cell.len() > "--".len())
    {
        return true;
    }
    if has_only_units(lower, below) && lower.cells.len() == upper.cells.len() {
        return true;
    }
    if !has_only_names(lower, below) {
        return false;
    }
    let mut words = Vec::new();
    let mut has_label = false;
    for column in (0..lower.cells.len()).filter(|column| lower.has(*column)) {
        let cell = lower.cell(column);
        let kind = column_kind(below, column);
        let is_uniform = below
            .iter()
            .map(|row| row.cell(column))
            .all(|cell| cell.is_empty() || is_placeholder(cell) || kind_of(cell) == kind);
        if is_uniform && matches!(kind, ValueKind::Number | ValueKind::Date) {
            words.push(cell);
        } else {
            has_label |= cell != upper.cell(column);
        }
    }
    let has_groups = has_repeats(upper)
        || (1..lower.cells.len()).any(|column| lower.has(column) && !upper.has(column));
    let is_bracketed = |word: &&[u8]| matches!(word, [b'(', .., b')'] | [b'[', .., b']']);
    let has_periods = words.iter().any(|word| kind_of(word) != ValueKind::Text);
    // pandas puts the name of a level, such as `year`, below a blank and before that level's values.
    let names_level = !upper.has(0) && has_repeats(upper) && is_period_name(lower.cell(0));
    let is_evident = match words.len() {
        0 => false,
        _ if words.iter().all(is_bracketed) => true,
        // Years and dates are values too, unless they stand in groups and have no record's label.
        _ if has_periods => {
            has_groups && (!has_label || names_level) && !words.contains(&lower.cell(0))
        }
        1 => !has_label && !lower.has(0) && below.iter().all(|row| row.has(0)),
        _ => !has_label || has_groups,
    };
    is_evident && upper.values().count() > 1 && lower.cells.len() == upper.cells.len()
}

/// Whether a label is a word for a kind of period, as `year` and `order_date` are.
fn is_period_name(label: &[u8]) -> bool {
    const PERIODS: [&str; 7] = ["year", "quarter", "month", "week", "day", "date", "period"];
    let word = label
        .rsplit(|byte| *byte == b'_')
        .next()
        .unwrap_or_default();
    PERIODS
        .iter()
        .any(|period| word.eq_ignore_ascii_case(period.as_bytes()))
}

/// Whether a row has units above the columns of numbers, and elsewhere nothing or a dash.
fn has_only_units(row: &SampleRow<'_>, below: &[SampleRow<'_>]) -> bool {
    let is_label = |column: usize| {
        let label = row.cell(0).to_ascii_lowercase();
        column == 0 && matches!(&label[..], b"unit" | b"units")
    };
    let columns = (0..row.cells.len()).filter(|column| row.has(*column));
    let mut words = columns
        .filter(|column| !is_placeholder(row.cell(*column)) && !is_label(*column))
        .peekable();
    words.peek().is_some()
        && words.all(|column| {
            is_unit(row.cell(column)) && column_kind(below, column) == ValueKind::Number
        })
}

/// The names that a header of two rows gives. One row is enough if it tells the columns apart.
/// Otherwise a name in `upper` covers the columns up to the next, as in `2024_units`.
fn join_names<'a>(upper: &SampleRow<'a>, lower: &SampleRow<'a>) -> Vec<Cow<'a, [u8]>> {
    let columns = 0..lower.cells.len();
    let upper_is_enough = !has_repeats(upper)
        && (columns.clone().skip(1)).all(|column| upper.has(column) || !lower.has(column));
    let (main, other) = if upper_is_enough {
        (upper, lower)
    } else {
        (lower, upper)
    };
    let needs_groups = has_repeats(main);
    let mut group: &[u8] = b"";
    let name = |column: usize| {
        if upper.has(column) {
            group = upper.cell(column);
        }
        if !main.has(column) {
            other.cells[column].clone()
        } else if needs_groups && !group.is_empty() && group != main.cell(column) {
            [group, b"_", main.cell(column)].concat().into()
        } else {
            main.cells[column].clone()
        }
    };
    columns.map(name).collect()
}

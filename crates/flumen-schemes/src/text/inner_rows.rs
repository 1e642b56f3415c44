//! Finds what stands among a table's first records and is none: more of the header, a total above
//! them, subtotals, or a second table.
//!
//! [`check_records`] is a pure function of a sample. Such rows may be wanted, as a category `Total`
//! is in much of official statistics, so it never leaves one out. It returns an error that asks.

use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;
use flumen_kernels::TextCell;

use super::header::SampleRow;
use super::titles::{COMPARED_ROWS, has_only_names, heads_typed_column, rows_below};
use super::totals::{
    LABEL_COLUMNS, NumberReadings, RoundedNumber, RowLabel, TotalLabel, is_bare_total,
    is_convincing, row_label,
};
use crate::values::classify::{amounts, kind_of};
use crate::values::flags::ValueKind;
use crate::values::rules::ValueRules;
use crate::values::shape::is_placeholder;

/// How many of the header's first names a row is compared with.
const COMPARED_NAMES: usize = 30;

/// Checks the first `records` below the rows of `header`. `skipped_lines` is the number of the
/// file's lines that the rows' own numbers leave out.
pub(crate) fn check_records(
    header: &[SampleRow<'_>],
    records: &[SampleRow<'_>],
    skipped_lines: usize,
    options: &ReadOptions,
) -> Result<()> {
    if options.footer == Some(0) {
        return Ok(());
    }
    // The sample may reach the end of the file, and so hold the lines that `footer` leaves out.
    let records = &records[..records.len().saturating_sub(options.footer.unwrap_or(0))];
    if options.fields.is_none() && options.skip.is_none() {
        check_header(header, records)?;
    }
    if let Some(first) = records.first() {
        check_first_record(first, skipped_lines, options)?;
    }
    // With `fields`, the user has said what the rows are.
    if options.fields.is_none()
        && let Some(second) = second_header(header, records, &options.nulls)
    {
        let problem = format!(
            "a second table seems to start at {}",
            second.quoted(skipped_lines)
        );
        return Err(Error::data(problem).with_hint(format!(
            "set `skip: {}` to read it, `footer` to the number of lines below the first table to \
             read that, or `footer: 0` if all rows are records",
            skipped_lines + second.line
        )));
    }
    if !options.keep_totals
        && let Some((total, problem)) = inner_total(records)
    {
        let problem = format!("{} {problem}", total.quoted(skipped_lines));
        return Err(Error::data(problem).with_hint(
            "a sum would count those rows twice: set `keep_totals: true`, and leave the totals out \
             with a `filter`; or set `footer` if the table ends there",
        ));
    }
    Ok(())
}

/// Fails if the first record seems to be a header that `fields` was meant to replace.
pub(crate) fn check_first_record(
    first: &SampleRow<'_>,
    skipped_lines: usize,
    options: &ReadOptions,
) -> Result<()> {
    if options.skip.is_none()
        && let Some(fields) = &options.fields
        && repeats_fields(first, fields)
    {
        let problem = format!(
            "{} has the same names as `fields`",
            first.quoted(skipped_lines)
        );
        return Err(Error::data(problem).with_hint(format!(
            "set `skip: {}` if it is a header, or else `skip: 0`",
            skipped_lines + first.line + 1
        )));
    }
    Ok(())
}

/// Whether a row holds just the names in `fields`. Single letters prove nothing, since values often
/// are such too.
fn repeats_fields(row: &SampleRow<'_>, fields: &[String]) -> bool {
    let mut names = fields.iter().enumerate();
    fields.iter().any(|name| name.len() > 1)
        && names.all(|(column, name)| row.cell(column).eq_ignore_ascii_case(name.as_bytes()))
}

/// Fails if the header seems to go on in the first records, or to belong to tables side by side.
fn check_header(header: &[SampleRow<'_>], records: &[SampleRow<'_>]) -> Result<()> {
    if let [row] = header {
        let names: Vec<&[u8]> = row.values().collect();
        let repeats = |width: usize| {
            let mut tables = names.chunks(width);
            names[0] != names[1] && tables.all(|table| table == &names[..width])
        };
        if (2..=names.len() / 2).any(repeats) {
            let problem = format!(
                "{} repeats its names, so several tables seem to stand side by side",
                row.quoted(0)
            );
            return Err(Error::data(problem).with_hint(format!(
                "set `skip: {}` to read them as one, with `_2` after a repeated name",
                row.line
            )));
        }
    }
    let unlabelled = records.iter().take_while(|row| !row.has(0)).count();
    let (upper, below) = records.split_at(unlabelled);
    let below = &below[..below.len().min(COMPARED_ROWS)];
    let is_more_header =
        |row: &SampleRow<'_>| has_only_names(row, below) && heads_typed_column(row, below);
    if !header.is_empty()
        && below.iter().all(|row| row.has(0))
        && upper.iter().all(is_more_header)
        && let Some(last) = upper.last()
    {
        let problem = format!("the header seems to go on as far as {}", last.quoted(0));
        return Err(Error::data(problem).with_hint(format!(
            "name the fields with `fields` and set `skip: {}`; or set `skip: {}` if it does not",
            last.line + 1,
            header[0].line
        )));
    }
    Ok(())
}

/// The first row that is plainly the header of another table.
fn second_header<'r, 'a>(
    header: &[SampleRow<'_>],
    records: &'r [SampleRow<'a>],
    nulls: &[String],
) -> Option<&'r SampleRow<'a>> {
    let own = OwnHeader::new(header);
    let gaps_are_rare = gaps_are_rare(records);
    let is_null = |value: &[u8]| nulls.iter().any(|null| null.as_bytes() == value);
    let mut indices = 1..records.len();
    let index = indices.find(|&at| own.starts_other_table(records, at, gaps_are_rare, is_null))?;
    Some(&records[index])
}

/// Whether so few rows follow an empty one that it sets them apart.
pub(crate) fn gaps_are_rare(rows: &[SampleRow<'_>]) -> bool {
    3 * rows.iter().filter(|row| row.after_gap).count() <= rows.len()
}

/// The header of a file's first table, which later rows are compared with.
pub(crate) struct OwnHeader<'a> {
    rows: &'a [SampleRow<'a>],
    /// Its first names, but for single letters, which values often are too.
    pub names: Vec<&'a [u8]>,
}

impl<'a> OwnHeader<'a> {
    pub fn new(rows: &'a [SampleRow<'a>]) -> Self {
        let names = rows.iter().flat_map(SampleRow::values);
        let names = names.filter(|name| name.len() > 1).take(COMPARED_NAMES);
        Self {
            rows,
            names: names.collect(),
        }
    }

    /// Whether the record at `index`, which is not the first, is plainly another table's header.
    /// `is_null` tells the values that `nulls` lists.
    pub fn starts_other_table(
        &self,
        records: &[SampleRow<'_>],
        index: usize,
        gaps_are_rare: bool,
        is_null: impl Fn(&[u8]) -> bool,
    ) -> bool {
        let (above, row) = (&records[index - 1], &records[index]);
        let is_in_row = |name: &&&[u8]| {
            let mut first_values = row.values().take(LABEL_COLUMNS);
            first_values.any(|value| value.eq_ignore_ascii_case(name))
        };
        let shared_names = self.names.iter().filter(is_in_row).count();
        let is_repeat = || self.rows.iter().any(|own| own.has_names_of(row));
        // Each page of a report may have the title and the header again.
        let is_page = self.rows.first().is_some_and(|own| own.line > 0) && shared_names > 0;
        let has_title = ((gaps_are_rare && above.after_gap) || (is_page && is_repeat()))
            && above.values().count() == 1;
        let follows_gap = gaps_are_rare && row.after_gap;
        let below = rows_below(records, index);
        if !(has_title || follows_gap || shared_names > 0)
            || below.is_empty()
            || row.values().nth(1).is_none()
            || row.values().any(is_null)
            || !has_only_names(row, below)
        {
            return false;
        }
        // A repeat of the header is skipped anyway, but its title would be read as a record.
        has_title
            || !is_repeat()
                && (heads_typed_column(row, below) || shared_names + usize::from(follows_gap) > 1)
    }
}

/// A row whose label may say that it is a total.
#[derive(Clone, Copy)]
struct TotalCandidate<'a> {
    index: usize,
    label: RowLabel<'a>,
}

/// The first total among the records, with what shows it to be one. A total in the last row is left
/// to the search for a footer.
fn inner_total<'r, 'a>(records: &'r [SampleRow<'a>]) -> Option<(&'r SampleRow<'a>, &'static str)> {
    let candidates = total_candidates(records);
    let first = *candidates.first()?;
    let numbers: Vec<Vec<NumberReadings>> = records.iter().map(numbers_of).collect();
    let has_numbers = |row: &Vec<NumberReadings>| row.iter().flatten().any(Option::is_some);
    let last = numbers.iter().rposition(has_numbers)?;

    let mut totals = Vec::new();
    let mut other_rows = 0;
    for (position, &candidate) in candidates.iter().enumerate() {
        let index = candidate.index;
        if index >= last || !has_numbers(&numbers[index]) {
            continue;
        }
        let previous = position.checked_sub(1).map(|before| candidates[before]);
        let start = previous.map_or(0, |previous| previous.index + 1);
        let end = candidates
            .get(position + 1)
            .map_or(last + 1, |next| next.index);
        let (above, below) = (&numbers[start..index], &numbers[index + 1..end]);
        if adds_up(candidate.label, &numbers[index], above) {
            totals.push((index, "adds up the rows above it, but more rows follow"));
        } else if adds_up(candidate.label, &numbers[index], below) {
            totals.push((index, "adds up the rows below it"));
        } else if above.len() > 1 && below.len() > 1 {
            other_rows += 1;
        }
    }
    // Among many rows with such a label, one adds up by chance.
    if let Some(&(index, problem)) = totals.first()
        && totals.len() >= other_rows
    {
        return Some((&records[index], problem));
    }
    (first.index == 0 && outweighs_the_rest(first.label, &numbers))
        .then_some((&records[0], "seems to be the total of the rows below it"))
}

fn total_candidates<'a>(records: &'a [SampleRow<'_>]) -> Vec<TotalCandidate<'a>> {
    let labels_are_usual = 2 * records.iter().filter(|row| row.has(0)).count() > records.len();
    let candidates = records.iter().enumerate().filter_map(|(index, row)| {
        let label = row_label(row.cells.iter().map(|cell| &**cell))?;
        (label.kind != TotalLabel::Blank || labels_are_usual && !is_like_record(row))
            .then_some(TotalCandidate { index, label })
    });
    candidates.collect()
}

/// Whether a row has a word or a date, and only numbers so short that they often add up by chance.
fn is_like_record(row: &SampleRow<'_>) -> bool {
    const SHORT_DIGITS: usize = 3;
    let is_number = |value: &&[u8]| kind_of(value) == ValueKind::Number;
    let digits = |value: &[u8]| value.iter().filter(|byte| byte.is_ascii_digit()).count();
    let mut numbers = row.values().filter(is_number);
    numbers.all(|number| digits(number) <= SHORT_DIGITS)
        && (row.values()).any(|value| !is_number(&value) && !is_placeholder(value))
}

fn numbers_of(row: &SampleRow<'_>) -> Vec<NumberReadings> {
    let rules = ValueRules::default();
    let readings = |column| amounts(row.cell(column), TextCell::NULL, &rules);
    (0..row.cells.len())
        .map(|column| readings(column).map(|number| number.map(RoundedNumber::from)))
        .collect()
}

/// The values of a column, as they read with the decimal mark `mark`.
fn column_values(
    rows: &[Vec<NumberReadings>],
    column: usize,
    mark: usize,
) -> impl Iterator<Item = f64> {
    rows.iter()
        .filter_map(move |row| Some(row.get(column)?[mark]?.value))
}

/// Whether a row's numbers are the sums of `run`.
fn adds_up(label: RowLabel<'_>, row: &[NumberReadings], run: &[Vec<NumberReadings>]) -> bool {
    if run.len() < 2 {
        return false;
    }
    let mut matches = Vec::new();
    let mut misses = 0;
    for (column, readings) in label.amounts(row) {
        let is_sum = |(mark, total): (usize, &Option<RoundedNumber>)| {
            total.filter(|total| total.is(column_values(run, column, mark).sum(), run.len() as u64))
        };
        match readings.iter().enumerate().find_map(is_sum) {
            Some(total) => matches.push(total),
            None => misses += 1,
        }
    }
    // Records lack labels too, and then only the numbers tell. Of two rows, even several small ones
    // add up by chance.
    let is_evident = label.kind != TotalLabel::Blank
        || (matches.len() > 1 && run.len() > 2)
        || (matches.iter()).any(|total| is_convincing(total, run.len() as u64));
    label.kind.is_borne_out(matches.len(), misses) && is_evident
}

/// Whether the first row may be the total of more rows than the sample has, or of rows that overlap,
/// as regions and their countries do.
fn outweighs_the_rest(label: RowLabel<'_>, numbers: &[Vec<NumberReadings>]) -> bool {
    /// So many rows are seldom outweighed by one that is like them.
    const MANY_ROWS: usize = 50;
    let rest = &numbers[1..];
    let is_bare = is_bare_total(label.text);
    let outweighs = |(column, readings): &(usize, &NumberReadings)| {
        let exceeds = |(mark, total): (usize, &Option<RoundedNumber>)| {
            let values: Vec<f64> = column_values(rest, *column, mark).collect();
            total.is_some_and(|total| match values.len() {
                0 | 1 => false,
                _ if is_bare => values.iter().all(|value| *value < total.value),
                count => count >= MANY_ROWS && values.iter().sum::<f64>() < total.value,
            })
        };
        readings.iter().enumerate().any(exceeds)
    };
    let columns: Vec<_> = label.amounts(&numbers[0]).collect();
    let outweighed = columns.iter().filter(|column| outweighs(column)).count();
    label.kind != TotalLabel::Blank && outweighed > 0 && 2 * outweighed >= columns.len()
}

//! Decides whether the last rows of a table are records, or a total and notes.
//!
//! It does no I/O: the caller supplies the last rows, and the sums of columns when asked.

use flumen_base::{Error, Result};

use crate::excerpt::excerpt;
use crate::text::totals::{NumberReadings, RoundedNumber, TotalLabel, worded_label};
use crate::values::trim::trim;

/// How many rows from the end are examined. Many notes may follow a total.
pub(super) const LAST_ROWS: usize = 40;

const NOTE_OPENINGS: [&str; 8] = [
    "source:",
    "sources:",
    "note:",
    "notes:",
    "footnotes",
    "quelle:",
    "fuente:",
    "©",
];

/// One of the last rows of a table.
pub(super) struct LastRow {
    /// Where the row is. Positions rise through the file.
    pub position: u64,
    pub cells: Vec<Vec<u8>>,
    pub numbers: Vec<NumberReadings>,
    /// Whether the row is a bad one, such as one with too few values.
    pub is_malformed: bool,
    pub after_gap: bool,
}

/// What the records above some row add up to.
pub(super) struct ColumnSums {
    pub rows: u64,
    /// For each column that was asked for, its sum with either decimal mark.
    pub sums: Vec<[f64; 2]>,
}

/// The end of a table that is not, or may not be, records.
pub(super) enum Footer {
    /// The rows from this position on are a total or notes.
    From(u64),
    /// The row at this position may be a total or a record.
    Ambiguous(u64, Error),
}

/// Sums some columns of the records above a position. Returns `None` if one of those records has
/// no value in the column that is given last.
pub(super) type AddUp<'a> = &'a dyn Fn(u64, &[usize], Option<usize>) -> Result<Option<ColumnSums>>;

/// Finds the footer among the last `rows`. If totals are kept, only notes can be one.
pub(super) fn find_footer(
    rows: &[LastRow],
    keeps_totals: bool,
    add_up: AddUp<'_>,
) -> Result<Option<Footer>> {
    let Some(last) = rows.iter().rposition(|row| !row.is_prose()) else {
        return Ok(None);
    };
    let (table, prose) = rows.split_at(last + 1);
    let notes = first_note(table, prose).map(|note| Footer::From(note.position));
    if keeps_totals {
        return Ok(notes);
    }
    let (row, above) = (&table[last], &table[..last]);

    let blank_label = || {
        Some((
            TotalLabel::Blank,
            row.blank_label(above.last()?, prose.is_empty())?,
        ))
    };
    if let Some((label, column)) = row.total_label().or_else(blank_label)
        // A label that the row above shares is a category, and a blank one is just a null.
        && above.last().is_none_or(|above| above.cell(column) != row.cell(column))
        && let Some(footer) = check_total(row, above.last(), label, column, add_up)?
    {
        return Ok(Some(footer));
    }

    let mut stated = above.iter().filter_map(|row| match row.total_label()? {
        (TotalLabel::Stated, column) => Some((row, column)),
        _ => None,
    });
    if let (Some((row, column)), None) = (stated.next(), stated.next())
        && let Some(Footer::From(position)) =
            check_total(row, None, TotalLabel::Hinted, column, add_up)?
    {
        let error = Error::data("this row adds up those above it, but more rows follow");
        return Ok(Some(ambiguous(position, error)));
    }
    Ok(notes)
}

fn ambiguous(position: u64, error: Error) -> Footer {
    let hint = "set `footer` to the number of lines from here to the end to leave them out, or \
        `footer: 0` if they are records";
    Footer::Ambiguous(position, error.with_hint(hint))
}

/// Compares a row's numbers with the sums of their columns. Those before a worded label may be
/// keys, such as a year, and need not add up.
fn check_total(
    row: &LastRow,
    previous: Option<&LastRow>,
    label: TotalLabel,
    label_column: usize,
    add_up: AddUp<'_>,
) -> Result<Option<Footer>> {
    /// With fewer records, some columns of a record add up by chance.
    const CONVINCING_ROWS: u64 = 3;
    let columns: Vec<usize> = (0..row.numbers.len())
        .filter(|column| row.numbers[*column].iter().any(Option::is_some))
        .collect();
    if columns.is_empty() {
        return Ok(None);
    }
    let needed_label = (label == TotalLabel::Blank).then_some(label_column);
    let Some(above) = add_up(row.position, &columns, needed_label)? else {
        return Ok(None);
    };
    let min_rows = if label == TotalLabel::Stated { 1 } else { 2 };
    if above.rows < min_rows {
        return Ok(None);
    }

    let mut matches = 0;
    let mut misses = 0;
    for (&column, sums) in columns.iter().zip(&above.sums) {
        let mut readings = row.numbers[column].iter().zip(sums);
        let total =
            readings.find_map(|(total, sum)| total.filter(|total| total.is(*sum, above.rows)));
        // The third of 1, 2 and 3, or of 10, 20 and 30, is the sum of the first two by chance.
        let only_counts_on = |total: RoundedNumber| {
            let numbers = previous.and_then(|previous| previous.numbers.get(column));
            let mut readings = numbers.into_iter().flatten().flatten();
            above.rows == 2 && readings.any(|second| second.is(total.value * 2.0 / 3.0, 0))
        };
        match total {
            // Zeros add up in any row, so they are no evidence.
            Some(total) if total.value == 0.0 => {}
            Some(total) if label == TotalLabel::Stated || !only_counts_on(total) => matches += 1,
            _ if column < label_column && label != TotalLabel::Blank => {}
            _ => misses += 1,
        }
    }
    // A row of totals often has an average or a share too.
    let mostly_adds_up = matches > 0 && matches >= misses && above.rows >= CONVINCING_ROWS;
    let adds_up = misses == 0 && (matches > 0 || label == TotalLabel::Stated);
    Ok(match label {
        _ if adds_up => Some(Footer::From(row.position)),
        TotalLabel::Stated if mostly_adds_up => Some(Footer::From(row.position)),
        TotalLabel::Stated => {
            let error = Error::data(format!(
                "the last row is labelled `{}`, but does not add up the rows above it",
                excerpt(row.cell(label_column))
            ));
            Some(ambiguous(row.position, error))
        }
        _ if mostly_adds_up => {
            let error = Error::data("some numbers of this row add up the rows above it");
            Some(ambiguous(row.position, error))
        }
        _ => None,
    })
}

/// The first of the rows of `prose` below `table` that is plainly a note: it opens as one does, or
/// is a sentence that an empty row sets apart.
fn first_note<'a>(table: &[LastRow], prose: &'a [LastRow]) -> Option<&'a LastRow> {
    let words = |row: &LastRow| row.cell(0).split(|byte| *byte == b' ').count();
    let longest_label = table
        .iter()
        .skip(usize::from(table.len() > 1))
        .map(words)
        .max();
    let gaps_are_rare = 2 * table.iter().filter(|row| row.after_gap).count() < table.len();
    let has_sentence = |rows: &[LastRow]| {
        rows.iter()
            .any(|row| words(row) > longest_label.unwrap_or(0).max(2) || opens_note(row.cell(0)))
    };
    let starts_notes = |index: &usize| {
        let row = &prose[*index];
        opens_note(row.cell(0))
            || (row.after_gap
                && gaps_are_rare
                && (row.is_malformed || has_sentence(&prose[*index..])))
    };
    (0..prose.len())
        .find(starts_notes)
        .map(|index| &prose[index])
}

impl LastRow {
    fn cell(&self, column: usize) -> &[u8] {
        self.cells.get(column).map_or(&[], |cell| trim(cell))
    }

    /// Whether the row is one piece of text, which its commas may have cut into cells.
    fn is_prose(&self) -> bool {
        let continues = |cell: &Vec<u8>| cell.is_empty() || cell.starts_with(b" ");
        let is_cut_sentence = self.is_malformed || opens_note(self.cell(0));
        let is_alone = (1..self.cells.len()).all(|column| self.cell(column).is_empty());
        !self.cell(0).is_empty()
            && self.numbers[0].iter().all(Option::is_none)
            && (is_alone || (is_cut_sentence && self.cells[1..].iter().all(continues)))
    }

    /// How the row is labelled as a total, and in which column.
    fn total_label(&self) -> Option<(TotalLabel, usize)> {
        if self.is_malformed {
            return None;
        }
        let first = (0..self.cells.len()).find(|column| !self.cell(*column).is_empty())?;
        (first..self.cells.len()).find_map(|column| {
            let label = worded_label(self.cell(column))?;
            Some((
                if column == first {
                    label
                } else {
                    TotalLabel::Hinted
                },
                column,
            ))
        })
    }

    /// The column in which the row lacks the label that the row `above` has: the first column or,
    /// in the very last row, the first that holds no number.
    fn blank_label(&self, above: &Self, is_very_last: bool) -> Option<usize> {
        let blanks = |row: &Self| {
            row.cells
                .iter()
                .filter(|cell| trim(cell).is_empty())
                .count()
        };
        let is_text = |numbers: &NumberReadings| numbers.iter().all(Option::is_none);
        let column = if self.cell(0).is_empty() {
            0
        } else if is_very_last && blanks(self) > blanks(above) {
            above.numbers.iter().position(is_text)?
        } else {
            return None;
        };
        (self.cell(column).is_empty() && !self.is_malformed).then_some(column)
    }
}

/// Whether a value may be the label of a total.
pub(super) fn may_label_total(cell: &[u8]) -> bool {
    worded_label(cell).is_some()
}

pub(super) fn opens_note(text: &[u8]) -> bool {
    NOTE_OPENINGS.iter().any(|opening| {
        text.get(..opening.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(opening.as_bytes()))
    })
}

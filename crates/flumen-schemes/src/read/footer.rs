//! Spots totals and notes at the end of a table, so that the run can suggest the `footer` option.

use crate::grid::Grid;

/// How many rows from the end are examined. Footnotes may follow a total.
pub(crate) const FOOTER_LINES: usize = 12;
/// The words that the first value of such a row tends to start with.
const WORDS: [&str; 9] = [
    "total",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "insgesamt",
    "source:",
    "note:",
    "notes:",
];

/// The line of the last row near the end of `grid` that looks like a total or a note.
pub(super) fn likely_footer(grid: &Grid) -> Option<u64> {
    let mut last_rows = grid.records.iter().rev().take(FOOTER_LINES);
    last_rows
        .find(|record| is_footer(record.text(&grid.bytes)))
        .map(|record| grid.line + u64::from(record.line))
}

fn is_footer(record: &[u8]) -> bool {
    let is_filler = |byte: &&u8| b"\" \t,;|".contains(byte);
    let text = &record[record.iter().take_while(is_filler).count()..];
    WORDS.iter().any(|word| {
        text.split_at_checked(word.len())
            .is_some_and(|(start, rest)| {
                start.eq_ignore_ascii_case(word.as_bytes())
                    && !rest.first().is_some_and(u8::is_ascii_alphanumeric)
            })
    })
}

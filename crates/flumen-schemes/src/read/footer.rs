//! Rows at the end of a table that look like no records.

use crate::Grid;

/// How far from the end they are looked for: footnotes may follow a total.
pub(crate) const FOOTER_LINES: usize = 12;
/// How their first value tends to start.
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

/// The line of the last such row among the last rows of a grid.
pub(super) fn likely_footer(grid: &Grid) -> Option<u64> {
    let mut last_rows = grid.records.iter().rev().take(FOOTER_LINES);
    last_rows
        .find(|record| is_footer(record.text(&grid.bytes)))
        .map(|record| grid.line + u64::from(record.line))
}

fn is_footer(record: &[u8]) -> bool {
    let text = &record[record
        .iter()
        .take_while(|byte| b"\" \t,;|".contains(byte))
        .count()..];
    WORDS.iter().any(|word| {
        text.split_at_checked(word.len())
            .is_some_and(|(start, rest)| {
                start.eq_ignore_ascii_case(word.as_bytes())
                    && !rest.first().is_some_and(u8::is_ascii_alphanumeric)
            })
    })
}

//! Looks for a subtotal or a second table in all of a file, where its layout rests on a sample.
//!
//! Either one changes what the rows below it mean, so it fails the file even under a trap.

use flumen_base::{Error, Result};

use super::outcome::BadRow;
use super::second_table::SecondTableSearch;
use super::side_reader::SideReader;
use super::subtotals::SubtotalSearch;
use crate::description::FileDescription;
use crate::grid::{Grid, RecordSpan};

/// In how much of a text every row is looked at. A report's first subtotal comes much sooner, and
/// large files must not pay for the search.
const SEARCHED_BYTES: u64 = 4 << 20;

/// The searches in one split.
pub(super) struct LaterRowCheck {
    /// The records that start before this offset are each looked at.
    searched_end: u64,
    second_table: Option<SecondTableSearch>,
    subtotals: Option<SubtotalSearch>,
}

impl LaterRowCheck {
    /// The check for the split that starts at `start`.
    pub fn new(file: &FileDescription, start: u64) -> Self {
        let layout = &file.layout;
        let has_footer = layout.dialect.footer > 0 && layout.dialect.is_tabular() && !layout.keyed;
        let applies =
            (file.may_have_footer || has_footer) && !file.exact && layout.columns.len() > 1;
        // A file with a footer is a report, and a sheet takes far longer to decode than to search.
        let is_report = has_footer && layout.dialect.has_plain_separator();
        let is_searched_whole = is_report || layout.dialect.sheet.is_some();
        Self {
            searched_end: if is_searched_whole {
                u64::MAX
            } else {
                SEARCHED_BYTES
            },
            second_table: applies.then(|| SecondTableSearch::new(start > layout.body.start)),
            subtotals: (applies && !layout.dialect.keeps_totals).then(SubtotalSearch::default),
        }
    }

    /// The first row of the split's next block that is a subtotal or another table's header. Its
    /// line counts from the start of the split.
    pub fn find(&mut self, grid: &Grid, reader: &SideReader<'_>) -> Result<Option<BadRow>> {
        let is_searched =
            |record: &RecordSpan| grid.offset + u64::from(record.start) < self.searched_end;
        let searched = &grid.records[..grid.records.partition_point(is_searched)];
        let mut found = Vec::new();
        if let Some(search) = &mut self.second_table
            && let Some(header) = search.find(grid, searched, reader)?
        {
            let error = Error::data("a second table seems to start here").with_hint(
                "set `footer` to the number of lines below the first table to read that, `skip` \
                 to the number above this line to read the second, or `footer: 0` if all rows are \
                 records",
            );
            found.push((header, error));
        }
        if let Some(search) = &mut self.subtotals
            && let Some(total) = search.find(grid, searched, reader)?
        {
            let error = Error::data("this row adds up the rows above it").with_hint(
                "a sum would count those rows twice: set `keep_totals: true`, and leave the totals \
                 out with a `filter`; or set `footer` if the table ends here",
            );
            found.push((total, error));
        }
        let first = found.into_iter().min_by_key(|(record, _)| record.start);
        Ok(first.map(|(record, error)| BadRow {
            offset: grid.offset + u64::from(record.start),
            line: grid.line + u64::from(record.line),
            error,
            record: String::from_utf8_lossy(record.text(&grid.bytes)).into(),
        }))
    }
}

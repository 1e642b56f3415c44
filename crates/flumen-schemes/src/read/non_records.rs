//! Takes out of each block the rows that are no records: repeats of the header, and a total or
//! notes at the end.
//!
//! Checking a total takes another pass over the file. So that clean files never pay for it, the
//! footer is looked for only once the text of one of the last rows gives cause.

use std::sync::Arc;

use flumen_base::Result;

use super::footer::{Footer, LAST_ROWS, may_label_total, opens_note};
use super::last_rows::{FooterReader, position};
use super::outcome::SkippedRows;
use crate::description::FileDescription;
use crate::grid::{Grid, RecordSpan};
use crate::layout::SplitMode;
use crate::limits::FOOTER_BYTES;
use crate::scheme::Scheme;
use crate::source::Source;
use crate::values::rules::ValueRules;
use crate::values::trim::trim;

pub(super) struct NonRecordFilter {
    file: Arc<FileDescription>,
    /// Whether the split starts so late that the footer may have started before it.
    starts_late: bool,
    has_looked: bool,
    footer: Option<Footer>,
    pub skipped: SkippedRows,
}

impl NonRecordFilter {
    /// The filter for the split that starts at `start`.
    pub fn new(file: &Arc<FileDescription>, start: u64) -> Self {
        let layout = &file.layout;
        Self {
            file: file.clone(),
            starts_late: layout.split_mode == SplitMode::Anywhere
                && start > layout.body.start
                && start + FOOTER_BYTES >= layout.body.end,
            has_looked: false,
            footer: None,
            skipped: SkippedRows::default(),
        }
    }

    pub fn apply(
        &mut self,
        grid: &mut Grid,
        scheme: &dyn Scheme,
        source: &Source,
        rules: &ValueRules,
    ) -> Result<()> {
        self.skipped.empty += grid.empty_rows;
        if self.file.exact || self.file.layout.columns.len() < 2 {
            return Ok(());
        }
        self.drop_headers(grid);
        if !self.file.may_have_footer || grid.is_far_from_end {
            return Ok(());
        }
        let layout = &self.file.layout;
        if !self.has_looked && (self.starts_late || self.may_end_in_footer(grid)) {
            let reader = FooterReader {
                scheme,
                source,
                layout,
                rules,
            };
            self.footer = reader.read()?;
            self.has_looked = true;
        }
        match &self.footer {
            None => {}
            Some(Footer::From(start)) => {
                let rejects = grid.rejects.iter().map(|(record, _)| record);
                let first = (grid.records.iter().chain(rejects))
                    .filter(|record| position(layout, grid, **record) >= *start)
                    .min_by_key(|record| record.start);
                if let Some(&first) = first {
                    let line = grid.line + u64::from(first.line);
                    self.skipped.footer_line.get_or_insert(line);
                    grid.retain_records(|record, _| record.start < first.start);
                    grid.rejects
                        .retain(|(record, _)| record.start < first.start);
                }
            }
            Some(Footer::Ambiguous(at, error)) => {
                let mut records = grid.records.iter().copied();
                if let Some(row) = records.find(|record| position(layout, grid, *record) == *at) {
                    grid.retain_records(|record, _| record.start != row.start);
                    grid.rejects.push((row, error.clone()));
                }
            }
        }
        Ok(())
    }

    fn drop_headers(&mut self, grid: &mut Grid) {
        let layout = &self.file.layout;
        // Comparing the first two bytes rules out nearly every record at little cost.
        let occurs = |header: &String| {
            let mut text = header.bytes().filter(|byte| *byte != b'"');
            let (Some(first), Some(second)) = (text.next(), text.next()) else {
                return true;
            };
            let openings =
                [[first, second], [b'"', first], [b'"'; 2], [0xef, 0xbb]].map(u16::from_le_bytes);
            grid.records.iter().any(|record| {
                let opening = grid.bytes[record.start as usize..].first_chunk();
                opening.is_some_and(|opening| openings.contains(&u16::from_le_bytes(*opening)))
                    && layout.repeats_header(record.text(&grid.bytes))
            })
        };
        if layout.header.iter().any(occurs) {
            let before = grid.records.len();
            grid.retain_records(|_, text| !layout.repeats_header(text));
            self.skipped.headers += (before - grid.records.len()) as u64;
        }
    }

    /// Whether one of the grid's last rows may be the first of a footer.
    fn may_end_in_footer(&self, grid: &Grid) -> bool {
        let layout = &self.file.layout;
        // The values of fixed-width text are set apart by spaces.
        let separator = layout.dialect.separator();
        let unquoted = |cell| trim(trim(cell).strip_prefix(b"\"").unwrap_or(cell));
        let is_blank = |cell: &[u8]| trim(cell).iter().all(|byte| *byte == b'"');
        let cells = |record: &RecordSpan| record.text(&grid.bytes).split(|byte| *byte == separator);
        let lacks_label = |record: &RecordSpan| cells(record).take(1).all(is_blank);
        let last = &grid.records[grid.records.len().saturating_sub(LAST_ROWS)..];
        let may_have_gap = self.skipped.empty > 0 || layout.dialect.comment.is_some();
        let is_suspect = |record: &RecordSpan| {
            let is_alone = || {
                let blanks = cells(record).rev().take_while(|cell| is_blank(cell));
                blanks.count() + 1 >= layout.columns.len()
                    || separator == b' '
                    || layout.dialect.delimiter.len() > 1
            };
            cells(record).any(may_label_total)
                || opens_note(unquoted(record.text(&grid.bytes)))
                || (may_have_gap && is_alone())
        };
        let blanks = |record| cells(record).filter(|cell| is_blank(cell)).count();
        let mut blanks = last.iter().rev().map(blanks);
        !grid.rejects.is_empty()
            || blanks.next().unwrap_or(0) > blanks.next().unwrap_or(0)
            || last.iter().filter(|record| lacks_label(record)).count() == 1
            || (separator == b' ' && last.iter().any(lacks_label))
            || last.iter().any(is_suspect)
    }
}

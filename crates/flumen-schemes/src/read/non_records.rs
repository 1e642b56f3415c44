//! Takes out of each block the rows that are no records: repeats of the header, and a total or
//! notes at the end.
//!
//! Checking a total takes another pass over the file. So that clean files never pay for it, the
//! footer is looked for only once the text of one of the last rows gives cause.

use std::sync::Arc;

use flumen_base::Result;

use super::footer::Footer;
use super::footer_signs::may_end_in_footer;
use super::outcome::SkippedRows;
use super::repeat_screen::RepeatScreen;
use super::side_reader::{SideReader, position};
use crate::description::FileDescription;
use crate::grid::{Grid, RecordSpan};
use crate::layout::SplitMode;
use crate::limits::FOOTER_BYTES;
use crate::scheme::Scheme;
use crate::source::Source;
use crate::values::rules::ValueRules;

pub(super) struct NonRecordFilter {
    file: Arc<FileDescription>,
    /// Whether the split starts so late that the footer may have started before it.
    starts_late: bool,
    has_looked: bool,
    footer: Option<Footer>,
    repeat_screen: RepeatScreen,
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
            repeat_screen: RepeatScreen::new(&layout.header),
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
        if !self.has_looked
            && (self.starts_late || may_end_in_footer(grid, layout, rules, self.skipped.empty > 0))
        {
            let reader = SideReader {
                scheme,
                source,
                layout,
                rules,
            };
            self.footer = reader.read_footer()?;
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
        let Grid { records, bytes, .. } = &*grid;
        let is_repeat = |record: &RecordSpan| {
            let text = record.text(bytes);
            self.repeat_screen.may_pass(text) && layout.repeats_header(text)
        };
        if !layout.header.is_empty() && records.iter().any(is_repeat) {
            let before = grid.records.len();
            grid.retain_records(|_, text| !layout.repeats_header(text));
            self.skipped.headers += (before - grid.records.len()) as u64;
        }
    }
}

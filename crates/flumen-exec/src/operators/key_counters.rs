//! Notes what a `Buffer` counts for each key, so that a later run can redo some keys and keep the
//! counts of the others.

use std::collections::BTreeMap;
use std::mem::take;

use arrow::array::ArrayRef;
use flumen_base::Result;
use flumen_tables::TaskReport;
use flumen_tables::chunks::{Chunk, KeyCounts, key_codes};
use flumen_taps::{Address, Taps};

/// So many counts are held before they are written.
const COUNTS_PER_CHUNK: usize = 1 << 16;

/// The counts of one task.
pub(super) struct KeyCounters<'a> {
    taps: &'a Taps,
    folder: &'a Address,
    pending: KeyCounts,
    report: TaskReport,
}

impl<'a> KeyCounters<'a> {
    pub(super) fn new(taps: &'a Taps, folder: &'a Address) -> Self {
        Self {
            taps,
            folder,
            pending: KeyCounts::default(),
            report: TaskReport::default(),
        }
    }

    /// Adds what was counted for one `key`, whose columns have one row.
    pub(super) fn add(&mut self, key: &[ArrayRef], counters: &BTreeMap<String, u64>) -> Result<()> {
        if counters.is_empty() {
            return Ok(());
        }
        let code = key_codes(key, 1)?[0];
        for (name, &amount) in counters {
            *self.report.counters.entry(name.clone()).or_default() += amount;
            self.pending.push(code, name, amount);
        }
        if self.pending.len() >= COUNTS_PER_CHUNK {
            self.write_pending()?;
        }
        Ok(())
    }

    /// A report with the totals as its counters, and the counts by key as its chunks.
    pub(super) fn finish(mut self) -> Result<TaskReport> {
        self.write_pending()?;
        Ok(self.report)
    }

    fn write_pending(&mut self) -> Result<()> {
        if !self.pending.is_empty() {
            let rows = take(&mut self.pending).finish();
            let chunk = Chunk::write(self.taps, self.folder, &rows, None)?;
            self.report.chunks.push(chunk);
        }
        Ok(())
    }
}

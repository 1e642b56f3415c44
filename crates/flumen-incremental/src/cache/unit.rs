//! The unit in which work is done and saved.

use std::ops::Range;

use flumen_tables::{SourceSplit, TaskId, TaskReport};
use flumen_taps::StoredFile;

use super::index::CacheEntry;
use super::output::CachedOutput;

/// A result is saved only if it is this many times smaller than its input, or small anyway.
/// Reading a larger one would take about as long as computing it again.
const MIN_SHRINK_FACTOR: u64 = 4;
const SMALL_RESULT_BYTES: u64 = 16 << 10;

/// One split of a segment, or a group of small segments. A pipeline runs once for each unit, and to
/// its operators each is a task of its own.
#[derive(Clone, Debug)]
pub struct WorkUnit {
    /// The id under which its operators write their files and reports.
    pub task: TaskId,
    /// The partition of the plan that it belongs to.
    pub partition: usize,
    /// Its splits: one for each segment of its group.
    pub splits: Vec<SourceSplit>,
    /// An entry for each output, or none if the unit must be read.
    pub entries: Vec<CacheEntry>,
    /// The indices of the segments whose entries are looked up together.
    pub(super) group: Range<usize>,
}

/// A saved partial result, for a task to read in place of computing it.
#[derive(Clone, Debug)]
pub struct Replay {
    /// The rows, as an Arrow stream.
    pub file: StoredFile,
    /// The columns that hold ids of segments or splits, each with what to add, wrapping around, to
    /// make them this run's ids.
    pub shifts: Vec<(usize, u32)>,
}

impl WorkUnit {
    /// Whether its results are saved, so that it need not be read.
    pub fn is_cached(&self) -> bool {
        !self.entries.is_empty()
    }

    /// The bytes of input that it covers.
    pub fn bytes(&self) -> u64 {
        self.splits.iter().map(SourceSplit::bytes).sum()
    }

    /// The most bytes of results that are worth saving for it.
    pub fn max_saved_bytes(&self) -> u64 {
        (self.bytes() / MIN_SHRINK_FACTOR).max(SMALL_RESULT_BYTES)
    }

    /// The reports in one of its entries, as if its operators had just written them.
    pub fn saved_reports<'a>(
        &self,
        entry: &'a CacheEntry,
    ) -> impl Iterator<Item = TaskReport> + 'a {
        let shift = self.split_shift(entry);
        entry
            .reports
            .iter()
            .map(move |report| report.clone().shifted(shift))
    }

    /// The partial result in one of its entries, unless that has no rows.
    pub fn replay(&self, entry: &CacheEntry, output: &CachedOutput) -> Option<Replay> {
        let segment_shift = self.splits[0]
            .segment
            .raw()
            .wrapping_sub(entry.first_segment.raw());
        let split_shift = self.split_shift(entry);
        let segment_ids = output
            .fingerprint
            .segment_id_columns()
            .iter()
            .map(|&column| (column, segment_shift));
        let split_ids = output
            .fingerprint
            .split_id_columns()
            .iter()
            .map(|&column| (column, split_shift));
        Some(Replay {
            file: entry.results().next()?.clone(),
            shifts: segment_ids.chain(split_ids).collect(),
        })
    }

    fn split_shift(&self, entry: &CacheEntry) -> u32 {
        self.splits[0]
            .id
            .raw()
            .wrapping_sub(entry.first_split.raw())
    }
}

/// The units of each group, which lie side by side in input order.
pub(super) fn by_group(units: &[WorkUnit]) -> impl Iterator<Item = &[WorkUnit]> {
    units.chunk_by(|a, b| a.group == b.group)
}

/// The bytes of those units that must be read.
pub(super) fn bytes_to_read(units: &[WorkUnit]) -> u64 {
    units
        .iter()
        .filter(|unit| !unit.is_cached())
        .map(WorkUnit::bytes)
        .sum()
}

//! The unit in which work is done and saved.

use std::ops::Range;

use flumen_tables::chunks::Renumbering;
use flumen_tables::{
    SegmentId, SourceSplit, SplitId, SplitLocation, TableSource, TaskId, TaskReport,
};
use flumen_taps::StoredFile;

use super::index::CacheEntry;
use super::output::CachedOutput;
use crate::fingerprint::PlanFingerprint;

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
    /// What it covers of its source.
    pub splits: UnitSplits,
    /// An entry for each output, or none if the unit must be read.
    pub entries: Vec<CacheEntry>,
    /// The indices of the segments whose entries are looked up together.
    pub(super) group: Range<usize>,
    /// Whether its results are worth saving however large they are.
    pub(super) is_costly: bool,
}

/// The splits of a [`WorkUnit`], whose ids are consecutive.
#[derive(Clone, Debug)]
pub enum UnitSplits {
    /// These, of which there is at least one.
    Listed(Vec<SourceSplit>),
    /// Each segment of its group, whole. Its results are saved, and need no validation. A source
    /// may have a million such splits, so they are made only if the unit has to be read after all.
    Validated {
        /// The id of the first.
        first: SplitId,
        /// The bytes of them all.
        bytes: u64,
    },
}

/// A saved partial result, for a task to read in place of computing it.
#[derive(Clone, Debug)]
pub struct Replay {
    /// The rows, as an Arrow stream.
    pub file: StoredFile,
    /// The renumbering of each column whose ids are not this run's.
    pub renumberings: Vec<(usize, Renumbering)>,
}

/// How much higher the ids of a unit's segments and splits are than when its entry was saved.
#[derive(Clone, Copy, Default)]
pub(super) struct IdShifts {
    pub(super) segments: i64,
    pub(super) splits: i64,
}

impl IdShifts {
    /// What to do to the columns of a pipeline's rows.
    pub(super) fn renumberings(self, pipeline: &PlanFingerprint) -> Vec<(usize, Renumbering)> {
        let of_segments = pipeline.segment_id_columns().iter();
        let of_splits = pipeline.split_id_columns().iter();
        let shifts = of_segments
            .map(|&column| (column, self.segments))
            .chain(of_splits.map(|&column| (column, self.splits)));
        shifts
            .filter(|(_, shift)| *shift != 0)
            .map(|(column, shift)| (column, Renumbering::by(shift)))
            .collect()
    }
}

impl WorkUnit {
    /// Whether its results are saved, so that it need not be read.
    pub fn is_cached(&self) -> bool {
        !self.entries.is_empty()
    }

    /// The bytes of input that it covers.
    pub fn bytes(&self) -> u64 {
        match &self.splits {
            UnitSplits::Listed(splits) => splits.iter().map(SourceSplit::bytes).sum(),
            UnitSplits::Validated { bytes, .. } => *bytes,
        }
    }

    /// Its splits, unless they are [validated](UnitSplits::Validated) already.
    pub fn listed_splits(&self) -> &[SourceSplit] {
        match &self.splits {
            UnitSplits::Listed(splits) => splits,
            UnitSplits::Validated { .. } => &[],
        }
    }

    /// Its splits, for a task to read.
    pub fn splits_to_read(&self, source: &dyn TableSource) -> Vec<SourceSplit> {
        if let UnitSplits::Listed(splits) = &self.splits {
            return splits.clone();
        }
        let whole = |offset: usize| {
            let segment = source.segment(self.first_segment() + offset);
            SourceSplit {
                id: self.first_split() + offset,
                ..source.split(segment.id, segment.body, Some(segment.first_line))
            }
        };
        (0..self.split_count()).map(whole).collect()
    }

    /// How many splits it has.
    pub fn split_count(&self) -> usize {
        match &self.splits {
            UnitSplits::Listed(splits) => splits.len(),
            UnitSplits::Validated { .. } => self.group.len(),
        }
    }

    /// The id of its first split.
    pub fn first_split(&self) -> SplitId {
        match &self.splits {
            UnitSplits::Listed(splits) => splits[0].id,
            UnitSplits::Validated { first, .. } => *first,
        }
    }

    /// The segment of its first split.
    pub fn first_segment(&self) -> SegmentId {
        let first = self.listed_splits().first();
        first.map_or(SegmentId::new(self.group.start), |split| split.segment)
    }

    pub(super) fn number_splits(&mut self, from: SplitId) {
        match &mut self.splits {
            UnitSplits::Listed(splits) => {
                for (offset, split) in splits.iter_mut().enumerate() {
                    split.id = from + offset;
                }
            }
            UnitSplits::Validated { first, .. } => *first = from,
        }
    }

    /// The most bytes of results that are worth saving for it.
    pub fn max_saved_bytes(&self) -> u64 {
        if self.is_costly || self.listed_splits().iter().any(SourceSplit::is_on_server) {
            return u64::MAX;
        }
        (self.bytes() / MIN_SHRINK_FACTOR).max(SMALL_RESULT_BYTES)
    }

    /// The reports in one of its entries, as if its operators had just written them.
    pub fn saved_reports<'a>(
        &self,
        entry: &'a CacheEntry,
    ) -> impl Iterator<Item = TaskReport> + 'a {
        let shift = self.shifts(entry).splits;
        // A row of a chunk was first read in another split, whose id is part of the entry's key.
        let origin_shift = match self.listed_splits().first().map(|it| &it.location) {
            Some(SplitLocation::Chunk(_)) => 0,
            _ => shift,
        };
        let reports = entry.reports.iter();
        reports.map(move |report| report.clone().shifted(shift, origin_shift))
    }

    /// The partial result in one of its entries, unless that has no rows.
    pub fn replay(&self, entry: &CacheEntry, output: &CachedOutput) -> Option<Replay> {
        Some(Replay {
            file: entry.results().next()?.clone(),
            renumberings: self.shifts(entry).renumberings(&output.fingerprint),
        })
    }

    pub(super) fn shifts(&self, entry: &CacheEntry) -> IdShifts {
        IdShifts {
            segments: i64::from(self.first_segment().raw()) - i64::from(entry.first_segment.raw()),
            splits: i64::from(self.first_split().raw()) - i64::from(entry.first_split.raw()),
        }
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

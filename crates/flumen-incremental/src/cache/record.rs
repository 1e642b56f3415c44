//! Turns what a pipeline has just made into cache entries.

use std::collections::BTreeMap;

use flumen_base::Result;
use flumen_tables::{
    ReportDir, SegmentId, SourceId, TableSource, TaskId, TaskReport, copy_verified, unique_in,
};
use flumen_taps::{Address, Taps};

use super::groups::group_fingerprint;
use super::index::{CacheEntry, GroupEntries, SavedSplit};
use super::output::CachedOutput;
use super::source_cache::SourceCache;
use super::unit::{WorkUnit, by_group, bytes_to_read};

/// Less new input than this gets no entry at the end of a segment that has some. A log that grows a
/// little at a time would otherwise come to have thousands.
const MIN_APPENDED_BYTES: u64 = 1 << 20;
/// An output gives up on saving if its entries cover less than one in so many of the source's
/// bytes.
const MIN_COVERED_SHARE: u64 = 4;

/// A pipeline that has been scheduled, and whose results are to be saved.
#[derive(Clone, Debug)]
pub struct PipelineRun {
    /// The source that it scans.
    pub source: SourceId,
    /// Its outputs.
    pub outputs: Vec<CachedOutput>,
    /// Its units, in input order.
    pub units: Vec<WorkUnit>,
}

/// Gives the reports that tasks wrote into a [`ReportDir`].
pub(super) type ReportsOf<'a> = &'a dyn Fn(&ReportDir) -> Result<BTreeMap<TaskId, TaskReport>>;

impl PipelineRun {
    /// The bytes of the source that no unit reads.
    pub fn bytes_reused(&self, source: &dyn TableSource) -> u64 {
        let reused = |units: &[WorkUnit]| {
            let segments = units[0]
                .group
                .clone()
                .map(|index| source.segment(SegmentId::new(index)));
            let size: u64 = segments.map(|segment| segment.size).sum();
            size.saturating_sub(bytes_to_read(units))
        };
        by_group(&self.units)
            .filter(|units| units[0].is_cached())
            .map(reused)
            .sum()
    }

    /// Replaces the entries in the namespace of the output at `index`.
    pub(super) fn record_output(
        &self,
        index: usize,
        taps: &Taps,
        source: &dyn TableSource,
        cache: &mut SourceCache,
        reports_of: ReportsOf<'_>,
    ) -> Result<()> {
        let output = &self.outputs[index];
        let mut reports = output
            .reports
            .iter()
            .map(reports_of)
            .collect::<Result<Vec<_>>>()?;
        let mut groups = BTreeMap::new();
        let mut uncovered_bytes = 0;
        for units in by_group(&self.units) {
            let group = &units[0].group;
            let Some(content) = group_fingerprint(group, |id| source.fingerprint(id))? else {
                continue;
            };
            let takes_new = !units[0].is_cached() || bytes_to_read(units) >= MIN_APPENDED_BYTES;
            let entries = units
                .iter()
                .map_while(|unit| match unit.entries.get(index) {
                    Some(entry) => Some(entry.clone()),
                    None if takes_new => {
                        new_entry(taps, source, &cache.folder, output, unit, &mut reports)
                    }
                    None => None,
                });
            let entries: Vec<CacheEntry> = entries.collect();
            uncovered_bytes += units[entries.len()..]
                .iter()
                .map(WorkUnit::bytes)
                .sum::<u64>();
            if !entries.is_empty() {
                let key = output.group_key(source, group, content)?;
                groups.insert(key, GroupEntries { content, entries });
            }
        }

        let known = cache.index.namespaces.get(&output.namespace);
        let mut small_sides = Vec::new();
        for (index, side) in output.small_sides.iter().enumerate() {
            small_sides.push(match known.and_then(|known| known.small_sides.get(index)) {
                Some(saved) if saved.hash == side.digest.hash() => saved.clone(),
                _ => side.digest.save(taps, &cache.folder)?,
            });
        }

        let size = source.size();
        let covers_too_little = size.saturating_sub(uncovered_bytes) < size / MIN_COVERED_SHARE;
        let namespace = cache.index.namespaces.entry(output.namespace).or_default();
        if covers_too_little && output.parts_folder.is_none() {
            namespace.groups.clear();
            namespace.small_sides.clear();
            namespace.too_large_at = Some(size);
        } else {
            namespace.groups = groups;
            namespace.small_sides = small_sides;
            namespace.too_large_at = None;
        }
        Ok(())
    }
}

/// The entry of a unit that has just been read. None if a report is missing, as it is when a result
/// was too large to save, or if the bad rows cannot be kept.
fn new_entry(
    taps: &Taps,
    source: &dyn TableSource,
    folder: &Address,
    output: &CachedOutput,
    unit: &WorkUnit,
    reports: &mut [BTreeMap<TaskId, TaskReport>],
) -> Option<CacheEntry> {
    let mut reports: Vec<TaskReport> = reports
        .iter_mut()
        .map(|of_operator| of_operator.remove(&unit.task))
        .collect::<Option<_>>()?;
    let mut spare_bytes = unit.max_saved_bytes();
    for report in &mut reports {
        // An input that gave no rows gets no part.
        if output.parts_folder.is_some() {
            report.files.retain(|file| file.rows > 0);
        }
        // A run that reuses the entry reads nothing, and knows the segment's hash already.
        for split in &mut report.splits {
            split.bytes_read = 0;
            split.blocks = None;
        }
        // Without their rows, chunks still tell whether the unit must be read for some keys.
        let rows = report.chunks.iter().flat_map(|chunk| &chunk.rows);
        if rows.map(|file| file.size).sum::<u64>() > unit.max_saved_bytes() {
            for chunk in &mut report.chunks {
                chunk.rows = None;
            }
        }
        if let Some(bad_rows) = &mut report.all_bad {
            spare_bytes = spare_bytes.checked_sub(bad_rows.size)?;
            *bad_rows = copy_verified(taps, bad_rows, &unique_in(folder)).ok()?;
        }
    }
    let mut splits = unit.listed_splits();
    if splits.len() > 1 && splits.iter().all(|split| source.remembers(split.segment)) {
        splits = &[];
        reports[0].splits.clear();
    }
    let splits = splits.iter().map(|split| SavedSplit {
        range: split.range.clone(),
        first_line: split.first_line,
    });
    Some(CacheEntry {
        splits: splits.collect(),
        first_segment: unit.first_segment(),
        first_split: unit.first_split(),
        reports,
    })
}

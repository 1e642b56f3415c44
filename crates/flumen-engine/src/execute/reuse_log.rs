//! What one attempt has reused, and what it has to save once it is validated.

use std::collections::HashMap;

use flumen_base::{ContentHash, Result};
use flumen_graph::Flow;
use flumen_incremental::{Cache, PipelineRun};
use flumen_plan::{BlockedBy, PlannedScan, StepGraph, StepId};
use flumen_tables::{Catalog, OperatorId, SourceId, open_verified};
use flumen_taps::{Address, StoredFile, Taps};

use super::reports::Reports;

#[derive(Default)]
pub(super) struct ReuseLog {
    reads: HashMap<StepId, ReadReuse>,
    /// The pipelines whose results are to be saved, each with its scan.
    runs: Vec<(OperatorId, PipelineRun)>,
    namespaces: Vec<UsedNamespace>,
    /// The saved results that tasks have been told to read.
    replays: Vec<StoredFile>,
}

/// What reuse has come to for one `read` step.
#[derive(Clone, Default)]
pub(crate) struct ReadReuse {
    /// The bytes that no task had to read.
    pub(crate) bytes_reused: u64,
    /// The nodes that keep the work on it from being saved.
    pub(crate) blocked_by: Vec<BlockedBy>,
}

/// A namespace that the flows with this `read` step need.
struct UsedNamespace {
    source: SourceId,
    read: StepId,
    key: ContentHash,
}

impl ReuseLog {
    pub(super) fn add_scan(&mut self, scan: &PlannedScan) {
        for blocker in &scan.blocked_by {
            self.add_blocker(scan, blocker.clone());
        }
    }

    pub(super) fn add_blocker(&mut self, scan: &PlannedScan, blocker: BlockedBy) {
        if let Some(read) = scan.step {
            self.reads.entry(read).or_default().blocked_by.push(blocker);
        }
    }

    pub(super) fn add_namespace(&mut self, scan: &PlannedScan, key: ContentHash) {
        if let Some(read) = scan.step {
            self.namespaces.push(UsedNamespace {
                source: scan.source,
                read,
                key,
            });
        }
    }

    pub(super) fn add_run(
        &mut self,
        scan: OperatorId,
        read: Option<StepId>,
        run: PipelineRun,
        catalog: &Catalog,
    ) {
        if let Some(read) = read {
            self.reads.entry(read).or_default().bytes_reused =
                run.bytes_reused(&catalog[run.source]);
        }
        self.runs.push((scan, run));
    }

    pub(super) fn add_replay(&mut self, file: StoredFile) {
        self.replays.push(file);
    }

    /// Saves nothing of a scan, because its units did not all finish.
    pub(super) fn forget_run(&mut self, scan: OperatorId) {
        self.runs.retain(|(own_scan, _)| *own_scan != scan);
    }

    /// A query may scan a source twice. If one of the scans is blocked, every byte is read.
    pub(super) fn of_read(&self, read: StepId) -> ReadReuse {
        let mut reuse = self.reads.get(&read).cloned().unwrap_or_default();
        if !reuse.blocked_by.is_empty() {
            reuse.bytes_reused = 0;
        }
        reuse
    }

    /// The saved results that tasks were told to read, and that are missing or damaged.
    pub(super) fn damaged_replays(&self, taps: &Taps) -> Vec<Address> {
        let damaged = self
            .replays
            .iter()
            .filter(|file| open_verified(taps, file).is_err());
        damaged.map(|file| file.address.clone()).collect()
    }

    /// Turns the results of the pipelines into cache entries.
    pub(super) fn record(
        &self,
        cache: &mut Cache,
        catalog: &Catalog,
        reports: &Reports,
    ) -> Result<()> {
        for (_, run) in &self.runs {
            cache.record(catalog, run, &|dir| {
                Ok(reports.read(dir)?.into_iter().collect())
            })?;
        }
        Ok(())
    }

    /// Writes the cache of one source, and tells it which flow needs which namespace.
    pub(super) fn commit(
        &self,
        source: SourceId,
        flows: &[&Flow],
        graph: &StepGraph,
        cache: &mut Cache,
        catalog: &Catalog,
    ) -> Result<()> {
        let names: Vec<&str> = flows.iter().map(|flow| flow.name()).collect();
        let mut needed = Vec::new();
        for used in self.namespaces.iter().filter(|used| used.source == source) {
            let readers = names
                .iter()
                .zip(&graph.flows)
                .filter(|(_, flow)| flow.steps.contains(&used.read));
            needed.extend(readers.map(|(name, _)| (*name, used.key)));
        }
        cache.commit(source, &catalog[source], &names, &needed)
    }
}

//! What one attempt has reused, and what it has to save once it is validated.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use flumen_base::{ContentHash, Result};
use flumen_graph::Flow;
use flumen_incremental::{Cache, KeyedResult, PipelineRun, WholeReason};
use flumen_plan::{FlowSteps, PlannedScan, StepGraph, StepId, WideNode};
use flumen_tables::{Catalog, OperatorId, SourceId, open_verified};
use flumen_taps::{Address, StoredFile, Taps};

use super::reports::Reports;

#[derive(Default)]
pub(super) struct ReuseLog {
    /// The scans of `read` steps.
    scans: BTreeMap<OperatorId, LoggedScan>,
    /// What has become of the keyed subplans that each `read` step feeds first.
    keyed: HashMap<StepId, Vec<KeyedWork>>,
    /// The pipelines whose results are to be saved, each with its scan.
    runs: Vec<(OperatorId, Arc<PipelineRun>)>,
    results: Vec<KeyedResult>,
    /// The sources that programs have printed into the cache, each with its namespace.
    printed: Vec<(SourceId, ContentHash)>,
    namespaces: Vec<UsedNamespace>,
    /// The saved results that tasks have been told to read.
    replays: Vec<StoredFile>,
}

struct LoggedScan {
    read: StepId,
    bytes_reused: u64,
    /// How many of those bytes each keyed subplan reads after all.
    rereads: Vec<(WideNode, u64)>,
    blocked_by: Vec<WideNode>,
    changed_type: Option<String>,
}

impl LoggedScan {
    /// Flows may share the scan, and one flow's rereads cost the others nothing.
    fn bytes_reused_by(&self, flow: &FlowSteps) -> u64 {
        let own = self.rereads.iter().filter(|(node, _)| node.is_in(flow));
        (self.bytes_reused).saturating_sub(own.map(|(_, bytes)| bytes).sum())
    }
}

/// How much saved work one `read` step has reused, and what prevented more.
#[derive(Clone, Default)]
pub(crate) struct ReadReuse {
    /// The bytes that no task had to read.
    pub(crate) bytes_reused: u64,
    /// The nodes that keep the work on it from being saved.
    pub(crate) blocked_by: Vec<WideNode>,
    /// The change to a field's type that has made the saved work useless.
    pub(crate) changed_type: Option<String>,
    pub(crate) keyed: Vec<KeyedWork>,
}

/// What was redone of a keyed subplan.
#[derive(Clone)]
pub(crate) struct KeyedWork {
    pub(crate) node: WideNode,
    pub(crate) keys: KeysRedone,
    /// Whether unchanged segments are read again for their rows with those keys. An estimate says
    /// whether they may be.
    pub(crate) rereads: bool,
    /// Whether all the keys have only gained rows, which are folded into the last result.
    pub(crate) only_folds: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum KeysRedone {
    /// So many keys, counted by their codes.
    Changed(usize),
    /// Those that have changed, which only a run can count.
    ToBeFound,
    All(WholeReason),
}

/// A namespace that some flows need.
pub(super) struct UsedNamespace {
    /// The source whose saved work has it.
    pub(super) source: SourceId,
    pub(super) key: ContentHash,
    /// A step of those flows that reads the source.
    pub(super) read: StepId,
    /// A node that only they have, if flows that share `read` may do without the namespace.
    pub(super) node: Option<WideNode>,
}

impl ReuseLog {
    pub(super) fn add_scan(&mut self, scan: &PlannedScan) {
        if let Some(read) = scan.step {
            let logged = LoggedScan {
                read,
                bytes_reused: 0,
                rereads: Vec::new(),
                blocked_by: scan.blocked_by.clone(),
                changed_type: None,
            };
            self.scans.insert(scan.operator.reports.operator, logged);
        }
    }

    pub(super) fn add_blocker(&mut self, scan: OperatorId, blocker: WideNode) {
        if let Some(scan) = self.scans.get_mut(&scan) {
            scan.blocked_by.push(blocker);
        }
    }

    pub(super) fn add_namespace(&mut self, used: UsedNamespace) {
        self.namespaces.push(used);
    }

    pub(super) fn add_run(
        &mut self,
        scan: OperatorId,
        run: Arc<PipelineRun>,
        cache: &Cache,
        catalog: &Catalog,
    ) {
        if let Some(scan) = self.scans.get_mut(&scan) {
            scan.bytes_reused = run.bytes_reused(&catalog[run.source]);
            scan.changed_type = cache.changed_type(catalog, &run);
        }
        self.runs.push((scan, run));
    }

    /// Notes that a keyed `node` reads so many of the bytes that a scan had reused.
    pub(super) fn add_reread(&mut self, scan: OperatorId, node: &WideNode, bytes: u64) {
        if let Some(scan) = self.scans.get_mut(&scan) {
            scan.rereads.push((node.clone(), bytes));
        }
    }

    pub(super) fn add_keyed_work(&mut self, read: StepId, work: KeyedWork) {
        self.keyed.entry(read).or_default().push(work);
    }

    pub(super) fn add_result(&mut self, result: KeyedResult) {
        self.results.push(result);
    }

    pub(super) fn add_printed(&mut self, source: SourceId, namespace: ContentHash) {
        self.printed.push((source, namespace));
    }

    pub(super) fn add_replay(&mut self, file: StoredFile) {
        self.replays.push(file);
    }

    /// Saves nothing of a scan, because its units did not all finish.
    pub(super) fn forget_run(&mut self, scan: OperatorId) {
        self.runs.retain(|(own_scan, _)| *own_scan != scan);
    }

    /// A query may scan a source twice, and then only what both reuse is not read.
    pub(super) fn of_read(&self, read: StepId, flow: &FlowSteps) -> ReadReuse {
        let scans = self.scans.values().filter(|scan| scan.read == read);
        let bytes_reused = scans.clone().map(|scan| scan.bytes_reused_by(flow)).min();
        ReadReuse {
            bytes_reused: bytes_reused.unwrap_or_default(),
            changed_type: scans.clone().find_map(|scan| scan.changed_type.clone()),
            blocked_by: scans.flat_map(|scan| scan.blocked_by.clone()).collect(),
            keyed: self.keyed.get(&read).cloned().unwrap_or_default(),
        }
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
        for result in &self.results {
            cache.record_result(result);
        }
        for &(source, namespace) in &self.printed {
            cache.record_printed(catalog, source, namespace)?;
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
                .filter(|(_, flow)| flow.steps.contains(&used.read))
                .filter(|(_, flow)| used.node.as_ref().is_none_or(|node| node.is_in(flow)));
            needed.extend(readers.map(|(name, _)| (*name, used.key)));
        }
        cache.commit(source, &catalog[source], &names, &needed)
    }
}

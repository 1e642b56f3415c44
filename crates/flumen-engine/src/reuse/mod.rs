//! Keeps work per input file, so that a later run reads only the files that changed.
//!
//! Just before a job runs, `rewrite` looks in it for a *strand*: the narrow operators from a scan up to an *end*, which
//! is a partial result or the parts of a folder. A strand runs once for each *unit*, a split of a file. What it makes
//! of one is a *piece*, and a piece is known by all that it depends on:
//!
//! - its *shelf*, by the strand's `lineage`: what it computes, whatever its columns are called, and the rows of any
//!   small side that it is joined with;
//! - its entry there, by the file's content and by how the fields that it uses are read, types included.
//!
//! A piece holds the reports that its operators left, and the driver takes those in as it does new ones. So bad rows,
//! counters and the proof of types need know nothing of reuse.

mod code;
mod growth;
mod lineage;
mod lots;
mod recall;
mod rewrite;
mod sealed;
mod shelve;
mod store;
mod strands;
mod workload;

use std::collections::{BTreeSet, HashMap};

pub use code::code_of;
use flumen_graph::Op;
use flumen_taps::{Address, ContentHash, Stored};
pub(crate) use recall::Recalled;
pub use sealed::Sealed;
pub(crate) use store::Store;
pub use workload::Workload;

use self::shelve::Ran;
use self::workload::Finding;
use crate::bind::Graph;
use crate::exec::{Desk, Operator, OperatorExec, Plan, Report, Stash};

/// Where a run keeps its work on each input file, for later runs. Only one run at a time may build with it.
#[derive(Clone, Debug)]
pub struct SavedWork {
    /// It gets a folder for each source, named by its [`source_key`](crate::source_key).
    pub folder: Address,
    /// For each source, by its key, the names of the flows that read it. The work of any other is dropped.
    pub readers: HashMap<ContentHash, BTreeSet<String>>,
    /// Whether to use what is there, or start afresh.
    pub reuses: bool,
}

/// What one attempt reuses and saves.
#[derive(Default)]
pub(crate) struct Reuse {
    /// It only wants to know what would be reused, and must save nothing.
    pub(crate) forecasts: bool,
    /// The operations that were given to steps, by key.
    operations: HashMap<String, Op>,
    /// The spools that carry a branch's rows to a later job, each with its files for each task if it ran piecewise.
    relays: HashMap<Address, Vec<Vec<Stash>>>,
    /// The spools that hold the small sides of joins, each with a hash of its rows.
    sides: HashMap<Address, ContentHash>,
    /// The reports of reused pieces, by desk.
    reports: HashMap<usize, Vec<Report>>,
    /// The saved rows that tasks have been told to read, with their source and shelf.
    replayed: Vec<(usize, ContentHash, Stored)>,
    ran: Vec<Ran>,
    /// The shelves that its flows need, each with its source and its `read` step.
    needed: Vec<(usize, usize, ContentHash)>,
    /// The desks of the writes that ran piecewise, each with how many strands lead to it.
    writes: HashMap<usize, usize>,
    /// For each unit of such a write: which of those strands, its source and its file.
    inputs: HashMap<usize, (usize, usize, usize)>,
    /// What became of each `read` step.
    findings: HashMap<usize, Finding>,
    units: usize,
}

/// The input file that a task's parts came from.
#[derive(Clone, Copy)]
pub(crate) struct Input {
    /// Which of several merged pipes it is read by.
    pub(crate) pipe: Option<usize>,
    pub(crate) source: usize,
    pub(crate) file: usize,
}

impl Reuse {
    pub(crate) fn new(graph: &Graph) -> Self {
        let operations = graph.nodes.iter().flat_map(|node| node.pipe.step().ops());
        Self {
            operations: operations.map(|op| (op.key(), op)).collect(),
            ..Self::default()
        }
    }

    /// Notes which spools these jobs read, since only those can be replaced by a file for each unit.
    pub(crate) fn expect(&mut self, waves: &[Vec<Plan>]) {
        self.relays.clear();
        for job in waves.iter().flatten() {
            walk(job, &mut |operator| {
                if let Operator::Unspool(unspool) = operator {
                    self.relays.insert(unspool.folder.clone(), Vec::new());
                }
            });
        }
    }

    /// The reports that tasks left at a desk, among those of reused pieces.
    pub(crate) fn with_saved(&self, desk: &Desk, mut reports: Vec<Report>) -> Vec<Report> {
        reports.extend(self.reports.get(&desk.id).into_iter().flatten().cloned());
        reports.sort_by_key(|report| report.task);
        reports
    }

    /// Saves nothing of a scan, because its units did not all finish.
    pub(crate) fn disown(&mut self, scan: &Desk) {
        self.ran.retain(|ran| ran.scan != scan.id);
    }

    /// Where the files in a write's report came from, if from one input file.
    pub(crate) fn input_of(&self, write: &Desk, report: &Report) -> Option<Input> {
        let (strands, &(strand, source, file)) =
            (self.writes.get(&write.id)?, self.inputs.get(&report.task)?);
        Some(Input {
            pipe: (*strands > 1).then_some(strand),
            source,
            file,
        })
    }
}

/// Visits our operators in a plan, but for those in branches.
fn walk(plan: &Plan, visit: &mut impl FnMut(&Operator)) {
    OperatorExec::operator_of(plan)
        .into_iter()
        .for_each(&mut *visit);
    plan.children()
        .into_iter()
        .for_each(|input| walk(input, visit));
}

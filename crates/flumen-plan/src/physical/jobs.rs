//! What the physical planner hands to the driver.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::ContentHash;
use flumen_exec::{ChunkWriteExec, ExecutionPlanRef, Properties, ScanExec};
use flumen_incremental::{InputColumn, PlanFingerprint};
use flumen_tables::{OperatorId, ReportDir, SourceId, SourceSplit};
use flumen_taps::Address;

use crate::graph::StepId;
use crate::logical::Spooled;
use crate::wide_node::WideNode;

/// The jobs that compute some sinks.
#[derive(Default)]
pub struct Jobs {
    /// The jobs of each phase, which need only those of earlier phases.
    pub phases: Vec<Vec<Job>>,
    /// For each sink, the properties of the rows that reach it.
    pub sink_inputs: Vec<Properties>,
    /// Every scan in the jobs, by its operator.
    pub scans: BTreeMap<OperatorId, PlannedScan>,
    /// The keyed subplans, each after those whose results it needs.
    pub keyed: Vec<PlannedKeyed>,
}

/// A subplan that is redone by key.
pub struct PlannedKeyed {
    /// The phase by whose end its inputs are saved. Only later phases scan its result.
    pub after_phase: usize,
    /// A `ChunkWriteExec` with no folder yet, over a `ChunkScanExec` for each input, with an empty
    /// assignment.
    pub plan: ExecutionPlanRef,
    /// The `ChunkWriteExec` that saves each input.
    pub input_writers: Vec<ChunkWriteExec>,
    /// The source that stands for its result.
    pub table: SourceId,
    /// A hash of what it makes of its inputs, and of how that is saved.
    pub fingerprint: ContentHash,
    /// For each column of its result, the input's column that it still is.
    pub columns: Vec<Option<InputColumn>>,
    /// Whether its result can stand for the input that it was computed from.
    pub folds: bool,
    /// Its operator.
    pub step: WideNode,
}

/// The small side of a join in a pipeline.
pub struct PlannedSmallSide {
    /// The spool that its job writes.
    pub spooled: Spooled,
    /// The join's keys, over the spool's columns.
    pub keys: Vec<PhysicalExprRef>,
}

/// A plan that yields no rows: its tasks leave files and reports.
pub struct Job {
    /// The plan. Its scans and its `SegmentedExec`s have empty assignments.
    pub plan: ExecutionPlanRef,
    /// The small side that it computes, if it does. Whether a pipeline's saved work still holds
    /// depends on those rows.
    pub small_side: Option<PlannedSmallSide>,
}

/// A scan, as the driver needs it to assign its tasks and validate their reports.
pub struct PlannedScan {
    /// The source that it reads.
    pub source: SourceId,
    /// The step that it comes from. A survey has none.
    pub step: Option<StepId>,
    /// The operator.
    pub operator: ScanExec,
    /// The splits of each task, for a scan of the whole source. They have no ids yet.
    pub tasks: Vec<Vec<SourceSplit>>,
    /// The pipeline that it starts, if it runs by segment.
    pub pipeline: Option<PlannedPipeline>,
    /// The nodes that keep the work on it from being saved. The small side of a join has none,
    /// since it is expected to be read in full.
    pub blocked_by: Vec<WideNode>,
}

/// The operators that run once for each work unit of one scan.
pub struct PlannedPipeline {
    /// Which input of a union it is, if there is one between it and its outputs.
    pub merge_input: Option<usize>,
    /// Where its rows end. There are several outputs if its scan is shared.
    pub outputs: Vec<PipelineOutput>,
}

/// One end of a pipeline.
pub struct PipelineOutput {
    /// Where its rows go.
    pub destination: OutputDestination,
    /// How its results are saved. In a pipeline, either all outputs have this or none has.
    pub saved: Option<SavedOutput>,
}

/// Where the rows of a pipeline go.
pub enum OutputDestination {
    /// On to the operator above the `SegmentedExec`.
    Parent,
    /// Into this spool, as a file for each unit.
    Spool(Address),
    /// Into parts of a folder.
    Parts {
        /// The `WriteExec`.
        operator: OperatorId,
        /// The folder, as the flow names it.
        path: String,
    },
    /// Into chunks, by this `ChunkWriteExec`, for a keyed subplan.
    Chunks(OperatorId),
    /// Through a program, by this `CommandExec`, into a file for each segment.
    Program(OperatorId),
    /// Into fragments of a single file.
    Fragments,
}

/// What the cache needs to know of an output.
pub struct SavedOutput {
    /// What the pipeline computes for it.
    pub fingerprint: PlanFingerprint,
    /// The small sides on its path, in order.
    pub small_sides: Vec<SmallSideUse>,
    /// Whether its consumer may count on the partitions being in input order.
    pub keeps_order: bool,
    /// A hash of the physical planner's choices that show in the saved rows or reports.
    pub layout: ContentHash,
    /// Where the operators on its path report: the scan first, and the output itself last.
    pub reports: Vec<ReportDir>,
    /// What to blame if its results turn out too large to save.
    pub if_too_large: WideNode,
}

/// A small side on the path to an output.
pub struct SmallSideUse {
    /// Its spool.
    pub spool: Address,
    /// The names of the sources that it reads.
    pub sources: BTreeSet<String>,
    /// Which of the output's reports has the keys that a unit looks up in it, if one does.
    pub key_log: Option<usize>,
}

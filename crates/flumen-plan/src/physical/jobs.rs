//! What the physical planner hands to the driver.

use std::collections::BTreeMap;

use flumen_base::ContentHash;
use flumen_exec::{ExecutionPlanRef, Properties, ScanExec};
use flumen_incremental::PlanFingerprint;
use flumen_tables::{OperatorId, ReportDir, SourceId, SourceSplit};
use flumen_taps::Address;

use crate::graph::StepId;
use crate::logical::Spooled;
use crate::reuse::BlockedBy;

/// The jobs that compute some sinks.
#[derive(Default)]
pub struct Jobs {
    /// The jobs of each phase, which need only those of earlier phases.
    pub phases: Vec<Vec<Job>>,
    /// For each sink, the properties of the rows that reach it.
    pub sink_inputs: Vec<Properties>,
    /// Every scan in the jobs, by its operator.
    pub scans: BTreeMap<OperatorId, PlannedScan>,
}

/// A plan that yields no rows: its tasks leave files and reports.
pub struct Job {
    /// The plan. Its scans and its `SegmentedExec`s have empty assignments.
    pub plan: ExecutionPlanRef,
    /// The spool that it writes, if that is the small side of a join in a pipeline. A hash of those
    /// rows is a part of the pipeline's cache key.
    pub small_side: Option<Spooled>,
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
    pub blocked_by: Vec<BlockedBy>,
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
    /// Into fragments of a single file.
    Fragments,
}

/// What the cache needs to know of an output.
pub struct SavedOutput {
    /// What the pipeline computes for it.
    pub fingerprint: PlanFingerprint,
    /// The spool of each small side on its path, in order.
    pub small_sides: Vec<Address>,
    /// A hash of the physical planner's choices that show in the saved rows or reports.
    pub layout: ContentHash,
    /// Where the operators on its path report: the scan first, and the output itself last.
    pub reports: Vec<ReportDir>,
    /// What to blame if its results turn out too large to save.
    pub if_too_large: BlockedBy,
}

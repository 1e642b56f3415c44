//! The result of binding: logical plans, and facts about the steps that they came from.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use flumen_exec::InputRequirement;
use flumen_graph::{PersistCache, Sink};
use flumen_schemes::Written;
use flumen_tables::SourceId;
use flumen_tables::history::StepKey;
use index_vec::IndexVec;

use crate::graph::StepId;

/// What [`bind`](crate::bind()) makes of a graph. Its plans are not optimised yet, and their leaves
/// refer to the [`PlanContext`](crate::PlanContext) that they were bound with.
pub struct BoundPlan {
    /// What there is to compute for each of the graph's flows.
    pub flows: Vec<BoundFlow>,
    /// What binding has shown about each step.
    pub steps: IndexVec<StepId, BoundStep>,
    /// The rows that `persist` steps have computed.
    pub persisted: Vec<PersistedRows>,
}

/// The ends of one flow. Traps are not among them: the driver fills those from the tasks' reports.
pub struct BoundFlow {
    /// One for each `write` step, in the order of the steps.
    pub sinks: Vec<BoundSink>,
    /// One for each of the flow's [loose ends](crate::FlowSteps::loose_ends).
    pub loose_ends: Vec<BoundLooseEnd>,
}

/// A `write` step. Nothing about its place has been checked or staged.
pub struct BoundSink {
    /// The step.
    pub step: StepId,
    /// The step's path and options.
    pub sink: Sink,
    /// The rows to write. The columns are the `fields`, then those of `partition_by`, and then any
    /// hidden ones that the `requirement` sorts by.
    pub input: LogicalPlan,
    /// How the writer needs those rows.
    pub requirement: InputRequirement,
    /// The fields in the files.
    pub fields: SchemaRef,
    /// The fields that name a folder's subfolders, and are not in the files.
    pub partition_by: Vec<String>,
    /// The format, and all the fields as a later flow is to read them back.
    pub written: Written,
    /// Whether the sink is a single file of which each task writes a fragment, to be joined later.
    pub is_fragmented: bool,
    /// Whether the order of the rows is a part of the result.
    pub is_ordered: bool,
    /// For a folder with `old: keep`, the keys of the steps that its rows come through.
    pub keys: Vec<StepKey>,
}

/// A tail whose rows are collected, or are computed only for the sake of its bad rows and counters.
pub struct BoundLooseEnd {
    /// The tail.
    pub step: StepId,
    /// The rows to spool. The columns are the `collected` fields, and then any hidden ones that the
    /// `requirement` sorts by.
    pub input: LogicalPlan,
    /// How the spool needs those rows.
    pub requirement: InputRequirement,
    /// The fields that the action gets, if it wants the rows.
    pub collected: Option<SchemaRef>,
}

/// What binding has shown about one step.
#[derive(Clone, Debug)]
pub struct BoundStep {
    /// The sources that the step reads, directly or not, in ascending order. What a program prints
    /// is not among them.
    pub sources: Vec<SourceId>,
    /// The `sources` that the result's rows stem from, which a folder's history follows. The others
    /// are lookups: the right side of any join but a right or full one, and subqueries.
    pub own_sources: Vec<SourceId>,
    /// The steps with no inputs that those rows stem from, whether or not they read a source.
    pub own_starts: Vec<StepId>,
    /// The `sources` whose rows can reach the step's result without being aggregated on
    /// the way. Of the others, the result holds only a summary.
    ///
    /// `group`, `crosstab`, `top` and Buffers aggregate, and `distinct` does not. A query
    /// aggregates a table if every path from the table to its result passes an aggregate.
    pub unaggregated_sources: Vec<SourceId>,
    /// The wide operators that the step's own rows pass through, inputs first.
    pub wide_operators: Vec<WideOperator>,
    /// The names of the columns that its windows and aggregates make.
    pub wide_columns: Vec<String>,
    /// What the run should tell the user about the step.
    pub notes: Vec<String>,
}

/// A relational operator for which a row's fate depends on other rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WideOperator {
    /// From `group`, `crosstab`, `distinct` on all fields, and their likes in SQL.
    Aggregate,
    /// From `OVER`, and from the steps that number the rows of each key, such as `top` with `by`.
    Window,
    /// From `join`, and in SQL also from `INTERSECT`, `EXCEPT` and subqueries in expressions.
    Join,
    /// A change of order, which costs nothing until something needs the order.
    Sort,
    /// From `limit`, `top` without `by`, `LIMIT` and `OFFSET`.
    Limit,
}

/// The rows of a `persist` step, which later actions may use only if this attempt succeeds.
pub struct PersistedRows {
    pub(crate) slot: PersistCache,
    pub(crate) rows: Arc<dyn Any + Send + Sync>,
}

impl PersistedRows {
    /// Hands the rows to their pipe, where later actions find them.
    pub fn commit(self) {
        *self.slot.slot() = Some(self.rows);
    }
}

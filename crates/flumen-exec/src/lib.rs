//! All that a worker needs in order to execute Flumen's physical plans, on DataFusion.
//!
//! This crate does not bind, plan or decide anything. It is handed a *job*: a physical plan made of
//! DataFusion's operators and ours. A job returns no rows. Each partition runs as a *task*, which
//! writes files and reports under its own id, so a task may safely run twice.
//!
//! # Modules
//!
//! - `plan`: how our operators become nodes of a plan. Start with [`PhysicalOperator`] and
//!   [`OperatorExec`]; inspect a plan with [`operator_of`], [`properties_of`] and [`walk`].
//! - `operators`: the operators, such as [`ScanExec`], [`EachExec`] and [`WriteExec`].
//! - `operations`: the built-in steps that an [`EachExec`] applies, named by [`Operation`].
//! - `functions`: SQL functions that never wrap, and users' code as SQL functions, named by
//!   [`FunctionKey`].
//! - [`fast_path`]: faster groups, joins, sorts and windows, which stand in for DataFusion's.
//! - `fast_exprs`, `occurrences`: faster `CASE`, `LIKE` and searches of text.
//! - `stacked_filter`, `join_keys`: conditions that later operators add to a scan's filter.
//! - `context`: the [`JobContext`], which is all that operators need besides their plan.
//! - `backend`, `interrupt`, `aborted_tasks`: running a job on a [`Backend`], and stopping it.
//! - `codec`: plans to bytes and back, for a cluster, by the [`Codec`].
//! - `settings`, `session`, `memory`: how DataFusion is set up from the [`Settings`].
//! - `explain`, `metrics`, `counters`: plans and their progress as users see them, in an
//!   [`Explanation`] and from a [`Meter`].
//! - [`hidden`], [`types`]: the columns and types that rows have between steps.
//! - `error`, [`workarounds`]: DataFusion's errors, and all that depends on its wording.
//!
//! # To add
//!
//! - **An operator:** a serialisable struct in `operators` that implements [`PhysicalOperator`],
//!   and its line in the list in `codec.rs`.
//! - **A narrow step:** a `Function`, `Filter` or `Generator` in `operations`, and its variant of
//!   [`Operation`].
//! - **A SQL function:** an `Overload` in `functions/native`, or for an aggregate a variant of
//!   [`Statistic`] or of [`FunctionKey`].

mod aborted_tasks;
mod backend;
mod cardinality;
mod codec;
mod context;
mod counters;
mod error;
mod explain;
mod fast_exprs;
pub mod fast_path;
mod functions;
mod held_rows;
pub mod hidden;
mod interrupt;
mod join_keys;
mod memory;
mod metrics;
mod occurrences;
mod operations;
mod operators;
mod parallel_stream;
mod plan;
mod session;
mod settings;
mod spill_file;
mod stacked_filter;
pub mod types;
mod widening;
pub mod workarounds;

pub use aborted_tasks::AbortedTaskGuard;
pub use backend::{Backend, Embedded};
pub use codec::Codec;
pub use context::{CacheTarget, JobContext, SegmentRead};
pub use counters::{OutlineNodeId, OutlineStageId, TaskCounters};
pub use error::{IntoFlumenResult, from_datafusion, to_datafusion};
pub use explain::{Explanation, LogicalStep, Stage};
pub use fast_exprs::with_fast_exprs;
pub use functions::{
    ArgExtreme, Arithmetic, ArithmeticOp, FilteredAggregate, Fraction, FunctionKey, LambdaFunction,
    Moment, NativeFunction, Refused, Required, Rounding, Scalar, SlidingAggregate, Statistic,
    UserFunctionKey, parse_zone, with_seconds,
};
pub use held_rows::HeldRows;
pub use interrupt::Interrupt;
pub use memory::memory_pool;
pub use metrics::{
    AttemptMetrics, Meter, Metrics, OperatorMetrics, Progress, StageMetrics, TaskMetrics,
};
pub use operations::{Operation, Turn, group_names};
pub use operators::{
    BadRowDetails, CacheWriteExec, CachedRows, ChunkScanExec, ChunkTask, ChunkWriteExec,
    CoGroupExec, CoGroupInput, CommandExec, EachExec, FanoutExec, FeedExec, FoldedColumn,
    InstrumentExec, KeyLogExec, PartialTopNExec, PartitionExec, PropertyFenceExec, ScanBound,
    ScanExec, ScanKeys, SegmentTask, SegmentedExec, SharedId, SortFenceExec, SpoolExec, SpoolInput,
    UnspoolExec, WriteExec, read_spool, resolve_placeholder, take_spool, write_spool,
};
pub use operators::{FIRST_CALL_ROWS, HeadExec, WholeGroupsExec};
pub use plan::{
    BatchStream, ExecutionPlanRef, InputRequirement, LocalPaths, OperatorExec, OperatorRef,
    OperatorTask, PhysicalOperator, Properties, RequiredDistribution, RowEstimate, SortColumn,
    SortDirection, assign, assign_with_stealing, column_exprs, column_indices, evaluate,
    is_hashed_by, is_operator, local_paths, operator_of, properties_of, scratch_of, selectivity,
    walk,
};
pub use session::{SharedMemory, is_optimizing, session_state};
pub use settings::{MAX_PARALLELISM, Settings};
pub use widening::is_widening;

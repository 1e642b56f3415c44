//! All that a worker needs in order to execute Flumen's physical plans, on DataFusion.
//!
//! This crate does not bind, plan or decide anything. It is handed a *job*: a physical plan made of
//! DataFusion's operators and ours. A job returns no rows. Each partition runs as a *task*, which
//! writes files and reports under its own id, so a task may safely run twice.
//!
//! | Module | Holds | Start with |
//! |---|---|---|
//! | `plan` | How our operators become nodes of a plan | [`PhysicalOperator`], [`OperatorExec`], [`operator_of`], [`walk`] |
//! | `operators` | The operators, one to a file | [`ScanExec`], [`EachExec`], [`WriteExec`] |
//! | `operations` | The built-in steps that an [`EachExec`] applies | [`Operation`] |
//! | `functions` | SQL functions that never wrap, and users' code as SQL functions | [`FunctionKey`] |
//! | [`fast_path`] | Faster groups and sorts, standing in for DataFusion's | [`fast_path::apply`] |
//! | `context` | What operators need at run time, besides their plan | [`JobContext`] |
//! | `backend`, `interrupt`, `aborted_tasks` | Running a job, and stopping it | [`Backend`], [`Embedded`] |
//! | `codec` | Plans to bytes and back, for a cluster | [`Codec`] |
//! | `settings`, `session`, `memory` | How DataFusion is set up | [`Settings`], [`session_state`], [`memory_pool`] |
//! | `explain`, `metrics`, `counters` | Plans and their progress, as users see them | [`Explanation`], [`Meter`] |
//! | [`hidden`], [`types`] | The columns and types that rows have between steps | |
//! | `error`, [`workarounds`] | DataFusion's errors, and all that depends on its wording | [`from_datafusion`] |
//!
//! # To add
//!
//! - **An operator:** a serialisable struct in `operators` that implements [`PhysicalOperator`], and
//!   its line in the list in `codec.rs`.
//! - **A narrow step:** a `Function`, `Filter` or `Generator` in `operations`, and its variant of
//!   [`Operation`].
//! - **A SQL function:** its implementation in `functions`, and its variant of [`FunctionKey`].

mod aborted_tasks;
mod backend;
mod codec;
mod context;
mod counters;
mod error;
mod explain;
pub mod fast_path;
mod functions;
pub mod hidden;
mod interrupt;
mod memory;
mod metrics;
mod operations;
mod operators;
mod parallel_stream;
mod plan;
mod session;
mod settings;
pub mod types;
pub mod workarounds;

pub use aborted_tasks::AbortedTaskGuard;
pub use backend::{Backend, Embedded};
pub use codec::Codec;
pub use context::{JobContext, SegmentRead};
pub use counters::{OutlineNodeId, OutlineStageId, TaskCounters};
pub use error::{IntoFlumenResult, from_datafusion, to_datafusion};
pub use explain::{Explanation, LogicalStep, Stage};
pub use functions::{Arithmetic, ArithmeticOp, FunctionKey, Refused, Required, UserFunctionKey};
pub use interrupt::Interrupt;
pub use memory::memory_pool;
pub use metrics::{
    AttemptMetrics, Meter, Metrics, OperatorMetrics, Progress, StageMetrics, TaskMetrics,
};
pub use operations::{Operation, group_names};
pub use operators::{
    BadRowDetails, CacheWriteExec, CachedRows, CoGroupExec, CoGroupInput, ColumnShift, CommandExec,
    EachExec, FanoutExec, FeedExec, InstrumentExec, PartialTopNExec, PartitionExec, ScanExec,
    SegmentTask, SegmentedExec, SharedId, SortFenceExec, SpoolExec, SpoolInput, UnspoolExec,
    WriteExec, read_spool, resolve_placeholder, write_spool,
};
pub use plan::{
    BatchStream, ExecutionPlanRef, InputRequirement, LocalPaths, OperatorExec, OperatorRef,
    OperatorTask, PhysicalOperator, Properties, RequiredDistribution, RowEstimate, SortColumn,
    SortDirection, assign, column_indices, is_hashed_by, is_operator, local_paths, operator_of,
    properties_of, scratch_of, walk,
};
pub use session::session_state;
pub use settings::{MAX_PARALLELISM, Settings};

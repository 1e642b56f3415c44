//! Redoing only what changed. This crate decides and remembers; it runs nothing, and knows nothing
//! of DataFusion.
//!
//! 1. The planner describes an optimised logical plan as a [`Dataflow`].
//! 2. [`Strategies::choose`] gives each node a [`Strategy`]. It finds the *pipelines*: a scan, and
//!    the narrow operators from there to an *output*, which is a partial result or the parts of a
//!    folder. Where a scan has no such pipeline, the same code says which [`Obstacle`] is in the
//!    way.
//! 3. [`PlanFingerprint`] says what a pipeline computes for one output. It names a *namespace* in
//!    the [`Cache`].
//! 4. [`Cache::schedule`] divides the source into [`WorkUnit`]s: those that have an entry in each
//!    output's namespace, and those that must be read.
//! 5. Once an attempt has been validated, [`Cache::record`] and [`Cache::commit`] store the new
//!    entries and drop those that no flow needs.
//!
//! An operator that treats each key apart ends its input's pipelines too. It is a
//! [`KeyedSubplan`], whose result is saved, and which [`Cache::start_update`] has redone only for
//! the keys that changed. The chunks of its result are the segments of the next pipeline.
//!
//! An entry holds the reports that the unit's operators wrote, and the driver takes those in as it
//! does new ones. Bad rows, counters and the validation of types therefore know nothing of reuse.

mod cache;
mod code;
mod dataflow;
mod fingerprint;
mod keyed;
mod obstacle;
mod roles;
mod strategy;

pub use cache::{
    Cache, CacheEntry, CachedOutput, CallClaims, CallStore, ChangedKeys, InputChunk, KeyedInput,
    KeyedRequest, KeyedResult, KeyedUpdate, KeysToRedo, LearntModes, LoggedSmallSide, PipelineRun,
    Replay, ResultTable, SavedWork, ScheduleRequest, SmallSideDigest, UnitSplits, WholeReason,
    WorkUnit, source_key,
};
pub use code::code_hash;
pub use dataflow::{
    Dataflow, DataflowNode, Expression, JoinNode, NodeId, NodeKind, ScanColumn, ScanNode,
    WideJoinNode, WindowNode,
};
pub use fingerprint::{PipelineEnd, PlanFingerprint};
pub use keyed::{InputColumn, KeyedSubplan};
pub use obstacle::Obstacle;
pub use strategy::{Blocker, OnChange, ScanReuse, Strategies, Strategy};

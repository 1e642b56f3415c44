//! The saved work of earlier runs.
//!
//! ```text
//! saved/modes                 what restarts have taught about each flow
//! saved/functions             the fields that Python functions have returned
//! saved/_calls/               what they have returned, by the rows that they were given
//! saved/SOURCE/index          the source's memo, and its namespaces with their entries
//! saved/SOURCE/RANDOM_NAME    an entry's rows, keys or bad rows, or a chunk of a result
//! ```
//!
//! Everything here is keyed by all that it depends on, the epoch included, and is checked when it
//! is read. Losing any of it costs time and nothing else.

mod calls;
mod functions;
mod groups;
mod index;
mod keyed;
mod keyed_state;
mod modes;
mod output;
mod record;
mod schedule;
mod small_side;
mod source_cache;
mod store;
mod unit;

pub use calls::{CallClaims, CallStore};
pub use index::CacheEntry;
pub use keyed::{
    ChangedKeys, KeyedInput, KeyedRequest, KeyedResult, KeyedUpdate, KeysToRedo, ResultTable,
    WholeReason,
};
pub use keyed_state::InputChunk;
pub use modes::LearntModes;
pub use output::{CachedOutput, LoggedSmallSide};
pub use record::PipelineRun;
pub use schedule::ScheduleRequest;
pub use small_side::SmallSideDigest;
pub use store::{Cache, SavedWork, source_key};
pub use unit::{Replay, UnitSplits, WorkUnit};

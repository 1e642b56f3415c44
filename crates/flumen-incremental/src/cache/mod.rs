//! The saved work of earlier runs.
//!
//! ```text
//! saved/modes                 what restarts have taught about each flow
//! saved/SOURCE/index          the source's memo, and its namespaces with their entries
//! saved/SOURCE/RANDOM_NAME    an entry's rows or bad rows
//! ```
//!
//! Everything here is keyed by all that it depends on, the epoch included, and is checked when it
//! is read. Losing any of it costs time and nothing else.

mod index;
mod modes;
mod output;
mod record;
mod schedule;
mod source_cache;
mod store;
mod unit;

pub use index::CacheEntry;
pub use modes::LearntModes;
pub use output::CachedOutput;
pub use record::PipelineRun;
pub use schedule::ScheduleRequest;
pub use store::{Cache, SavedWork, source_key};
pub use unit::{Replay, WorkUnit};

//! Flumen's physical operators. Each is plain data that serialises, and an
//! [`OperatorExec`](crate::OperatorExec) makes a plan node of it.
//!
//! - Reading and writing tables: [`ScanExec`], [`WriteExec`].
//! - Steps that DataFusion lacks: [`EachExec`], [`CoGroupExec`], [`CommandExec`],
//!   [`PartialTopNExec`].
//! - Preparing rows for a Python function: [`HeadExec`], [`WholeGroupsExec`].
//! - A pipe with several readers: [`FanoutExec`], [`FeedExec`].
//! - Rows on disk between jobs: [`SpoolExec`], [`UnspoolExec`].
//! - Reusing work between runs: [`SegmentedExec`], [`CacheWriteExec`], [`KeyLogExec`], and for
//!   operators that are redone by key [`ChunkWriteExec`] and [`ChunkScanExec`].
//! - Holding the optimiser back: [`PartitionExec`], [`PropertyFenceExec`], [`SortFenceExec`].
//! - Metrics: [`InstrumentExec`].

mod cache;
mod chunk_scan;
mod chunk_write;
mod cogroup;
mod command;
mod content_batches;
mod each;
mod failing_rows;
mod fanout;
mod folder_rows;
mod head;
mod instrument;
mod key_counters;
mod key_filter;
mod key_log;
mod partial_top_n;
mod pass_through;
mod placeholders;
mod property_fence;
mod report_builder;
mod scan;
mod scan_bound;
mod scan_comparisons;
mod scan_filter;
mod segmented;
mod slow_operation;
mod spool;
mod whole_groups;
mod write;

pub use cache::{CacheWriteExec, CachedRows};
pub use chunk_scan::{ChunkScanExec, ChunkTask, FoldedColumn};
pub use chunk_write::ChunkWriteExec;
pub use cogroup::{CoGroupExec, CoGroupInput};
pub use command::CommandExec;
pub use each::{BadRowDetails, EachExec};
pub use fanout::{FanoutExec, FeedExec, SharedId};
pub use head::HeadExec;
pub use instrument::InstrumentExec;
pub use key_filter::ScanKeys;
pub use key_log::KeyLogExec;
pub use partial_top_n::PartialTopNExec;
pub(crate) use pass_through::is_pass_through;
pub use placeholders::{PartitionExec, SortFenceExec, resolve_placeholder};
pub use property_fence::PropertyFenceExec;
pub use scan::ScanExec;
pub(crate) use scan::{KeyLookup, ScannedColumns};
pub use scan_bound::ScanBound;
pub use segmented::{SegmentTask, SegmentedExec};
pub use slow_operation::FIRST_CALL_ROWS;
pub use spool::{SpoolExec, SpoolInput, UnspoolExec, read_spool, take_spool, write_spool};
pub use whole_groups::WholeGroupsExec;
pub use write::WriteExec;

//! Rewrites that cost a first run a little, and let later runs redo less.

mod averages;
mod distinct_counts;
mod eager_aggregation;
mod filters;
mod lower_aggregate;
mod rewrite;
mod split_calls;

pub(crate) use filters::keeps_first_ranks;
pub(crate) use lower_aggregate::is_lower_aggregate;
pub(crate) use rewrite::arrange_for_reuse;
pub use rewrite::rewrite_for_reuse;

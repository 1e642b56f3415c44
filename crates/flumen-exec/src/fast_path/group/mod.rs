//! A hash aggregate, with DataFusion's accumulators and our own table of keys.
//!
//! - `aggregate` recognises the node, and runs its partial or its final step.
//! - `table` holds the groups, and `merge` is the final step for any number of them.
//! - `keyed_scan` has a scan right below the partial step look up the keys that are text.
//! - `accumulators` replaces a few of DataFusion's accumulators by quicker ones with the same
//!   states: `min_max`, `distinct_count` and `array_agg`.

mod accumulators;
mod aggregate;
mod array_agg;
mod distinct_count;
mod gathered;
mod keyed_scan;
mod merge;
mod min_max;
mod table;

pub(super) use aggregate::HashAggregate;

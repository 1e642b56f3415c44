//! Faster ways to execute some of DataFusion's operators.
//!
//! [`apply`] wraps each node that has a fast path. The wrapped node is the fast path's *reference*:
//! the wrapper is planned, explained, downcast and encoded as that node, and differs only in how it
//! executes. The reference is also the fallback when memory runs out, since it can spill, and the
//! oracle in the tests.
//!
//! - `group` stands in for a hash aggregate by one text column. If a scan is right below it,
//!   `keyed_scan` has that scan look the keys up.
//! - `sort` stands in for a sort, together with the merge of its partitions.

mod batches;
mod fallback;
mod group;
mod keyed_scan;
mod metrics;
mod min_max;
mod node;
mod sort;

pub use node::{apply, uses_fast_path};

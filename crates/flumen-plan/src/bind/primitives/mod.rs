//! The relational operators that every step and every query is lowered to.
//!
//! Each takes relations and returns one. It checks its expressions, says what the order of its
//! result is, and carries the hidden columns along, so that its callers need think of none of this.

mod aggregate;
mod each;
mod filter;
mod join;
mod limit;
mod materialize;
mod partition;
mod project;
mod sink_input;
mod sort;
mod union;
mod window;

pub(super) use aggregate::aggregate;
pub(super) use each::{each, isolate_fallible, keep_where};
pub(super) use filter::filter;
pub(super) use join::{JoinSpec, join};
pub(super) use limit::{first_rows, limit};
pub(super) use materialize::{evaluate_first_field, materialize, share};
pub(super) use partition::{declare_partitioned, repartition};
pub(super) use project::{add_fields, project, project_checked, unqualify};
pub(super) use sink_input::{SinkInput, order_columns, output_fields, sink_input};
pub(super) use sort::sort;
pub(super) use union::{union, union_type};
pub(super) use window::{number_rows, window};

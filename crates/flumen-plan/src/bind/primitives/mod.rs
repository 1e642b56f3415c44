//! The relational operators that every step and every query is lowered to.
//!
//! Each takes relations and returns one. It checks its expressions, says what the order of its
//! result is, and carries the hidden columns along, so that its callers need think of none of this.

mod aggregate;
mod asof;
mod computed_keys;
mod each;
mod filter;
mod frame;
mod join;
mod limit;
mod materialize;
mod partition;
mod project;
mod sink_input;
mod sort;
mod union;
mod unnest;
mod values;
mod window;

pub(crate) use aggregate::{aggregate, distinct};
pub(crate) use asof::{AsofSpec, asof_join};
pub(crate) use each::{each, each_in_turn, isolate_fallible, keep_where};
pub(crate) use filter::filter;
pub(crate) use join::{JoinSpec, join, side_by_side};
pub(crate) use limit::{first_rows, limit};
pub(crate) use materialize::{evaluate_first_field, materialize, materialize_counted, share};
pub(crate) use partition::{declare_partitioned, repartition};
pub(crate) use project::{add_column, add_fields, project, project_checked, unqualify};
pub(crate) use sink_input::{SinkInput, order_columns, output_fields, sink_input};
pub(crate) use sort::sort;
pub(crate) use union::{union, union_type};
pub(crate) use unnest::{unnest, unnest_values};
pub(crate) use values::values;
pub(crate) use window::{number_rows, window};

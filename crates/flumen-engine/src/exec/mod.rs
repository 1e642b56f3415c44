//! Our physical operators. Each is plain data that serialises, and one [`OperatorExec`] makes a plan node of it.

mod assignments;
mod bad_rows;
mod cogroup;
mod command;
mod each;
mod fanout;
mod node;
mod operator;
mod partition;
mod piecewise;
mod probe;
mod prune;
mod report;
mod save;
mod scan;
mod scan_filter;
mod shape;
mod size;
mod spool;
mod task;
mod write;

pub(crate) use assignments::assign;
pub(crate) use bad_rows::{Fault, OnBad, Origin};
pub(crate) use cogroup::{CoGroup, Side};
pub(crate) use command::Command;
pub(crate) use each::{Each, Evidence};
pub(crate) use fanout::{Fanout, Feed};
pub(crate) use node::OperatorExec;
pub(crate) use operator::{Behaviour, Operator};
pub(crate) use partition::Partition;
pub(crate) use piecewise::{Errand, Piecewise, Unit};
pub(crate) use probe::Probe;
pub(crate) use prune::Prune;
pub(crate) use report::{Desk, Report, SplitReport, WrittenFile, unique_in};
pub(crate) use save::{Save, SavedRows};
pub(crate) use scan::{Position, Scan, Split, TakesNumbers};
pub(crate) use shape::{Arrangement, Shape, column_indices, is_hashed_by};
pub(crate) use size::Size;
pub(crate) use spool::{Spool, Stash, Unspool, read_spool, write_spool};
pub(crate) use task::{Task, drain, with_extension};
pub(crate) use write::Write;

/// A physical plan.
pub(crate) type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
/// What an operator yields.
type Rows = futures::stream::BoxStream<'static, flumen_graph::Result<arrow::array::RecordBatch>>;

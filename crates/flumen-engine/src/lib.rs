//! Flumen's planner, operators and embedded backend, on DataFusion.
//!
//! A flow goes through four modules in turn:
//!
//! 1. `source` lists its files and guesses their types from samples.
//! 2. `bind` lowers its steps to DataFusion's logical plans, under Flumen's rules for names, types and order.
//! 3. `plan` turns those into jobs: physical plans made of DataFusion's operators and ours, in `exec`.
//! 4. `run` hands the jobs to a [`Backend`], and believes their output only once the tasks' reports prove the guesses.

mod backend;
mod bind;
mod codec;
mod engine;
mod error;
mod exec;
mod explain;
mod functions;
mod interrupt;
mod memory;
mod meter;
mod ops;
mod places;
mod plan;
mod reuse;
mod run;
mod session;
mod side_by_side;
mod source;
mod tuned;
mod types;

pub use backend::{Backend, Embedded};
pub use codec::{Codec, is_tuned};
pub use engine::{Engine, Settings};
pub use error::from_datafusion;
pub use explain::{Explanation, LogicalStep, Stage};
pub use interrupt::Interrupt;
pub use memory::memory_pool;
pub use meter::{Laps, Meter, Metrics, OperatorMetrics, Progress, StageMetrics, TaskMetrics};
pub use places::{local_paths, scratch_of};
pub use reuse::{SavedWork, Sealed, Workload, code_of};
pub use run::{Batches, Built, Content, Folder, Run, Staged, Summary};
pub use session::Services;
pub use source::{Contents, Seen, digest, is_standard_input, name_of, source_key};
pub use tuned::tune;

//! Runs users' Python functions, in worker processes.
//!
//! A process for each core gets around Python's global lock, lets the plain program call Python
//! without linking to it, and keeps a crash from taking the run with it. This crate knows nothing
//! of DataFusion, and all its calls block.
//!
//! | Module | Does |
//! |---|---|
//! | `process`, `protocol` | Start one worker, and exchange messages with it |
//! | `pool` | Keep workers between calls |
//! | `session` | Ask a worker what a function takes, and for its fingerprint |
//! | `call`, `outcome` | Give a function rows, and decode what it returns |
//! | `columns` | Encode rows for an interpreter that has no Arrow library |
//! | `types`, `fields` | Find the fields that hold all that a function returns |
//! | `probe` | Find the fields, and a dependence on batches, from the first rows |
//! | `saved` | Keep its results by the rows that it was given |
//! | `generator` | Apply a function in a task |
//!
//! The worker's own code is in `worker/`, which is a link into the Python package.

mod call;
mod columns;
mod fields;
mod generator;
mod outcome;
mod pool;
mod probe;
mod process;
mod protocol;
mod saved;
mod session;
mod types;

pub use call::{PythonCall, SavedCalls};
pub use columns::{decode_rows, encode_rows};
pub use fields::{absorb_fields, absorb_rows, add_declared, conform_rows};
pub use generator::{PythonGenerator, wider_fields};
pub use probe::{fields_for_no_rows, probe};
pub use process::{StopCheck, set_host_interpreter};
pub use protocol::FunctionDescription;
pub use session::{described_function, find_function, new_session};
pub use types::normalize_rows;

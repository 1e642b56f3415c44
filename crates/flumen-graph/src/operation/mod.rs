//! What users implement to extend Flumen. The built-in steps implement the same traits.
//!
//! A task may run more than once, so an operation gives the same rows for the same input and keeps no other effect.

mod aggregator;
mod buffer;
pub(crate) mod closures;
mod context;
mod each;
mod fold;
mod registry;
mod structs;

pub use aggregator::{Aggregator, Partials};
pub use buffer::{Buffer, Group, Rows};
pub use context::Context;
pub use each::{Filter, Function, Generated, Generator};
pub use fold::Fold;
pub use registry::{Code, IntoCode, Op, Operations};
pub use structs::{fields_of, from_batch, to_batch};

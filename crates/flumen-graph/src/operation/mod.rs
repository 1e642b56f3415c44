//! The traits that users implement to extend Flumen, and the registry of their operations. Some
//! built-in steps implement the same traits.

mod aggregator;
mod buffer;
pub(crate) mod closures;
mod code;
mod context;
mod each;
mod fold;
mod op;
mod registry;
mod structs;

pub use aggregator::{Aggregator, Partials};
pub use buffer::{Buffer, Group, GroupRows};
pub use code::{Code, IntoCode};
pub use context::Context;
pub use each::{Filter, Function, Generated, Generator};
pub use fold::Fold;
pub use op::Op;
pub use registry::Operations;
pub use structs::{fields_of, from_batch, to_batch};

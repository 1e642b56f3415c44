//! The arguments and options of steps.
//!
//! The doc comments of the types that derive `JsonSchema` are also the descriptions in
//! `flumen.schema.json`, which editors show beside a pipeline file. A line break in a comment would
//! show there, so long ones are written as `#[doc]` strings.

mod command;
mod join;
mod read_back;
mod sink;
mod sort_key;
mod source;
mod strings;
mod text;
mod trap;
mod unpivot;

pub use command::Command;
pub use join::{How, Join, Nulls};
pub use sink::{Old, Sink, WriteOptions};
pub use sort_key::SortKey;
pub(crate) use sort_key::sort_keys;
pub use source::{Merged, Missing, ReadOptions, Sheets, Source};
pub(crate) use strings::strings;
pub use text::{Parse, Split};
pub use trap::{Tolerance, Trap};
pub use unpivot::Unpivot;

//! Flumen's lazy graph: pipes, flows, expressions, operations and errors.

mod error;
mod location;
mod names;
mod options;
mod types;

pub use error::{Error, ErrorKind, Result};
pub use location::Location;
pub use names::{find_name, nearest, unknown_name};
pub use options::{Missing, Old, ReadOptions, WriteOptions};
pub use types::{FieldType, type_name};

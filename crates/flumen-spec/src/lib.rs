//! Reads `flumen.yaml` into Flumen's graph. Every step and every mistake keeps its line and column.

mod builder;
mod decode;
mod grammar;
mod pipeline;
mod quoting;
#[cfg(feature = "schema")]
mod schema;
mod scope;
mod steps;
mod yaml;

pub use pipeline::Pipeline;
pub use quoting::{read_step, yaml_text, yaml_value};
#[cfg(feature = "schema")]
pub use schema::derive_json_schema;

/// The JSON Schema of a pipeline file, with which editors complete and check it.
pub const JSON_SCHEMA: &str = include_str!("../flumen.schema.json");

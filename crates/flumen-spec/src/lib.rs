//! Reads `flumen.yaml` into Flumen's graph. Every step and every mistake keeps its line and column.
//!
//! [`Pipeline::load`] works in three phases:
//!
//! 1. `yaml_parser` parses each file into a tree whose scalars are still text.
//! 2. `pipeline` collects the named pipes and flows of the main file and its includes, and `params`
//!    reads and computes the parameters.
//! 3. `builder` turns each list of steps into pipes, and expands `use` by what `names` finds. Most
//!    steps are read by `steps`, with the keys in `grammar` and the parameters in `scope`.
//!
//! To add a step, name it in `grammar`, read it in `steps`, and regenerate `flumen.schema.json`.

mod builder;
mod chain;
mod decode;
mod expressions;
mod files;
mod grammar;
mod names;
mod params;
mod pipeline;
mod program;
mod python;
mod quoting;
#[cfg(feature = "schema")]
mod schema;
mod scope;
#[cfg(feature = "schema")]
mod shapes;
mod steps;
mod values;
mod yaml;
mod yaml_parser;

pub use params::{ParamEvaluator, guess_argument};
pub use pipeline::Pipeline;
pub use program::{ProgramStep, ProgramValue};
pub use quoting::{read_step, yaml_text, yaml_value};
#[cfg(feature = "schema")]
pub use schema::derive_json_schema;

/// The JSON Schema of a pipeline file, with which editors complete and check it.
pub const JSON_SCHEMA: &str = include_str!("../flumen.schema.json");

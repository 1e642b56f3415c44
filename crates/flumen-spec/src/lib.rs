//! Reads `flumen.yaml` into Flumen's graph. Every step and every mistake keeps its line and column.

mod builder;
mod decode;
mod pipeline;
mod scope;
mod steps;
mod yaml;

pub use pipeline::Pipeline;

//! JSON Lines, and JSON documents whose records are in an array, one after another, or under a key.

mod arrays;
mod detect;
mod document;
mod features;
mod finder;
mod flat_objects;
mod keyed_table;
mod objects;
pub(crate) mod scheme;
mod write;

//! JSON Lines, and JSON documents that are an array or a sequence of objects.

mod document;
mod objects;
pub(crate) mod scheme;
mod write;

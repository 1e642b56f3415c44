//! Turns the profiles of a source's files into one table.
//!
//! `unify` drives the steps: `matching` lines up the fields by name, `infer` finds a type for the
//! files that hold a field as text, and `resolve` merges that with the types of the other files.

mod ambiguity;
mod file_stats;
mod infer;
mod matching;
mod members;
mod notes;
mod resolve;
pub(crate) mod source_file;
pub(crate) mod unify;

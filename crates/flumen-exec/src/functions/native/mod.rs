//! The scalar functions that Flumen computes itself, and that are known by their names alone.
//!
//! A function is one or more `Overload`s of the same name, in the `OVERLOADS` of its family's file.
//! An overload says which types it takes and gives, and computes a whole batch through a
//! `NativeCall`. `function.rs` gathers the families, and adapts them to DataFusion.

mod call;
mod casts;
mod function;
mod json;
mod list;
mod maps;
mod numbers;
mod ordering;
mod overload;
mod structs;
mod text;
mod time;

pub use casts::with_seconds;
pub use function::NativeFunction;

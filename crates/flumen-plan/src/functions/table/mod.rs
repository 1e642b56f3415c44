//! Every function that SQL can call, besides users' operations, in a file for each family.
//!
//! The binder never tests a function's name: it asks the function's row. `docs/functions.md` is
//! made from the rows, by a test that runs each example. To add a function:
//!
//! - If other SQL can compute it, add a `shorthand` or an `aggregate_shorthand`. That is all.
//! - If it is scalar and needs code of its own, add an `Overload` in `flumen-exec`'s
//!   `functions/native`, and a `native` row.
//! - An aggregate with code of its own needs a `FunctionKey`, by which a worker finds it, and a row
//!   that is `computed_by(Flumen(&key))`.
//! - If a new release of DataFusion brings it, a test fails until it has a row. Go through the
//!   columns in `properties.rs`, and decide above all whether the order of rows can change its
//!   value.

mod aggregates;
mod families;
mod general;
mod json;
mod lists;
mod numbers;
mod structs;
mod text;
mod times;

pub use families::{FUNCTION_FAMILIES, FunctionFamily};

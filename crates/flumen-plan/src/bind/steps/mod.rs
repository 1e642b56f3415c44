//! Each kind of step, in terms of the primitives. To add a step, see `dispatch.rs`.

mod buffer;
mod cast;
mod command;
mod derive;
mod dispatch;
mod fields;
mod group;
mod join;
mod memory;
mod merge;
mod operations;
mod persist;
mod python;
mod read;
mod references;
mod rows;

pub(crate) use dispatch::{LoweredStep, lower_step};

//! Describes an optimised plan to `flumen-incremental`, which then chooses the strategies.

mod archives;
mod estimate;
mod joins;
mod nodes;
mod recipes;

pub(crate) use nodes::describe;

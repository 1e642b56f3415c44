//! The built-in narrow steps. They implement the same traits as users' operations, and an
//! [`EachExec`](crate::EachExec) applies both alike.

mod cast;
mod explode;
mod expressions;
mod operation;
mod parse;
mod pattern;
mod sample;
mod split;
mod unpivot;

pub use operation::{Operation, Turn};
pub use pattern::group_names;

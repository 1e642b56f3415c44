//! Turns a subquery that refers to the outer row into ordinary joins, groups and windows.
//!
//! Such a subquery is bound like any other, with an *outer reference* for each outer field. It is
//! then *tied* to the outer rows, and `join` combines the two. Inner subqueries come first, so a
//! reference to a query further out is just a constant here, and is dealt with in its own turn.
//!
//! The general method is in `domain`. It computes the subquery once for each distinct combination
//! of outer values (Neumann and Kemper, "Unnesting Arbitrary Queries"), for which it reads the outer
//! rows twice. Most subqueries need less: `lift` moves their conditions up into the join.

mod domain;
mod join;
mod lift;
mod nodes;
mod ties;

pub(super) use join::dependent_join;
pub(super) use nodes::{has_one_row, only_for_existence};
pub(super) use ties::OuterRow;

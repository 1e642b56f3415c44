//! Describes an optimised plan to `flumen-incremental`, which then chooses the strategies.

mod archives;
mod estimate;
mod folds;
mod joins;
mod keys;
mod nodes;
mod recipes;
mod windows;

pub(crate) use folds::folded_columns;
pub(crate) use keys::{input_keys, result_keys};
pub(crate) use nodes::{DescribedPlan, describe};

//! Writes files, either whole or as fragments that are joined afterwards.

pub(crate) mod buffer;
pub(crate) mod join;
pub(crate) mod print;
mod spelling;
pub(crate) mod writer;

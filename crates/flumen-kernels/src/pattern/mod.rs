//! Fast paths for the simple regular expressions that `split` and `parse` are usually given.

pub(crate) mod byte_set;
pub(crate) mod matcher;
pub(crate) mod tokens;

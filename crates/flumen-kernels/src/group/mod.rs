//! Assigns group ids to text keys.

pub(crate) mod coded_keys;
pub(crate) mod text_keys;

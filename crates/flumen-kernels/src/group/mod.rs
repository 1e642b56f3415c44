//! Tables that give each distinct key a dense group id, and the gathering of each group's rows.

pub(crate) mod clusters;
pub(crate) mod coded_keys;
pub(crate) mod key_table;
mod packed_keys;
pub(crate) mod shared_keys;
pub(crate) mod text_keys;

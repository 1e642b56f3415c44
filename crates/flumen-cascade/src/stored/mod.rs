//! The formats of the files that a cascade keeps between runs.
//!
//! Each format has its own types, which are converted to and from the ones in memory. A change to a
//! type such as `FlowReport` therefore cannot change a file unnoticed. A change to the types in
//! here needs a new version number, and an entry in the table in `docs/rebuilding.md`.

pub(crate) mod last_run;
pub(crate) mod record;

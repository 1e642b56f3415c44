//! Parquet. A file is split at its row groups, and groups that the filter rules out are never
//! fetched.

mod chunks;
mod decoder;
mod footer;
mod intervals;
mod pages;
mod physical;
pub(crate) mod scheme;
mod write;

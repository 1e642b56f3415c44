//! Parquet. A file is split at its row groups, and groups that the filter rules out are never
//! fetched.

mod checksums;
mod chunks;
mod decoder;
mod footer;
mod logical;
mod pages;
mod physical;
pub(crate) mod scheme;
mod write;

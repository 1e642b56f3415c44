//! Tests of `flumen-base`, through its public API.

mod errors;
mod hashes;
mod parallel;
mod versioned_files;

//! The encodings and the compression of Parquet's pages.

pub(crate) mod plain;
pub(crate) mod runs;
pub(crate) mod snappy;
#[cfg(target_arch = "x86_64")]
mod snappy_avx512;
pub(crate) mod snappy_rows;

/// A page is cut off, or refers to bytes or values that are not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DamagedPage;

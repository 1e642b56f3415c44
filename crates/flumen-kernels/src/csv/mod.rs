//! Finds the delimiters and line ends of delimited text.

#[cfg(target_arch = "x86_64")]
mod avx2;
pub(crate) mod find;
pub(crate) mod separators;

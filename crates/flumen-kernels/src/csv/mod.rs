//! Finds the delimiters and line ends of delimited text.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
pub(crate) mod find;
pub(crate) mod separators;

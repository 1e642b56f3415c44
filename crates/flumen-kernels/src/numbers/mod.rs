//! Parses and prints integers and decimals.

#[cfg(target_arch = "x86_64")]
mod avx2;
pub(crate) mod column;
pub(crate) mod digits;
pub(crate) mod pattern;
pub(crate) mod print;

//! Parses and prints integers and decimals, and parses floats.

#[cfg(target_arch = "x86_64")]
mod avx2;
pub(crate) mod column;
pub(crate) mod digits;
#[cfg(target_arch = "x86_64")]
mod long_avx2;
pub(crate) mod pattern;
pub(crate) mod print;

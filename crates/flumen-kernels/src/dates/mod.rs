//! Parses and prints ISO dates and timestamps.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod calendar;
pub(crate) mod parse;
pub(crate) mod print;

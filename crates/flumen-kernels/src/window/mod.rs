//! The frames of window functions over sorted rows, and aggregates over those frames.

pub(crate) mod fold;
pub(crate) mod frames;
pub(crate) mod runs;

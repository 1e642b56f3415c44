//! Window functions, computed a column at a time over many partitions at once.
//!
//! - `calls` computes the functions of one window node, and `aggregates` those that have a frame.
//! - `sorted` stands in for a window node, whose input is sorted.
//! - `in_place` does without the exchange and the sort below some windows, and leaves the rows in
//!   the order in which they came. It holds them `loaded`, and computes a `stack` of windows at once.
//!
//! Here a *partition* is the rows of one key of `PARTITION BY`.

mod aggregates;
mod calls;
mod in_place;
mod loaded;
mod sorted;
mod stack;

pub(super) use in_place::with_windows_in_place;
pub(super) use sorted::SortedWindow;

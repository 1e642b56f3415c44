//! Dates, times and intervals. An instant's days and hours are those of its zone's clocks.

pub(super) mod buckets;
pub(super) mod construction;
pub(super) mod differences;
pub(super) mod finiteness;
pub(super) mod intervals;
pub(super) mod parts;
pub(super) mod series;
pub(super) mod strptime;
mod units;
mod values;

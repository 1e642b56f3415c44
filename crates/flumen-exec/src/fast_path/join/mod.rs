//! A hash join that spills, and that tells the scans below it which keys it holds.

mod grace;
mod pushdown;

pub(super) use grace::SpillingJoin;
pub use grace::can_broadcast;

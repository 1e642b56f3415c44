//! Functions of lists. Positions count from 1, and from the end if they are negative.

pub(super) mod aggregates;
pub(super) mod items;

//! A stage, as both `explain` and the metrics show it.

use serde::{Deserialize, Serialize};

/// A chain of narrow operators, which runs as one task per partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    /// The stage's number, from 1.
    pub id: usize,
    /// The number of its partitions.
    pub tasks: usize,
    /// What each task does, in order.
    pub operators: Vec<String>,
    /// The stages whose rows it reads.
    pub depends_on: Vec<usize>,
    /// Whether the stage ends by sending rows between partitions. If not, its rows go to a sink or
    /// wait on disk.
    pub is_wide: bool,
}

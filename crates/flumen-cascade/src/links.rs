//! How a flow is connected to other flows and to the files outside the cascade.

use serde::{Deserialize, Serialize};

/// What a flow reads and writes. Paths are spelled as in the flow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Links {
    /// The names of the flows that write what this flow reads.
    pub needs: Vec<String>,
    /// The paths that this flow reads and no other flow writes to.
    pub sources: Vec<String>,
    /// The paths of the flow's `write` steps.
    pub sinks: Vec<String>,
    /// The paths of the flow's `trap` steps.
    pub traps: Vec<String>,
}

//! The code that plans refer to by name.

use flumen_graph::Operations;
use flumen_schemes::Schemes;
use flumen_taps::Taps;

use crate::connector::Connectors;

/// The taps, schemes, connectors and operations that flows may name. Every process that runs a task
/// needs the same ones.
#[derive(Clone, Default)]
pub struct Services {
    /// Where data can live.
    pub taps: Taps,
    /// How data can be encoded.
    pub schemes: Schemes,
    /// The user's kinds of tables that are not files.
    pub connectors: Connectors,
    /// The user's operations.
    pub operations: Operations,
}

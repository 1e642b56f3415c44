//! A cascade as plain data: its flows and its options.

use flumen_graph::Flow;
use index_vec::IndexVec;

index_vec::define_index_type! {
    /// The position of a flow among those that the cascade was given.
    pub(crate) struct FlowId = usize;
}

/// What the builder methods of [`Cascade`](crate::Cascade) have set.
#[derive(Clone, Debug, Default)]
pub(crate) struct CascadeDefinition {
    pub(crate) flows: IndexVec<FlowId, Flow>,
    /// Globs for the names of the flows to build. An empty list selects every flow.
    pub(crate) patterns: Vec<String>,
    /// The name of the cascade's folder within the state.
    pub(crate) name: Option<String>,
    /// The folder or URL of the state, if it is not the default.
    pub(crate) state: Option<String>,
    /// Whether to ignore records and saved work.
    pub(crate) is_forced: bool,
}

//! What the binder reads and never changes.

use std::collections::HashMap;

use datafusion::execution::SessionState;
use flumen_exec::Settings;
use flumen_tables::{Services, SourceId};

use crate::graph::StepId;
use crate::restart::Hints;

/// The read-only inputs of [`bind`](crate::bind()).
#[derive(Clone, Copy)]
pub struct BindInputs<'a> {
    /// The engine's settings.
    pub settings: &'a Settings,
    /// The services of the settings, whose operations have also adopted those given to the steps.
    pub services: &'a Services,
    /// DataFusion's functions and options.
    pub session: &'a SessionState,
    /// What earlier attempts have learnt.
    pub hints: &'a Hints,
    /// The open source of each of the graph's [`reads`](crate::StepGraph::reads).
    pub sources: &'a HashMap<StepId, SourceId>,
}

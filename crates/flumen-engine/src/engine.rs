//! The handle by which programs run pipes and flows.

use std::sync::Arc;

use flumen_base::Result;
use flumen_exec::Settings;

use crate::run::Run;
use crate::runtime::EngineRuntime;

/// Runs pipes and flows. An engine has its own threads, so it serves a plain `main` and a Tokio
/// program alike. Clones share those threads and the memory limit.
#[derive(Clone)]
pub struct Engine(Arc<EngineRuntime>);

impl Engine {
    /// An embedded engine with the default settings.
    pub fn new() -> Result<Self> {
        Self::with(Settings::default())
    }

    /// An engine with these settings.
    pub fn with(settings: Settings) -> Result<Self> {
        Ok(Self(Arc::new(EngineRuntime::new(settings)?)))
    }

    /// The engine's settings.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Starts a run, which lists each source once.
    pub fn start(&self) -> Run {
        Run::new(Arc::clone(&self.0))
    }
}

//! What a user's program has added to the command line.

use flumen_exec::Settings;
use flumen_graph::Flow;
use flumen_tables::Services;

/// What the builder methods of [`App`](crate::App) have set.
#[derive(Clone, Default)]
pub(super) struct AppConfig {
    pub(super) services: Services,
    /// The program's own flows, which come before those of the pipeline file.
    pub(super) flows: Vec<Flow>,
}

impl AppConfig {
    /// The default settings, with the program's services.
    pub(super) fn settings(&self) -> Settings {
        Settings {
            services: self.services.clone(),
            ..Settings::default()
        }
    }
}

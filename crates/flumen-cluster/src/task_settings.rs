//! What a task needs to know besides its plan. It travels among Ballista's session options.

use std::any::Any;
use std::collections::BTreeSet;
use std::path::PathBuf;

use ballista_core::config::BallistaConfig;
use datafusion::common::config::{ConfigEntry, ConfigExtension, ExtensionOptions};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::prelude::SessionConfig;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TaskSettings {
    /// The engine encodes a fast path as the DataFusion operators that it replaces. This flag tells
    /// the worker to put the fast paths back.
    pub(crate) has_fast_paths: bool,
    /// The queries that web addresses hide, without which the worker could not request them.
    pub(crate) queries: Vec<String>,
    /// On a standing cluster, the nearest folder that exists above each path that is yet to be made.
    pub(crate) output_folders: Option<BTreeSet<PathBuf>>,
    /// The scheduler's serial number for this attempt, which names its shuffle file. Ballista's own
    /// numbers start again when a stage does, so an old task could overwrite a new one's file.
    pub(crate) attempt: u64,
    /// The partitions of its stage that the task runs. The scheduler sets this too.
    pub(crate) partitions: Vec<usize>,
}

impl TaskSettings {
    /// A configuration in which the options of DataFusion, Ballista and Flumen can all be set.
    pub(crate) fn default_config() -> SessionConfig {
        SessionConfig::new()
            .with_option_extension(BallistaConfig::default())
            .with_option_extension(Self::default())
    }

    pub(crate) fn of(config: &SessionConfig) -> Result<&Self> {
        let settings = config.options().extensions.get();
        settings.ok_or_else(|| internal_datafusion_err!("a task has no settings"))
    }
}

impl ConfigExtension for TaskSettings {
    const PREFIX: &'static str = "flumen";
}

/// All the settings are one option, as JSON.
impl ExtensionOptions for TaskSettings {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, _: &str, json: &str) -> Result<()> {
        *self = serde_json::from_str(json).map_err(|error| internal_datafusion_err!("{error}"))?;
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        vec![ConfigEntry {
            key: format!("{}.task", Self::PREFIX),
            value: serde_json::to_string(self).ok(),
            description: "What a task needs to know besides its plan",
        }]
    }
}

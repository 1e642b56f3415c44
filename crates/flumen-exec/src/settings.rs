//! The settings of an engine.

use std::path::PathBuf;
use std::sync::Arc;

use flumen_base::cores;
use flumen_tables::Services;
use flumen_taps::Address;

use crate::backend::{Backend, Embedded};
use crate::interrupt::Interrupt;
use crate::memory;

/// The most partitions that the settings or a step may ask for.
pub const MAX_PARALLELISM: usize = 4096;

/// How an engine works. No setting but `timezone` changes a flow's rows.
#[derive(Clone)]
pub struct Settings {
    /// Into how many partitions the work is cut; the cores by default.
    pub parallelism: usize,
    /// The bytes that sorts, groups and joins may hold before they spill; half the machine's by
    /// default.
    pub memory: usize,
    /// The rows in a batch, after a step that regroups them.
    pub batch_size: usize,
    /// Whether plans are optimised, as they are by default. Without that, queries are slow, and
    /// serve to check the optimiser.
    pub optimize: bool,
    /// The folder that paths are relative to; the current one by default.
    pub folder: PathBuf,
    /// The zone whose days instants fall on, such as `Europe/Berlin`; UTC by default.
    pub timezone: Option<String>,
    /// Where spools, spills and reports go, which every task must be able to reach. By default a
    /// cascade keeps them with its records, and an action in the system's temporary folder.
    pub scratch: Option<Address>,
    /// The taps, schemes and operations that flows may name.
    pub services: Services,
    /// What executes plans.
    pub backend: Arc<dyn Backend>,
    /// Stops the engine's jobs when any clone of it is raised.
    pub interrupt: Interrupt,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            parallelism: cores(),
            memory: memory::default_limit(),
            batch_size: 8192,
            optimize: true,
            folder: ".".into(),
            timezone: None,
            scratch: None,
            services: Services::default(),
            backend: Arc::new(Embedded),
            interrupt: Interrupt::default(),
        }
    }
}

//! The tasks of a job that has failed. DataFusion aborts those that it spawned, but does not wait for them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use datafusion::execution::runtime_env::RuntimeEnv;

/// A task ends after its present batch, unless a user's code or a slow store holds it up.
const PATIENCE: Duration = Duration::from_millis(500);

/// When dropped, waits for them, since they could still write to a folder that is about to be removed.
pub(super) struct Stragglers {
    /// Every task holds it.
    runtime: Weak<RuntimeEnv>,
    are_expected: AtomicBool,
}

impl Stragglers {
    pub(super) fn of(runtime: &Arc<RuntimeEnv>) -> Self {
        Self {
            runtime: Arc::downgrade(runtime),
            are_expected: AtomicBool::new(false),
        }
    }

    pub(super) fn expect(&self) {
        self.are_expected.store(true, Ordering::Relaxed);
    }
}

impl Drop for Stragglers {
    fn drop(&mut self) {
        let started = Instant::now();
        while *self.are_expected.get_mut()
            && self.runtime.strong_count() > 0
            && started.elapsed() < PATIENCE
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

//! Waiting for the tasks of a failed job, which DataFusion aborts but does not wait for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use datafusion::execution::runtime_env::RuntimeEnv;

/// An aborted task ends after its present batch, unless a user's code or a slow store holds it up.
const MAX_WAIT: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Once [armed](Self::arm), waits on drop for aborted tasks to end, since they could still write to
/// a scratch folder that is about to be removed.
///
/// Every task holds the [`RuntimeEnv`], so the tasks have ended when no strong reference to it is
/// left. Drop the guard after the jobs and your own references, and before the scratch folder.
pub struct AbortedTaskGuard {
    runtime: Weak<RuntimeEnv>,
    is_armed: AtomicBool,
}

impl AbortedTaskGuard {
    /// A guard for the tasks that run in `runtime`.
    pub fn new(runtime: &Arc<RuntimeEnv>) -> Self {
        Self {
            runtime: Arc::downgrade(runtime),
            is_armed: AtomicBool::new(false),
        }
    }

    /// Notes that a job has failed, so that some of its tasks may still be running.
    pub fn arm(&self) {
        self.is_armed.store(true, Ordering::Relaxed);
    }
}

impl Drop for AbortedTaskGuard {
    fn drop(&mut self) {
        if !*self.is_armed.get_mut() {
            return;
        }
        let started = Instant::now();
        while self.runtime.strong_count() > 0 && started.elapsed() < MAX_WAIT {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

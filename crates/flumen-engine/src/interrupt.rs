//! Stopping a run from outside.

use datafusion::execution::TaskContext;
use flumen_graph::{Error, ErrorKind, Result};
use tokio::sync::watch;

/// A flag that any thread may raise, once and for good. Jobs then end with [`ErrorKind::Cancelled`], which removes
/// what they had staged and leaves the old outputs as they were. Clones share the flag.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(watch::Sender<bool>);

impl Interrupt {
    /// That of the engine whose job this is.
    pub fn of(context: &TaskContext) -> Self {
        context
            .session_config()
            .get_extension::<Self>()
            .as_deref()
            .cloned()
            .unwrap_or_default()
    }

    /// Raises it.
    pub fn raise(&self) {
        self.0.send_replace(true);
    }

    /// Fails if it has been raised.
    pub fn check(&self) -> Result<()> {
        if *self.0.borrow() {
            Err(interrupted())
        } else {
            Ok(())
        }
    }

    /// Waits until it is raised, and returns the error to end with.
    pub async fn wait(&self) -> Error {
        // It cannot fail while `self` holds a sender.
        let _ = self.0.subscribe().wait_for(|&raised| raised).await;
        interrupted()
    }
}

fn interrupted() -> Error {
    Error::new(ErrorKind::Cancelled, "the run was interrupted")
}

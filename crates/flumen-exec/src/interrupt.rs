//! Stopping a run from outside.

use flumen_base::{Error, ErrorKind, Result};
use tokio::sync::watch;

/// A flag that any thread may raise, once and for good. Jobs then end with
/// [`ErrorKind::Cancelled`], which removes what they had staged and leaves the old outputs as they
/// were. Clones share the flag.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(watch::Sender<bool>);

impl Interrupt {
    /// Raises the flag.
    pub fn raise(&self) {
        self.0.send_replace(true);
    }

    /// Fails if the flag has been raised.
    pub fn check(&self) -> Result<()> {
        if *self.0.borrow() {
            Err(interrupted())
        } else {
            Ok(())
        }
    }

    /// Waits until the flag is raised, and returns the error to end with.
    pub async fn wait(&self) -> Error {
        // Waiting fails only when every sender is gone, and `self` holds one.
        let _ = self.0.subscribe().wait_for(|&raised| raised).await;
        interrupted()
    }
}

fn interrupted() -> Error {
    Error::new(ErrorKind::Cancelled, "the run was interrupted")
}

//! Async work that is cancelled, and waited for, when its guard is dropped.

use std::sync::{Mutex, mpsc};

use flumen_exec::Interrupt;
use tokio::task::JoinHandle;

/// Dropping this guard tells the work to stop, and blocks until it has.
///
/// Merely aborting the work would not do. The driver goes on to remove the folders that tasks write
/// to, so those tasks must have stopped first.
pub(super) struct BackgroundGuard {
    cancel: Interrupt,
    /// Nothing is ever sent: the channel closes when the work ends. The mutex makes the guard
    /// `Sync`.
    ended: Mutex<mpsc::Receiver<()>>,
}

impl BackgroundGuard {
    /// Spawns `work` on the current runtime. The work must end soon after its interrupt is raised.
    pub(super) fn spawn<F>(work: impl FnOnce(Interrupt) -> F) -> (Self, JoinHandle<F::Output>)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let cancel = Interrupt::default();
        let (running, ended) = mpsc::channel();
        let work = work(cancel.clone());
        let handle = tokio::spawn(async move {
            let _running = running;
            work.await
        });
        let ended = Mutex::new(ended);
        (Self { cancel, ended }, handle)
    }
}

impl Drop for BackgroundGuard {
    fn drop(&mut self) {
        self.cancel.raise();
        if let Ok(ended) = self.ended.get_mut() {
            let _ = ended.recv();
        }
    }
}

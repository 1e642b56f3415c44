//! The thread that drives one connection.
//!
//! The callers' own runtime may have all its threads waiting for the connection. And a server sends
//! rows 8 KiB at a time, so whatever decodes them must run here too: waking another thread for each
//! piece would cost more than decoding it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use flumen_base::{Error, Result};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

/// How long rows may gather in the socket before the thread asks to be woken for more.
const GATHERING_TIME: Duration = Duration::from_micros(500);

/// The thread ends once this has been dropped and the connection is closed.
pub(super) struct ConnectionThread {
    runtime: Handle,
    connection: AbortHandle,
    is_streaming: Arc<AtomicBool>,
    _in_use: oneshot::Sender<()>,
}

impl ConnectionThread {
    /// Waits for `connecting` to give a client, and the future that drives its connection.
    pub(super) fn start<C, F>(
        connecting: impl Future<Output = Result<(C, F)>> + Send + 'static,
    ) -> Result<(C, Self)>
    where
        C: Send + 'static,
        F: Future<Output: Send> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel();
        let is_streaming = Arc::new(AtomicBool::new(false));
        let gathers = Arc::clone(&is_streaming);
        let mut runtime = Builder::new_current_thread();
        runtime.enable_all().on_thread_park(move || {
            if gathers.load(Ordering::Relaxed) {
                std::thread::sleep(GATHERING_TIME);
            }
        });
        let work = move || {
            let runtime = match runtime.build() {
                Ok(runtime) => runtime,
                Err(error) => return drop(sender.send(Err(error.into()))),
            };
            let (client, connection) = match runtime.block_on(connecting) {
                Ok(connected) => connected,
                Err(error) => return drop(sender.send(Err(error))),
            };
            let connection = runtime.spawn(connection);
            let (in_use, dropped) = oneshot::channel();
            let thread = Self {
                runtime: runtime.handle().clone(),
                connection: connection.abort_handle(),
                is_streaming,
                _in_use: in_use,
            };
            drop(sender.send(Ok((client, thread))));
            drop(runtime.block_on(futures::future::join(dropped, connection)));
        };
        let thread = std::thread::Builder::new().name("flumen-postgres".into());
        thread.spawn(work)?;
        receiver.recv().map_err(Error::internal)?
    }

    /// What closes the connection at once. Dropping the client waits for the rows under way.
    pub(super) fn closer(&self) -> AbortHandle {
        self.connection.clone()
    }

    /// Runs a task beside the connection.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(task);
    }

    /// Runs a task that receives many rows.
    pub(super) fn spawn_stream(&self, task: impl Future<Output = ()> + Send + 'static) {
        let is_streaming = Arc::clone(&self.is_streaming);
        self.spawn(async move {
            is_streaming.store(true, Ordering::Relaxed);
            task.await;
            is_streaming.store(false, Ordering::Relaxed);
        });
    }
}

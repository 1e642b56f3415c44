//! The Tokio runtime for network I/O. It is separate from the caller's runtime, whose workers may
//! all be blocked waiting for a reply.

use std::io;
use std::sync::{LazyLock, mpsc};

use flumen_base::{Error, cores};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

const MAX_THREADS: usize = 8;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = cores().min(MAX_THREADS);
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("flumen-net")
        .enable_all()
        .build();
    runtime.expect("the system refused to start a thread")
});

/// A future that runs in the background, and is cancelled when this is dropped.
pub(crate) struct NetworkTask<T> {
    result: mpsc::Receiver<io::Result<T>>,
    handle: AbortHandle,
}

impl<T: Send + 'static> NetworkTask<T> {
    pub fn spawn(work: impl Future<Output = io::Result<T>> + Send + 'static) -> Self {
        let (sender, result) = mpsc::sync_channel(1);
        let handle = RUNTIME
            .spawn(async move { sender.send(work.await).is_ok() })
            .abort_handle();
        Self { result, handle }
    }

    pub fn wait(self) -> io::Result<T> {
        self.result
            .recv()
            .unwrap_or_else(|_| Err(Error::internal("a network task panicked").into()))
    }
}

impl<T> Drop for NetworkTask<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

/// Runs a future on the network runtime and waits for it. Unlike Tokio's `block_on`, this may be
/// called from within another runtime.
pub(crate) fn block_on<T: Send + 'static>(
    work: impl Future<Output = io::Result<T>> + Send + 'static,
) -> io::Result<T> {
    NetworkTask::spawn(work).wait()
}

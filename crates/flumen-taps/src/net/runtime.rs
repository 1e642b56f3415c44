//! The runtime for network I/O. It is apart from the caller's, whose workers may be blocked waiting for it.

use std::io;
use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(8);
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("flumen-net")
        .enable_all()
        .build();
    runtime.expect("the system refused to start a thread")
});

/// Work in the background. Dropping it cancels it.
pub(crate) struct Task<T> {
    result: mpsc::Receiver<io::Result<T>>,
    handle: AbortHandle,
}

impl<T: Send + 'static> Task<T> {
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
            .unwrap_or_else(|_| Err(flumen_base::Error::internal("a network task panicked").into()))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

pub(crate) fn block_on<T: Send + 'static>(
    work: impl Future<Output = io::Result<T>> + Send + 'static,
) -> io::Result<T> {
    Task::spawn(work).wait()
}

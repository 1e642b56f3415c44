//! What every kind of node needs from its own process: the executable, and async runtimes.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// How long a node waits for tasks to stop before it goes on without them.
pub(crate) const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

/// Plans are walked by recursion, so threads need deep stacks. Only the pages that are touched take
/// up memory.
const STACK_SIZE: usize = 128 << 20;

/// The path of this program, which is valid even if the file has since been removed or replaced.
pub(crate) fn executable() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    if path.exists() {
        Ok(path)
    } else {
        Ok("/proc/self/exe".into())
    }
}

pub(crate) fn new_runtime(thread_name: &str, threads: usize) -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name(thread_name)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()
}

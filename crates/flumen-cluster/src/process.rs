//! What every kind of node needs from its own process: the executable, runtimes and locks.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// How long a node waits for tasks to stop before it goes on without them.
pub(crate) const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

/// Plans are walked by recursion, so threads need deep stacks. Only the pages that are touched take
/// up memory.
const STACK_SIZE: usize = 128 << 20;

static HOSTED_PROGRAM: OnceLock<HostedProgram> = OnceLock::new();

/// A program that is a library in another executable, as that of the Python package is.
pub struct HostedProgram {
    /// The executable, such as an interpreter.
    pub host: PathBuf,
    /// The arguments with which the host runs the program. The program's own follow.
    pub arguments: Vec<OsString>,
    /// The file that holds the program's code.
    pub library: PathBuf,
}

/// Says that this process is such a program. Call this before
/// [`work_if_asked`](crate::work_if_asked).
pub fn set_hosted_program(program: HostedProgram) {
    HOSTED_PROGRAM.get_or_init(|| program);
}

/// The executable that starts a copy of this program, and the arguments before the copy's own.
pub(crate) fn launcher() -> io::Result<(PathBuf, &'static [OsString])> {
    match HOSTED_PROGRAM.get() {
        Some(program) => Ok((program.host.clone(), &program.arguments)),
        None => Ok((executable()?, &[])),
    }
}

/// The first argument of this process, if its [`launcher`] has started it.
pub(crate) fn first_argument() -> Option<OsString> {
    let skipped = HOSTED_PROGRAM
        .get()
        .map_or(0, |program| program.arguments.len());
    std::env::args_os().nth(1 + skipped)
}

/// The path of this program's code, which for an executable is valid even if the file has since
/// been removed or replaced.
pub(crate) fn executable() -> io::Result<PathBuf> {
    if let Some(program) = HOSTED_PROGRAM.get() {
        return Ok(program.library.clone());
    }
    let path = std::env::current_exe()?;
    if path.exists() {
        Ok(path)
    } else {
        Ok("/proc/self/exe".into())
    }
}

/// Locks a mutex even if it is poisoned, so that one panic does not take a node down.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn new_runtime(thread_name: &str, threads: usize) -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name(thread_name)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()
}

//! Running the engine while Python stays responsive.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use flumen::{Error, Interrupt, Progress, Result};
use pyo3::prelude::*;

use crate::error::IntoPyResult;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long interrupted work gets to clean up before Python goes on. Only jobs and waits check for
/// an interrupt, so work that is listing a slow store ends later, on its own thread.
const GRACE_PERIOD: Duration = Duration::from_millis(700);
/// Parsing and comparing steps recurse. Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;

/// What a progress bar shows.
#[derive(Clone, Default)]
pub(crate) struct RunActivity {
    /// Whether another run holds the lock on the state.
    pub(crate) is_waiting: bool,
    /// Each flow that is running, by its name.
    pub(crate) flows: Vec<(String, Progress)>,
}

/// Runs `work` on a thread of its own, without the interpreter's lock.
///
/// Meanwhile this thread lets Python handle signals, and calls `show` with the `activity`. If
/// either raises an exception, as Ctrl-C does, the work is interrupted.
pub(crate) fn wait_for<T: Send + 'static>(
    show: &Bound<'_, PyAny>,
    interrupt: &Interrupt,
    activity: impl Fn() -> RunActivity,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let py = show.py();
    let (sender, mut receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().name("flumen-run".into());
    thread
        .stack_size(STACK_BYTES)
        .spawn(move || sender.send(work()).is_ok())?;
    let started = Instant::now();
    loop {
        match receive(py, &mut receiver, POLL_INTERVAL) {
            Ok(result) => return result.or_raise(py),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::internal("the run's thread died")).or_raise(py);
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        let shown = py.check_signals().and_then(|()| {
            let RunActivity { is_waiting, flows } = activity();
            let figures = |(name, progress): (String, Progress)| {
                (
                    name,
                    progress.bytes_read,
                    progress.bytes_to_read,
                    progress.rows,
                )
            };
            let flows: Vec<_> = flows.into_iter().map(figures).collect();
            show.call1((started.elapsed().as_secs_f64(), is_waiting, flows))
        });
        if let Err(exception) = shown {
            interrupt.raise();
            let _ = receive(py, &mut receiver, GRACE_PERIOD);
            return Err(exception);
        }
    }
}

fn receive<T: Send>(
    py: Python<'_>,
    receiver: &mut Receiver<T>,
    timeout: Duration,
) -> Result<T, RecvTimeoutError> {
    py.detach(move || receiver.recv_timeout(timeout))
}

//! Timeouts and the retry policy of all remote taps.
//!
//! Each protocol marks a failure as transient by the [`ErrorKind`] that it gives it. Any kind that
//! [`Backoff`] does not list is permanent.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::time::Duration;

use flumen_base::Error;

use crate::secrets::io_error_code;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may be silent. This includes the time to send one part of an upload.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// The longest pause that a server may ask for.
const MAX_REQUESTED_PAUSE: Duration = Duration::from_secs(300);

/// A reply that says how long to wait before the next attempt.
#[derive(Debug)]
struct RequestedPause {
    reply: String,
    pause: Duration,
}

impl Display for RequestedPause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, and asked for a pause of {} s",
            self.reply,
            self.pause.as_secs()
        )
    }
}

impl std::error::Error for RequestedPause {}

/// The error for a reply that asks for a pause. It is transient unless the pause is too long.
pub(crate) fn pause_error(reply: String, pause: Duration) -> io::Error {
    let requested = RequestedPause { reply, pause };
    if pause > MAX_REQUESTED_PAUSE {
        return Error::io(requested).with_hint("run again later").into();
    }
    io::Error::new(ErrorKind::ResourceBusy, requested)
}

/// The transient error for a reply that asks the client to try again later.
pub(crate) fn busy_error(reply: impl Display) -> io::Error {
    io::Error::new(ErrorKind::ResourceBusy, reply.to_string())
}

/// The transient error for a connection that could not be made.
pub(crate) fn connect_error(host: &str, cause: &(dyn std::error::Error + 'static)) -> io::Error {
    let mut error = Error::io(format!("cannot connect to `{host}`: {cause}"));
    if let Some(code) = io_error_code(cause) {
        error = error.with_cause(code);
    }
    io::Error::new(ErrorKind::NotConnected, error)
}

/// The transient error for a server that has been silent for too long.
pub(crate) fn timeout_error() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the server stopped answering")
}

/// Counts the failures of one request, and doubles the pause after each.
#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Returns how long to pause before the next attempt, or the error if there should be none.
    pub fn next_pause(&mut self, error: io::Error) -> io::Result<Duration> {
        let max_attempts = match error.kind() {
            // Each of these failures takes long, and a dead host should be reported promptly.
            ErrorKind::NotConnected | ErrorKind::TimedOut => 3,
            ErrorKind::ResourceBusy
            | ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof => 9,
            _ => return Err(error),
        };
        self.failures += 1;
        if self.failures >= max_attempts {
            // The result has the kind `Other`, so that no outer loop retries it.
            let message = format!("{error} (tried {} times)", self.failures);
            return Err(Error::io(message).with_cause(error).into());
        }
        // Jitter keeps tasks that failed together from coming back together.
        let jitter = rand::random_range(0.5..1.0);
        let pause = FIRST_PAUSE * (1 << (self.failures - 1));
        let requested = error
            .get_ref()
            .and_then(|cause| cause.downcast_ref::<RequestedPause>());
        Ok(pause.mul_f64(jitter) + requested.map_or(Duration::ZERO, |requested| requested.pause))
    }
}

/// Repeats `attempt` until it succeeds, fails permanently, or has been tried too often.
pub(crate) async fn retry<T, F: Future<Output = io::Result<T>>>(
    mut attempt: impl FnMut() -> F,
) -> io::Result<T> {
    let mut backoff = Backoff::default();
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        tokio::time::sleep(backoff.next_pause(error)?).await;
    }
}

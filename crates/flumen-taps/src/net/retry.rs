//! One policy for passing faults, which each protocol tells from lasting ones by an error's kind.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// A reply that asks us to come back later.
pub(crate) fn busy(reply: impl Display) -> io::Error {
    io::Error::new(ErrorKind::ResourceBusy, reply.to_string())
}

pub(crate) fn unreachable(host: &str, cause: impl Display) -> io::Error {
    io::Error::new(
        ErrorKind::NotConnected,
        format!("cannot connect to `{host}`: {cause}"),
    )
}

pub(crate) fn silent() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the server stopped answering")
}

#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// How long to pause before the next attempt, or the error if there is to be none.
    pub fn after(&mut self, error: io::Error) -> io::Result<Duration> {
        let attempts = match error.kind() {
            // These take long to find, and a dead host should be reported promptly.
            ErrorKind::NotConnected | ErrorKind::TimedOut => 3,
            ErrorKind::ResourceBusy
            | ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof => 9,
            _ => return Err(error),
        };
        self.failures += 1;
        if self.failures >= attempts {
            return Err(io::Error::other(format!(
                "{error} (tried {} times)",
                self.failures
            )));
        }
        // Jitter keeps tasks that failed together from coming back together.
        Ok((FIRST_PAUSE * (1 << (self.failures - 1))).mul_f64(rand::random_range(0.5..1.0)))
    }
}

pub(crate) async fn retry<T, F: Future<Output = io::Result<T>>>(
    mut attempt: impl FnMut() -> F,
) -> io::Result<T> {
    let mut backoff = Backoff::default();
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        tokio::time::sleep(backoff.after(error)?).await;
    }
}

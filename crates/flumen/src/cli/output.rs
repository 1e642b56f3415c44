//! Writes data to standard output.
//!
//! A reader that closes the pipe early, as `head` does, has all that it wants. Writing then stops,
//! and the command still succeeds.

use std::io::{self, Write};

use flumen_graph::{Error, ErrorKind, Result};

/// Standard output, on which a broken pipe is an error of the kind [`ErrorKind::Cancelled`]. That
/// kind survives the trip through a scheme's writer, and so reaches [`write_stdout`].
#[derive(Clone)]
pub(super) struct PipeAwareStdout;

impl Write for PipeAwareStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(cancel_on_broken_pipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(cancel_on_broken_pipe)
    }
}

fn cancel_on_broken_pipe(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        Error::new(ErrorKind::Cancelled, error).into()
    } else {
        error
    }
}

/// Calls `write` with standard output, and then flushes. A closed pipe is not an error.
pub(super) fn write_stdout(write: impl FnOnce(&mut PipeAwareStdout) -> Result<()>) -> Result<()> {
    let mut stdout = PipeAwareStdout;
    let written = write(&mut stdout).and_then(|()| Ok(stdout.flush()?));
    match written {
        Err(error) if error.kind() == ErrorKind::Cancelled => Ok(()),
        written => written,
    }
}

pub(super) fn print_bytes(bytes: &[u8]) -> Result<()> {
    write_stdout(|stdout| Ok(stdout.write_all(bytes)?))
}

/// Prints `text` and a newline.
pub(super) fn print_line(text: &str) -> Result<()> {
    write_stdout(|stdout| Ok(writeln!(stdout, "{text}")?))
}

pub(super) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print_line(&serde_json::to_string_pretty(value).map_err(Error::internal)?)
}

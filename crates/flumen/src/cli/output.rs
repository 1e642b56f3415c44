//! What a program reads: the data on standard output.

use std::io::{self, Write};

use flumen_graph::{Error, ErrorKind, Result};

/// Standard output. A reader that has closed the pipe has all that it wants, which is no error.
#[derive(Clone, Default)]
pub(super) struct Output;

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(quietly)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(quietly)
    }
}

fn quietly(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        Error::new(ErrorKind::Cancelled, error).into()
    } else {
        error
    }
}

/// Runs `print`, which writes to [`Output`].
pub(super) fn print(print: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
    match print(&mut Output).and_then(|()| Ok(Output.flush()?)) {
        Err(error) if error.kind() == ErrorKind::Cancelled => Ok(()),
        printed => printed,
    }
}

pub(super) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(|output| {
        Ok(writeln!(
            output,
            "{}",
            serde_json::to_string_pretty(value).map_err(Error::internal)?
        )?)
    })
}

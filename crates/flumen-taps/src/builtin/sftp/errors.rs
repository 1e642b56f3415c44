//! Giving the errors of SSH and SFTP the kinds by which the retry policy classifies them.

use std::io::{self, ErrorKind};

use crate::net::retry::timeout_error;

pub(super) const STATUS_OK: u32 = 0;
pub(super) const STATUS_END_OF_FILE: u32 = 1;

/// The error for a request that the server has refused.
pub(super) fn status_error(code: u32, message: &str) -> io::Error {
    let (kind, meaning) = match code {
        // 10 is "no such path" in later versions, which some servers send to any client.
        2 | 10 => (ErrorKind::NotFound, "No such file"),
        3 => (ErrorKind::PermissionDenied, "Permission denied"),
        6 | 7 => (ErrorKind::ConnectionAborted, "Connection lost"),
        8 => (ErrorKind::Other, "Operation unsupported"),
        _ => (ErrorKind::Other, "Failure"),
    };
    let text = message.lines().next().unwrap_or(meaning);
    io::Error::new(kind, format!("the server replied: {text}"))
}

/// Whether an error is an answer of the server's, and not a failure of the connection.
pub(super) fn is_refusal(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::Other
    )
}

pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn closed_error() -> io::Error {
    io::Error::new(
        ErrorKind::ConnectionAborted,
        "the server closed the connection",
    )
}

pub(super) fn ssh_error(error: russh::Error) -> io::Error {
    use russh::Error::{
        ConnectionTimeout, Disconnect, Elapsed, HUP, IO, InactivityTimeout, RecvError, SendError,
    };
    match error {
        IO(error) => error,
        Disconnect | HUP | SendError | RecvError => closed_error(),
        ConnectionTimeout | InactivityTimeout | Elapsed(_) => timeout_error(),
        error => io::Error::other(format!("SSH failed: {error}")),
    }
}

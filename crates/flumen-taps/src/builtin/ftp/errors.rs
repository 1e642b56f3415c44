//! Classifying FTP's errors as transient or permanent, and rejecting text that FTP cannot send.

use std::io::{self, ErrorKind};

use flumen_base::Error;
use suppaftp::{FtpError, FtpResult, Status};

use crate::net::retry::{busy_error, timeout_error};
use crate::net::tls;

/// Rejects an argument with a line break, since the server would take the rest for a command.
pub(super) fn check_argument(text: &str) -> io::Result<()> {
    if text.contains(['\r', '\n', '\0']) {
        let message = "FTP cannot send a name or password that holds a line break";
        return Err(Error::mistake(message).into());
    }
    Ok(())
}

pub(super) fn truncated_error() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the transfer was cut short")
}

/// Whether the server refused for good. By RFC 959, a reply that starts with 5 is permanent, and
/// one that starts with 4 is transient. "Not logged in" says nothing about the command.
pub(super) fn is_refusal(error: &FtpError) -> bool {
    matches!(error, FtpError::UnexpectedResponse(reply) if reply.body.starts_with(b"5") && reply.status != Status::NotLoggedIn)
}

/// Whether a reply has any of these lower-case phrases. Some cases share a code, and differ only in
/// their text.
pub(super) fn says_any(error: &FtpError, phrases: &[&str]) -> bool {
    let FtpError::UnexpectedResponse(reply) = error else {
        return false;
    };
    let text = String::from_utf8_lossy(&reply.body).to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Turns a permanent refusal into `None`.
pub(super) fn if_accepted<T>(result: FtpResult<T>) -> FtpResult<Option<T>> {
    match result {
        Err(error) if is_refusal(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// Converts an error, and gives it the kind by which the retry policy classifies it.
pub(super) fn to_io_error(error: FtpError) -> io::Error {
    match error {
        FtpError::ConnectionError(error) => socket_error(error),
        FtpError::UnexpectedResponse(reply) => {
            let text = format!(
                "the server replied {}",
                String::from_utf8_lossy(&reply.body).trim_end()
            );
            if reply.body.starts_with(b"4") {
                busy_error(text)
            } else {
                io::Error::other(text)
            }
        }
        // A reply that was cut off is malformed too, so this is retried.
        FtpError::BadResponse => {
            io::Error::new(ErrorKind::UnexpectedEof, "the server's reply is not FTP")
        }
        error => io::Error::other(error.to_string()),
    }
}

pub(super) fn socket_error(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => timeout_error(),
        ErrorKind::ConnectionRefused => busy_error("the server refused a data connection"),
        _ => tls::handshake_error(&error).unwrap_or(error),
    }
}

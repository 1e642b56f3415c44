//! Opening and closing data connections.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustls::{ClientConnection, StreamOwned};
use suppaftp::{
    DataStream, FtpError, FtpResult, Mode, RustlsFtpStream, Status, TlsStream, TransferStream,
};

use super::errors::{is_refusal, truncated_error};
use super::names;
use crate::net::retry::READ_TIMEOUT;

const TRANSFER_STARTING: &[Status] = &[Status::AboutToSend, Status::AlreadyOpen];
const TRANSFER_COMPLETE: &[Status] =
    &[Status::ClosingDataConnection, Status::RequestedFileActionOk];

/// The TLS stream of a data connection, whose type `suppaftp` does not export.
pub(super) trait DataTls:
    TlsStream<InnerStream = StreamOwned<ClientConnection, TcpStream>>
{
}

impl<T: TlsStream<InnerStream = StreamOwned<ClientConnection, TcpStream>>> DataTls for T {}

/// Set once a session has made a data connection, which shows that its passive mode works.
pub(super) type HasConnected = Arc<AtomicBool>;

/// Sends a command that transfers data, from `offset` on. If the server refuses PASV, the session
/// changes to EPSV.
pub(super) fn start(
    stream: &mut RustlsFtpStream,
    has_connected: &HasConnected,
    command: &str,
    offset: u64,
) -> FtpResult<TransferStream<impl DataTls + use<>>> {
    let send = |stream: &mut RustlsFtpStream| {
        stream.resume_transfer(offset as usize)?;
        Ok(stream.custom_data_command(command, TRANSFER_STARTING)?.1)
    };
    match send(stream) {
        Err(error) if is_refusal(&error) && !has_connected.load(Ordering::Relaxed) => {
            stream.set_mode(Mode::ExtendedPassive);
            send(stream)
        }
        started => started,
    }
}

/// Tells the server that this side has no more to send.
pub(super) fn close_sending(transfer: &mut TransferStream<impl DataTls>) {
    // A failure shows in the server's reply to the transfer.
    let _ = match transfer.get_mut() {
        DataStream::Tcp(socket) => socket.shutdown(Shutdown::Write),
        DataStream::Ssl(tls) => {
            // The next data connection must resume this TLS session. The ticket for that arrives
            // only if something is read from this connection.
            let tls = tls.mut_ref();
            tls.conn.send_close_notify();
            tls.flush()
                .and_then(|()| tls.sock.shutdown(Shutdown::Write))
                .and_then(|()| tls.read(&mut [0]).map(drop))
        }
    };
}

/// Reads a listing to its end, and fails unless the server says that it is whole.
pub(super) fn read_listing(
    stream: &mut RustlsFtpStream,
    mut transfer: TransferStream<impl DataTls>,
) -> FtpResult<String> {
    let mut bytes = Vec::new();
    ignore_missing_tls_close(transfer.read_to_end(&mut bytes))
        .map_err(FtpError::ConnectionError)?;
    let reply = finish_with_reply(stream, transfer)?;
    // Pure-FTPd and vsftpd report these failures under a code of success. Quoted text is a name.
    let unquoted: String = reply.to_lowercase().split('"').step_by(2).collect();
    let failures = ["truncated", "but failed", "unable to read"];
    if failures.iter().any(|words| unquoted.contains(words)) {
        let last_line = reply.lines().next_back().unwrap_or_default();
        let error = flumen_base::Error::io(format!("the listing is not whole: the server replied {last_line}"))
            .with_hint("check the folder's permissions and the server's limit on listings, or use smaller folders");
        return Err(FtpError::ConnectionError(error.into()));
    }
    // The server reports success once it has sent everything, even if the connection was cut before
    // all of it arrived.
    if bytes.last().is_some_and(|&last| last != b'\n') {
        return Err(FtpError::ConnectionError(truncated_error()));
    }
    Ok(names::decode(&bytes))
}

/// Finishes a transfer, and returns the text of the server's reply to it.
///
/// `suppaftp` discards that text, and reads no other reply without sending a command. So a NOOP is
/// sent to read the transfer's reply, and `finish` reads the NOOP's.
fn finish_with_reply(
    stream: &mut RustlsFtpStream,
    mut transfer: TransferStream<impl DataTls>,
) -> FtpResult<String> {
    close_sending(&mut transfer);
    let deadline = Instant::now() + READ_TIMEOUT;
    let reply = loop {
        match stream.custom_command("NOOP", TRANSFER_COMPLETE) {
            // Some servers answer the NOOP first.
            Err(error) if answers_noop(&error) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(1));
            }
            reply => break reply,
        }
    };
    match transfer.finish() {
        Err(error) if !answers_noop(&error) => reply.and(Err(error)),
        _ => reply,
    }
    .map(|reply| String::from_utf8_lossy(&reply.body).into_owned())
}

fn answers_noop(error: &FtpError) -> bool {
    matches!(error, FtpError::UnexpectedResponse(reply)
        if matches!(reply.status.code(), 200 | 500 | 502))
}

/// Many servers close a data connection without closing its TLS session. That is no error, as their
/// reply says whether the transfer was complete.
pub(super) fn ignore_missing_tls_close<T>(result: io::Result<T>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
        _ => Ok(()),
    }
}

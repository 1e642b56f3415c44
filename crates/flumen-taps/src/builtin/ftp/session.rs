//! The commands on one FTP connection. Paths are relative to the folder that the user logs in to.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::net::Shutdown;

use suppaftp::{DataStream, FtpError, FtpResult, RustlsFtpStream, Status, TlsStream};

use super::errors::{if_accepted, is_refusal, socket_error, to_io_error, truncated_error};
use super::listing::{self, FtpEntry, FtpEntryKind};
use crate::paths::temporary_name;
use crate::{Entry, Node, Version};

const TRANSFER_STARTING: &[Status] = &[Status::AboutToSend, Status::AlreadyOpen];

pub(super) struct FtpSession {
    stream: RustlsFtpStream,
    /// The folder that the user logs in to, without a trailing `/`.
    home: String,
    /// True until the server has refused MLSD.
    has_mlsd: bool,
    progressed: bool,
}

impl FtpSession {
    pub fn new(mut stream: RustlsFtpStream) -> io::Result<Self> {
        let home = stream
            .pwd()
            .map_err(to_io_error)?
            .trim_end_matches('/')
            .to_owned();
        Ok(Self {
            stream,
            home,
            has_mlsd: true,
            progressed: false,
        })
    }

    fn absolute(&self, path: &str) -> String {
        format!("{}/{}", self.home, path.trim_start_matches('/'))
    }

    /// Whether the server still answers on this connection.
    pub fn is_usable(&mut self) -> bool {
        self.stream.noop().is_ok()
    }

    /// Whether a resumed download has advanced since the last call.
    pub fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.progressed)
    }

    /// Changes the working directory to `path`, and returns whether that is a folder that may be
    /// entered.
    pub fn enter(&mut self, path: &str) -> io::Result<bool> {
        Ok(if_accepted(self.stream.cwd(self.absolute(path)))
            .map_err(to_io_error)?
            .is_some())
    }

    pub fn stat_file(&mut self, path: &str) -> io::Result<Option<Node>> {
        let size = match self.stream.size(self.absolute(path)) {
            Err(FtpError::UnexpectedResponse(reply)) if reply.status == Status::FileUnavailable => {
                return Ok(None);
            }
            size => size.map_err(to_io_error)? as u64,
        };
        Ok(Some(Node::File {
            size,
            version: self.version(path)?,
        }))
    }

    fn version(&mut self, path: &str) -> io::Result<Version> {
        let reply = self
            .stream
            .custom_command(format!("MDTM {}", self.absolute(path)), &[Status::File]);
        let reply = if_accepted(reply).map_err(to_io_error)?;
        let modified = reply
            .and_then(|reply| listing::parse_time(String::from_utf8_lossy(&reply.body).get(4..)?));
        Ok(Version::remote(None, modified))
    }

    pub fn list(&mut self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for FtpEntry { name, kind } in self.entries(folder)? {
            if wanted(&name) {
                let path = format!("{}/{name}", folder.trim_end_matches('/'));
                let node = self.resolve(&path, kind)?;
                entries.push(Entry { name, node });
            }
        }
        Ok(entries)
    }

    /// Completes an entry of a listing, by asking the server for whatever the listing left out.
    fn resolve(&mut self, path: &str, kind: FtpEntryKind) -> io::Result<Node> {
        Ok(match kind {
            FtpEntryKind::Folder => Node::Folder,
            FtpEntryKind::Other => Node::Other("a special file"),
            FtpEntryKind::File { size, modified } => {
                let version = match modified {
                    Some(_) => Version::remote(None, modified),
                    None => self.version(path)?,
                };
                Node::File { size, version }
            }
            FtpEntryKind::Unknown if self.enter(path)? => {
                let real = self.stream.pwd().map_err(to_io_error)?;
                let relative = real.strip_prefix(&self.home).unwrap_or(&real);
                Node::Link(format!("/{}", relative.trim_start_matches('/')))
            }
            FtpEntryKind::Unknown => self
                .stat_file(path)?
                .unwrap_or(Node::Other("a broken link")),
        })
    }

    /// Lists a folder. The folder is entered first, because a server may read the argument of LIST
    /// as a glob or as options.
    fn entries(&mut self, folder: &str) -> io::Result<Vec<FtpEntry>> {
        if !self.enter(folder)? {
            self.check_absent(folder)?;
            return Ok(Vec::new());
        }
        if self.has_mlsd {
            match if_accepted(self.read_listing("MLSD")).map_err(to_io_error)? {
                Some(text) => return listing::parse(&text, listing::parse_mlsd_line),
                None => self.has_mlsd = false,
            }
        }
        // Unix servers need `-a` to show hidden names; others look for a file of that name.
        let text = match if_accepted(self.read_listing("LIST -a")).map_err(to_io_error)? {
            Some(text) if !text.is_empty() => text,
            _ => self.read_listing("LIST").map_err(to_io_error)?,
        };
        listing::parse(&text, listing::parse_list_line)
    }

    /// Fails if a folder that could not be entered does exist. The reply is the same for a missing
    /// folder and a forbidden one, so only the parent's listing tells them apart.
    fn check_absent(&mut self, folder: &str) -> io::Result<()> {
        let Some((parent, name)) = folder.trim_end_matches('/').rsplit_once('/') else {
            return Ok(());
        };
        let exists = self
            .entries(parent)?
            .iter()
            .any(|entry| entry.name == name && matches!(entry.kind, FtpEntryKind::Folder));
        // Another connection may have created the folder since the first try.
        if exists && !self.enter(folder)? {
            return Err(io::Error::new(
                ErrorKind::PermissionDenied,
                "the server does not let this user enter it",
            ));
        }
        Ok(())
    }

    fn read_listing(&mut self, command: &str) -> FtpResult<String> {
        let (_, mut transfer) = self
            .stream
            .custom_data_command(command, TRANSFER_STARTING)?;
        let mut bytes = Vec::new();
        ignore_missing_tls_close(transfer.read_to_end(&mut bytes))
            .map_err(FtpError::ConnectionError)?;
        transfer.finish()?;
        // The server reports success once it has sent everything, even if the connection was cut
        // before all of it arrived.
        if bytes.last().is_some_and(|&last| last != b'\n') {
            return Err(FtpError::ConnectionError(truncated_error()));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Downloads the rest of a file of `size` bytes, and appends it to `file`.
    pub fn fetch(&mut self, path: &str, file: &mut File, size: u64) -> io::Result<()> {
        let mut start = file.stream_position()?;
        if start >= size {
            return Ok(());
        }
        if start > 0 {
            // A server that cannot resume must send the file from its start.
            let restart = self
                .stream
                .custom_command("REST 0", &[Status::RequestFilePending]);
            if if_accepted(restart).map_err(to_io_error)?.is_none() {
                start = file.seek(io::SeekFrom::Start(0))?;
            }
        }
        self.stream
            .resume_transfer(start as usize)
            .map_err(to_io_error)?;
        let mut transfer = self
            .stream
            .retr_as_stream(self.absolute(path))
            .map_err(to_io_error)?;
        let mut reader = io::BufReader::with_capacity(1 << 18, &mut transfer);
        let copied = ignore_missing_tls_close(io::copy(&mut reader, file));
        let end = file.stream_position()?;
        self.progressed = start > 0 && end > start;
        copied.map_err(socket_error)?;
        transfer.finish().map_err(to_io_error)?;
        if end < size {
            Err(truncated_error())
        } else {
            Ok(())
        }
    }

    /// Uploads `file`, and checks that all of it arrived.
    pub fn store(&mut self, path: &str, file: &mut File) -> io::Result<()> {
        self.create_folder(parent(path))?;
        file.rewind()?;
        let mut transfer = self
            .stream
            .put_with_stream(self.absolute(path))
            .map_err(to_io_error)?;
        // Flushing makes the TLS handshake, which even an empty file needs.
        let copied = transfer
            .flush()
            .and_then(|()| io::copy(file, &mut transfer));
        if let DataStream::Ssl(tls) = transfer.get_mut() {
            // The next data connection must resume this TLS session. The ticket for that arrives
            // only if something is read from this connection.
            let tls = tls.mut_ref();
            tls.conn.send_close_notify();
            let _ = tls
                .flush()
                .and_then(|()| tls.sock.shutdown(Shutdown::Write))
                .and_then(|()| tls.read(&mut [0]));
        }
        // The server's reply, if it has one, explains a broken connection.
        transfer.finish().map_err(to_io_error)?;
        // To the server, a cut connection looks like the end of the file, so the sizes are
        // compared.
        let size = copied.map_err(socket_error)?;
        if self.stream.size(self.absolute(path)).map_err(to_io_error)? as u64 == size {
            Ok(())
        } else {
            Err(truncated_error())
        }
    }

    fn create_folder(&mut self, path: &str) -> io::Result<()> {
        if path.is_empty() || self.enter(path)? {
            return Ok(());
        }
        self.create_folder(parent(path))?;
        match self.stream.mkdir(self.absolute(path)) {
            // Another connection may have created the folder first. If the refusal has another
            // reason, the command that needs the folder fails next.
            Err(FtpError::UnexpectedResponse(_)) => Ok(()),
            made => made.map_err(to_io_error),
        }
    }

    pub fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        self.create_folder(parent(to))?;
        let source = self.absolute(from);
        let target = self.absolute(to);
        let Err(error) = self.stream.rename(&source, &target) else {
            return Ok(());
        };
        let is_target_in_the_way = is_refusal(&error)
            && self.stat_file(from)?.is_some()
            && !self.enter(to)?
            && self.stat_file(to)?.is_some();
        if !is_target_in_the_way {
            return Err(to_io_error(error));
        }
        // This server will not rename over a file. The old one is deleted only once the new one is
        // in place.
        let old = self.absolute(&format!("{}/{}", parent(to), temporary_name()));
        self.stream.rename(&target, &old).map_err(to_io_error)?;
        if let Err(error) = self.stream.rename(&source, &target) {
            self.stream.rename(&old, &target).map_err(to_io_error)?;
            return Err(to_io_error(error));
        }
        self.stream.rm(&old).map_err(to_io_error)
    }

    pub fn remove(&mut self, path: &str) -> io::Result<()> {
        // Deleting is tried before entering, so that a link is removed and not the folder behind
        // it.
        let refusal = match self.stream.rm(self.absolute(path)) {
            Err(refusal @ FtpError::UnexpectedResponse(_)) => refusal,
            removed => return removed.map_err(to_io_error),
        };
        if !self.enter(path)? {
            return match self.stat_file(path)? {
                Some(_) => Err(to_io_error(refusal)),
                None => Ok(()),
            };
        }
        for entry in self.entries(path)? {
            let child = format!("{path}/{}", entry.name);
            match entry.kind {
                FtpEntryKind::Folder => self.remove(&child)?,
                _ => self.stream.rm(self.absolute(&child)).map_err(to_io_error)?,
            }
        }
        self.enter("/")?;
        self.stream.rmdir(self.absolute(path)).map_err(to_io_error)
    }
}

pub(super) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// Many servers close a data connection without closing its TLS session. That is no error, as their
/// reply says whether the transfer was complete.
fn ignore_missing_tls_close<T>(result: io::Result<T>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
        _ => Ok(()),
    }
}

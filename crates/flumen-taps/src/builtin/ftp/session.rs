//! What can be done on one connection. Paths start at the folder that the user logs in to.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::net::Shutdown;

use suppaftp::{DataStream, FtpError, FtpResult, RustlsFtpStream, Status, TlsStream};

use super::listing::{self, Kind, Line};
use crate::builtin::temporary_name;
use crate::net::retry::{busy, silent};
use crate::net::tls;
use crate::{Entry, Node, Version};

const OPENING: &[Status] = &[Status::AboutToSend, Status::AlreadyOpen];

pub(super) struct Session {
    stream: RustlsFtpStream,
    /// Without a closing `/`.
    home: String,
    has_mlsd: bool,
    progressed: bool,
}

impl Session {
    pub fn new(mut stream: RustlsFtpStream) -> io::Result<Self> {
        let home = stream
            .pwd()
            .map_err(fault)?
            .trim_end_matches('/')
            .to_owned();
        Ok(Self {
            stream,
            home,
            has_mlsd: true,
            progressed: false,
        })
    }

    fn full(&self, path: &str) -> String {
        format!("{}/{}", self.home, path.trim_start_matches('/'))
    }

    pub fn is_usable(&mut self) -> bool {
        self.stream.noop().is_ok()
    }

    /// Whether a download has got further since this was last asked.
    pub fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.progressed)
    }

    /// Changes to `path`, if it is a folder.
    pub fn enter(&mut self, path: &str) -> io::Result<bool> {
        Ok(if_accepted(self.stream.cwd(self.full(path)))
            .map_err(fault)?
            .is_some())
    }

    pub fn file(&mut self, path: &str) -> io::Result<Option<Node>> {
        let size = match self.stream.size(self.full(path)) {
            Err(FtpError::UnexpectedResponse(reply)) if reply.status == Status::FileUnavailable => {
                return Ok(None);
            }
            size => size.map_err(fault)? as u64,
        };
        Ok(Some(Node::File {
            size,
            version: self.version(path)?,
        }))
    }

    fn version(&mut self, path: &str) -> io::Result<Version> {
        let reply = self
            .stream
            .custom_command(format!("MDTM {}", self.full(path)), &[Status::File]);
        let reply = if_accepted(reply).map_err(fault)?;
        let modified =
            reply.and_then(|reply| listing::time(String::from_utf8_lossy(&reply.body).get(4..)?));
        Ok(Version::remote(None, modified))
    }

    pub fn list(&mut self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for Line { name, kind } in self
            .lines(folder)?
            .into_iter()
            .filter(|line| wanted(&line.name))
        {
            let path = format!("{}/{name}", folder.trim_end_matches('/'));
            let node = match kind {
                Kind::Folder => Node::Folder,
                Kind::Other => Node::Other("a special file"),
                Kind::File {
                    size,
                    modified: None,
                } => Node::File {
                    size,
                    version: self.version(&path)?,
                },
                Kind::File { size, modified } => Node::File {
                    size,
                    version: Version::remote(None, modified),
                },
                Kind::Unsure if self.enter(&path)? => {
                    let real = self.stream.pwd().map_err(fault)?;
                    Node::Link(format!(
                        "/{}",
                        real.strip_prefix(&self.home)
                            .unwrap_or(&real)
                            .trim_start_matches('/')
                    ))
                }
                Kind::Unsure => self.file(&path)?.unwrap_or(Node::Other("a broken link")),
            };
            entries.push(Entry { name, node });
        }
        Ok(entries)
    }

    /// It enters the folder first, since a server may take the argument of LIST for a glob or for options.
    fn lines(&mut self, folder: &str) -> io::Result<Vec<Line>> {
        if !self.enter(folder)? {
            // The reply is the same for a folder that is missing and one that is forbidden.
            let Some((parent, name)) = folder.trim_end_matches('/').rsplit_once('/') else {
                return Ok(Vec::new());
            };
            let exists = self
                .lines(parent)?
                .iter()
                .any(|line| line.name == name && matches!(line.kind, Kind::Folder));
            let forbidden = || {
                io::Error::new(
                    io::ErrorKind::PermissionDenied,
                    "the server does not let this user enter it",
                )
            };
            return if exists && !self.enter(folder)? {
                Err(forbidden())
            } else {
                Ok(Vec::new())
            };
        }
        if self.has_mlsd {
            match if_accepted(self.text_of("MLSD")).map_err(fault)? {
                Some(text) => return listing::parse(&text, listing::mlsd_line),
                None => self.has_mlsd = false,
            }
        }
        // Unix servers need `-a` to show hidden names; others look for a file of that name.
        let text = match if_accepted(self.text_of("LIST -a")).map_err(fault)? {
            Some(text) if !text.is_empty() => text,
            _ => self.text_of("LIST").map_err(fault)?,
        };
        listing::parse(&text, listing::list_line)
    }

    fn text_of(&mut self, command: &str) -> FtpResult<String> {
        let (_, mut transfer) = self.stream.custom_data_command(command, OPENING)?;
        let mut bytes = Vec::new();
        to_the_end(transfer.read_to_end(&mut bytes)).map_err(FtpError::ConnectionError)?;
        transfer.finish()?;
        // The server may have sent it all before the connection was cut.
        if bytes.last().is_some_and(|&last| last != b'\n') {
            return Err(FtpError::ConnectionError(cut_short()));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Appends to `file` what it lacks of `size` bytes.
    pub fn fetch(&mut self, path: &str, file: &mut File, size: u64) -> io::Result<()> {
        let mut start = file.stream_position()?;
        if start >= size {
            return Ok(());
        }
        if start > 0 {
            let restart = self
                .stream
                .custom_command("REST 0", &[Status::RequestFilePending]);
            if if_accepted(restart).map_err(fault)?.is_none() {
                start = file.seek(io::SeekFrom::Start(0))?;
            }
        }
        self.stream.resume_transfer(start as usize).map_err(fault)?;
        let mut transfer = self.stream.retr_as_stream(self.full(path)).map_err(fault)?;
        let copied = to_the_end(io::copy(
            &mut io::BufReader::with_capacity(1 << 18, &mut transfer),
            file,
        ));
        let end = file.stream_position()?;
        self.progressed = start > 0 && end > start;
        copied.map_err(socket_fault)?;
        transfer.finish().map_err(fault)?;
        if end < size { Err(cut_short()) } else { Ok(()) }
    }

    pub fn store(&mut self, path: &str, file: &mut File) -> io::Result<()> {
        self.make_folder(parent(path))?;
        file.rewind()?;
        let mut transfer = self
            .stream
            .put_with_stream(self.full(path))
            .map_err(fault)?;
        // Flushing makes the TLS handshake, which even an empty file needs.
        let copied = transfer
            .flush()
            .and_then(|()| io::copy(file, &mut transfer));
        if let DataStream::Ssl(tls) = transfer.get_mut() {
            // The data connection that follows must resume this TLS session, with a ticket that has yet to be read.
            let tls = tls.mut_ref();
            tls.conn.send_close_notify();
            let _ = tls
                .flush()
                .and_then(|()| tls.sock.shutdown(Shutdown::Write))
                .and_then(|()| tls.read(&mut [0]));
        }
        // The server's reply, if it has one, explains a broken connection.
        transfer.finish().map_err(fault)?;
        // To the server, a cut connection looks like the end of the file.
        let size = copied.map_err(socket_fault)?;
        if self.stream.size(self.full(path)).map_err(fault)? as u64 == size {
            Ok(())
        } else {
            Err(cut_short())
        }
    }

    fn make_folder(&mut self, path: &str) -> io::Result<()> {
        if path.is_empty() || self.enter(path)? {
            return Ok(());
        }
        self.make_folder(parent(path))?;
        match self.stream.mkdir(self.full(path)) {
            // Another connection may have been quicker. If not, what needs the folder fails next.
            Err(FtpError::UnexpectedResponse(_)) => Ok(()),
            made => made.map_err(fault),
        }
    }

    pub fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        self.make_folder(parent(to))?;
        let (source, target) = (self.full(from), self.full(to));
        match self.stream.rename(&source, &target) {
            Err(error)
                if is_refusal(&error)
                    && self.file(from)?.is_some()
                    && !self.enter(to)?
                    && self.file(to)?.is_some() => {}
            renamed => return renamed.map_err(fault),
        }
        // This server will not rename over a file. The old one is deleted only once the new one is in place.
        let old = self.full(&format!("{}/{}", parent(to), temporary_name()));
        self.stream.rename(&target, &old).map_err(fault)?;
        match self.stream.rename(&source, &target) {
            Ok(()) => self.stream.rm(&old),
            Err(error) => self.stream.rename(&old, &target).and(Err(error)),
        }
        .map_err(fault)
    }

    pub fn remove(&mut self, path: &str) -> io::Result<()> {
        // Deleting first takes away a link, and not what it points to.
        let refusal = match self.stream.rm(self.full(path)) {
            Err(refusal @ FtpError::UnexpectedResponse(_)) => refusal,
            removed => return removed.map_err(fault),
        };
        if !self.enter(path)? {
            return self.file(path)?.map_or(Ok(()), |_| Err(fault(refusal)));
        }
        for line in self.lines(path)? {
            let child = format!("{path}/{}", line.name);
            match line.kind {
                Kind::Folder => self.remove(&child)?,
                _ => self.stream.rm(self.full(&child)).map_err(fault)?,
            }
        }
        self.enter("/")?;
        self.stream.rmdir(self.full(path)).map_err(fault)
    }
}

pub(super) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the transfer was cut short")
}

/// Many servers end a data connection without ending its TLS. Their reply says whether it was complete.
fn to_the_end<T>(result: io::Result<T>) -> io::Result<()> {
    result.map(drop).or_else(|error| {
        if error.kind() == ErrorKind::UnexpectedEof {
            Ok(())
        } else {
            Err(error)
        }
    })
}

/// By RFC 959, a reply that starts with 5 is a lasting refusal, and one that starts with 4 a passing one.
fn is_refusal(error: &FtpError) -> bool {
    matches!(error, FtpError::UnexpectedResponse(reply) if reply.body.starts_with(b"5"))
}

pub(super) fn if_accepted<T>(result: FtpResult<T>) -> FtpResult<Option<T>> {
    match result {
        Err(error) if is_refusal(&error) => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn fault(error: FtpError) -> io::Error {
    match error {
        FtpError::ConnectionError(error) => socket_fault(error),
        FtpError::UnexpectedResponse(reply) => {
            let text = format!(
                "the server replied {}",
                String::from_utf8_lossy(&reply.body).trim_end()
            );
            if reply.body.starts_with(b"4") {
                busy(text)
            } else {
                io::Error::other(text)
            }
        }
        // A reply that was cut off looks like this.
        FtpError::BadResponse => {
            io::Error::new(ErrorKind::UnexpectedEof, "the server's reply is not FTP")
        }
        error => io::Error::other(error.to_string()),
    }
}

fn socket_fault(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => silent(),
        ErrorKind::ConnectionRefused => busy("the server refused a data connection"),
        _ => tls::refusal(&error).unwrap_or(error),
    }
}

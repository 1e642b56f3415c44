//! Open files and folders. Many reads or writes are under way at once, so that a transfer is not
//! held up by the round trip of each.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OwnedSemaphorePermit;

use super::channel::SftpChannel;
use super::errors::STATUS_END_OF_FILE;
use super::packets::{SftpAttributes, SftpCommand, SftpReply, SftpRequest, malformed_error};
use crate::source::changed_error;

/// The most data that every server must take in one packet.
const CHUNK_SIZE: u64 = 32 << 10;
const CHUNKS_IN_FLIGHT: usize = 64;
const FSYNC: &str = "fsync@openssh.com";

/// A file or folder that is open on the server. Dropping this closes it.
pub(super) struct SftpHandle {
    channel: SftpChannel,
    handle: Bytes,
    is_closed: bool,
    _permit: OwnedSemaphorePermit,
}

impl SftpHandle {
    /// Sends a request that opens something. `permit` is held for as long as that stays open.
    pub async fn open(
        channel: SftpChannel,
        request: SftpRequest,
        permit: OwnedSemaphorePermit,
    ) -> io::Result<Self> {
        // The task outlives a cancelled caller, so that the handle is closed then too.
        let opening = tokio::spawn(async move {
            let SftpReply::Handle(handle) = channel.request(request).await? else {
                return Err(malformed_error());
            };
            Ok(Self {
                channel,
                handle,
                is_closed: false,
                _permit: permit,
            })
        });
        opening.await?
    }

    fn request(&self, command: SftpCommand) -> SftpRequest {
        SftpRequest::new(command).string(&self.handle)
    }

    /// Reads all the names in a folder.
    pub async fn names(self) -> io::Result<Vec<(Bytes, SftpAttributes)>> {
        let mut names = Vec::new();
        loop {
            match self
                .channel
                .request(self.request(SftpCommand::ReadDir))
                .await?
            {
                SftpReply::Names(more) if !more.is_empty() => names.extend(more),
                // As in OpenSSH's client, a reply with no names ends a listing too.
                SftpReply::Names(_)
                | SftpReply::Status {
                    code: STATUS_END_OF_FILE,
                    ..
                } => return Ok(names),
                _ => return Err(malformed_error()),
            }
        }
    }

    pub async fn read(self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        let mut chunks = stream::iter(chunks(range))
            .map(|chunk| self.read_chunk(chunk))
            .buffered(CHUNKS_IN_FLIGHT);
        while let Some(pieces) = chunks.try_next().await? {
            for piece in pieces {
                bytes.extend_from_slice(&piece);
            }
        }
        Ok(bytes.into())
    }

    /// A server may send less than it is asked for, so a chunk may come in several pieces.
    async fn read_chunk(&self, mut rest: Range<u64>) -> io::Result<Vec<Bytes>> {
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let wanted = rest.end - rest.start;
            let request = self
                .request(SftpCommand::Read)
                .u64(rest.start)
                .u32(wanted as u32);
            match self.channel.request(request).await? {
                SftpReply::Data(piece) if (1..=wanted).contains(&(piece.len() as u64)) => {
                    rest.start += piece.len() as u64;
                    pieces.push(piece);
                }
                SftpReply::Status {
                    code: STATUS_END_OF_FILE,
                    ..
                } => return Err(changed_error("shrank").into()),
                _ => return Err(malformed_error()),
            }
        }
        Ok(pieces)
    }

    /// Writes the first `size` bytes of `file`, and closes the handle.
    pub async fn write(mut self, file: &File, size: u64) -> io::Result<()> {
        stream::iter(chunks(0..size))
            .map(|chunk| self.write_chunk(file, chunk))
            .buffered(CHUNKS_IN_FLIGHT)
            .try_collect::<()>()
            .await?;
        if self.channel.has_extension(FSYNC) {
            let sync = SftpRequest::new(SftpCommand::Extended).string(FSYNC.as_bytes());
            self.channel.command(sync.string(&self.handle)).await?;
        }
        // A server may report a full disk or a quota only now.
        self.is_closed = true;
        self.channel.command(self.request(SftpCommand::Close)).await
    }

    async fn write_chunk(&self, file: &File, chunk: Range<u64>) -> io::Result<()> {
        let mut bytes = vec![0; (chunk.end - chunk.start) as usize];
        file.read_exact_at(&mut bytes, chunk.start)?;
        let request = self
            .request(SftpCommand::Write)
            .u64(chunk.start)
            .string(&bytes);
        self.channel.command(request).await
    }
}

impl Drop for SftpHandle {
    fn drop(&mut self) {
        if !self.is_closed {
            drop(self.channel.send(self.request(SftpCommand::Close)));
        }
    }
}

fn chunks(range: Range<u64>) -> Vec<Range<u64>> {
    let end = range.end;
    let starts = range.step_by(CHUNK_SIZE as usize);
    starts
        .map(|start| start..end.min(start + CHUNK_SIZE))
        .collect()
}

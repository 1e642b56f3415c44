//! An SFTP channel, on which any number of requests wait for their replies at once.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::errors::{STATUS_END_OF_FILE, STATUS_OK, closed_error, status_error};
use super::packets::{SftpReply, SftpRequest, malformed_error};
use crate::net::retry::{READ_TIMEOUT, timeout_error};

/// Far more than any reply that Flumen asks for. Text that is taken for a length is larger.
const MAX_PACKET_SIZE: u32 = 16 << 20;

/// The connection closes when the last clone is dropped.
#[derive(Clone)]
pub(super) struct SftpChannel {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    state: Arc<Mutex<SftpChannelState>>,
    extensions: Arc<[Bytes]>,
}

#[derive(Default)]
struct SftpChannelState {
    next_id: u32,
    waiting: HashMap<u32, oneshot::Sender<SftpReply>>,
    /// How many replies have come, which shows whether the server is still working.
    replies: u64,
    is_closed: bool,
}

impl SftpChannelState {
    /// Fails the requests that are waiting, and all later ones.
    fn close(&mut self) {
        self.is_closed = true;
        self.waiting.clear();
    }
}

impl SftpChannel {
    /// Starts a session on `stream`. `connection` is kept for as long as the stream is in use.
    pub async fn start(
        mut stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        connection: impl Send + 'static,
    ) -> io::Result<Self> {
        stream.write_all(&SftpRequest::init()).await?;
        let (_, SftpReply::Version(extensions)) = read_reply(&mut stream).await? else {
            return Err(malformed_error());
        };
        let (outgoing, packets) = mpsc::unbounded_channel();
        let state = Arc::<Mutex<SftpChannelState>>::default();
        let shared = state.clone();
        tokio::spawn(async move {
            let _connection = connection;
            let (reader, writer) = tokio::io::split(stream);
            // Whatever ends either half, the requests that wait are made again on a new connection.
            tokio::select! {
                _ = deliver_replies(reader, &shared) => {}
                _ = write_packets(writer, packets) => {}
            }
            shared.lock().unwrap().close();
        });
        Ok(Self {
            outgoing,
            state,
            extensions: extensions.into(),
        })
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().unwrap().is_closed
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|known| known == name)
    }

    /// Sends a request at once. The caller need not wait for the reply.
    pub fn send(&self, request: SftpRequest) -> oneshot::Receiver<SftpReply> {
        let (sender, reply) = oneshot::channel();
        let mut state = self.state.lock().unwrap();
        let id = state.next_id;
        state.next_id = id.wrapping_add(1);
        if !state.is_closed && self.outgoing.send(request.encode(id)).is_ok() {
            state.waiting.insert(id, sender);
        }
        reply
    }

    /// Sends a request and waits for its reply. A status is an error unless it is "OK" or "end of
    /// file".
    pub async fn request(&self, request: SftpRequest) -> io::Result<SftpReply> {
        let mut reply = self.send(request);
        let replies = || self.state.lock().unwrap().replies;
        // On a slow link a request may wait long behind others, so only silence times it out.
        loop {
            let before = replies();
            return match timeout(READ_TIMEOUT, &mut reply).await {
                Ok(Ok(SftpReply::Status { code, message }))
                    if !matches!(code, STATUS_OK | STATUS_END_OF_FILE) =>
                {
                    Err(status_error(code, &message))
                }
                Ok(reply) => reply.map_err(|_| closed_error()),
                Err(_) if replies() > before => continue,
                Err(_) => {
                    self.state.lock().unwrap().close();
                    Err(timeout_error())
                }
            };
        }
    }

    /// Sends a request whose only answer is a status, and fails unless that is "OK".
    pub async fn command(&self, request: SftpRequest) -> io::Result<()> {
        match self.request(request).await? {
            SftpReply::Status {
                code: STATUS_OK, ..
            } => Ok(()),
            _ => Err(malformed_error()),
        }
    }
}

async fn read_reply(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<(u32, SftpReply)> {
    let length = reader.read_u32().await.map_err(|_| closed_error())?;
    if length > MAX_PACKET_SIZE {
        return Err(malformed_error());
    }
    let mut packet = vec![0; length as usize];
    reader.read_exact(&mut packet).await?;
    SftpReply::decode(packet.into())
}

async fn deliver_replies(
    mut reader: impl AsyncRead + Unpin,
    state: &Mutex<SftpChannelState>,
) -> io::Result<()> {
    loop {
        let (id, reply) = read_reply(&mut reader).await?;
        let mut state = state.lock().unwrap();
        state.replies += 1;
        if let Some(sender) = state.waiting.remove(&id) {
            // A read that was ahead of its reader may have been cancelled.
            let _ = sender.send(reply);
        }
    }
}

async fn write_packets(
    mut writer: impl AsyncWrite + Unpin,
    mut packets: mpsc::UnboundedReceiver<Vec<u8>>,
) -> io::Result<()> {
    while let Some(packet) = packets.recv().await {
        writer.write_all(&packet).await?;
    }
    Ok(())
}

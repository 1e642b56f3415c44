//! Proxies that make a good server look like a flaky or an old one.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::Listener;

pub struct Proxy {
    listener: Listener,
    log: ProxyLog,
}

/// A line for each connection (`connect`) and each FTP command.
type ProxyLog = Arc<Mutex<Vec<String>>>;

/// How an FTP proxy differs from the server behind it.
#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// The commands that are rejected as not implemented.
    pub unknown: &'static [&'static str],
    /// Fixed replies to commands, by their verb.
    pub replies: &'static [(&'static str, &'static str)],
    /// A whole command that is refused the second time it is sent, and only then.
    pub refused_once: Option<&'static str>,
    /// The replies to a fixed listing, in place of the usual 150 and 226.
    pub listing_replies: Option<&'static str>,
    /// How many connections are accepted in all.
    pub max_connections: Option<usize>,
    /// What is sent before the server's greeting.
    pub preamble: &'static str,
    /// The number of bytes after which each download is cut.
    pub cut_after: Option<u64>,
    /// Whether the first listing is cut in the middle of a line.
    pub cuts_a_listing: bool,
    /// A fixed reply to every listing.
    pub listing: Option<&'static str>,
    /// A file that cannot be renamed over until it has itself been renamed away.
    pub guarded: Option<&'static str>,
}

/// What a flaky proxy does with one connection.
#[derive(Clone, Copy)]
enum ConnectionFault {
    /// Replies with status 503.
    Busy,
    /// Cuts the connection after this many bytes to the server, or from it.
    Cut { up: u64, down: u64 },
}

impl Proxy {
    /// A proxy whose connections, in turn, get a 503, are cut early in either direction, or last
    /// for a while.
    pub fn flaky_http(server: SocketAddr) -> Self {
        let cut = |up, down| ConnectionFault::Cut { up, down };
        Self::with_faults(
            server,
            vec![
                ConnectionFault::Busy,
                cut(100, u64::MAX),
                cut(4_000, 4_000),
                cut(u64::MAX, 100),
                cut(1 << 20, 100_000),
                cut(9 << 20, 5 << 20),
            ],
        )
    }

    /// A proxy whose connections, in turn, are cut after so many bytes in either direction.
    pub fn cutting(server: SocketAddr, lengths: &[u64]) -> Self {
        let cuts = lengths.iter().map(|&length| ConnectionFault::Cut {
            up: length,
            down: length,
        });
        Self::with_faults(server, cuts.collect())
    }

    fn with_faults(server: SocketAddr, faults: Vec<ConnectionFault>) -> Self {
        let mut faults = faults.into_iter().cycle();
        let log = ProxyLog::default();
        let shared = log.clone();
        let listener = Listener::start(move |client| {
            let fault = faults.next().unwrap();
            shared.lock().unwrap().push("connect".into());
            async move {
                match fault {
                    ConnectionFault::Busy => reply_busy(client).await,
                    ConnectionFault::Cut { up, down } => relay(client, server, up, down).await,
                }
            }
        });
        Self { listener, log }
    }

    pub fn ftp(server: SocketAddr, quirks: Quirks) -> Self {
        let log = ProxyLog::default();
        let shared = log.clone();
        Self {
            listener: Listener::start(move |client| {
                relay_ftp(client, server, quirks, shared.clone())
            }),
            log,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// How many connections (`connect`) or FTP commands have started with `start`.
    pub fn count(&self, start: &str) -> usize {
        self.log
            .lock()
            .unwrap()
            .iter()
            .filter(|line| line.starts_with(start))
            .count()
    }
}

async fn reply_busy(mut client: TcpStream) -> io::Result<()> {
    client.read_u8().await?;
    let reply = b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
    client.write_all(reply).await?;
    // Closing with unread bytes would reset the connection, and the reply could be lost.
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
    Ok(())
}

/// Relays a connection until `up` bytes have gone to the server, or `down` bytes have come back.
async fn relay(mut client: TcpStream, server: SocketAddr, up: u64, down: u64) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    let (from_client, mut to_client) = client.split();
    let (from_server, mut to_server) = server.split();
    let mut from_client = from_client.take(up);
    let mut from_server = from_server.take(down);
    tokio::select! {
        sent = tokio::io::copy(&mut from_client, &mut to_server) => sent.map(drop),
        received = tokio::io::copy(&mut from_server, &mut to_client) => received.map(drop),
    }
}

/// The state of one control connection through an FTP proxy.
struct FtpRelay {
    server: SocketAddr,
    quirks: Quirks,
    log: ProxyLog,
    /// The client's data connection, and the server's port for it, until a transfer uses them.
    data: Option<(TcpStream, u16)>,
    /// Whether [`Quirks::guarded`] is still in its place.
    is_guarded: bool,
}

impl FtpRelay {
    /// Returns the proxy's own reply to a command, or `None` if the server should get the command.
    async fn intercept(&mut self, command: &str) -> io::Result<Option<&'static str>> {
        self.log.lock().unwrap().push(command.to_owned());
        let (verb, argument) = command.split_once(' ').unwrap_or((command, ""));
        let names_guarded = self.quirks.guarded == Some(argument);
        if verb == "RNFR" && names_guarded {
            self.is_guarded = false;
        }
        let is_repeat = |line: &&String| *line == command;
        if self.quirks.refused_once == Some(command)
            && self.log.lock().unwrap().iter().filter(is_repeat).count() == 2
        {
            return Ok(Some("550 File not found"));
        }
        if self.quirks.unknown.contains(&verb) {
            return Ok(Some("502 Not implemented"));
        }
        if let Some((_, reply)) = self.quirks.replies.iter().find(|(fixed, _)| *fixed == verb) {
            return Ok(Some(reply));
        }
        if verb == "RNTO" && names_guarded && self.is_guarded {
            return Ok(Some("550 File exists"));
        }
        if let ("LIST" | "MLSD", Some(listing)) = (verb, self.quirks.listing) {
            let (mut socket, _) = self.data.take().unwrap();
            socket.write_all(listing.as_bytes()).await?;
            return Ok(self.quirks.listing_replies.or(Some("150 Here\r\n226 Done")));
        }
        if matches!(verb, "LIST" | "MLSD" | "RETR" | "STOR")
            && let Some((socket, port)) = self.data.take()
        {
            let log = self.log.lock().unwrap();
            let is_first = log.iter().filter(|line| *line == command).count() == 1;
            let down = if self.quirks.cuts_a_listing && verb == "MLSD" && is_first {
                20
            } else {
                self.quirks.cut_after.unwrap_or(u64::MAX)
            };
            let server = SocketAddr::new(self.server.ip(), port);
            tokio::spawn(relay(socket, server, u64::MAX, down));
        }
        Ok(None)
    }
}

async fn relay_ftp(
    client: TcpStream,
    server: SocketAddr,
    quirks: Quirks,
    log: ProxyLog,
) -> io::Result<()> {
    let earlier = log
        .lock()
        .unwrap()
        .iter()
        .filter(|line| *line == "connect")
        .count();
    log.lock().unwrap().push("connect".into());
    let (from_client, mut to_client) = client.into_split();
    if quirks.max_connections.is_some_and(|limit| earlier >= limit) {
        return to_client.write_all(b"530 Not now\r\n").await;
    }
    to_client.write_all(quirks.preamble.as_bytes()).await?;
    let (from_server, mut to_server) = TcpStream::connect(server).await?.into_split();
    let mut commands = BufReader::new(from_client).lines();
    let mut replies = BufReader::new(from_server).lines();
    let mut state = FtpRelay {
        server,
        quirks,
        log,
        data: None,
        is_guarded: true,
    };
    loop {
        let reply = tokio::select! {
            Ok(Some(command)) = commands.next_line() => match state.intercept(&command).await? {
                Some(reply) => reply.to_owned(),
                None => {
                    to_server.write_all(format!("{command}\r\n").as_bytes()).await?;
                    continue;
                }
            },
            Ok(Some(reply)) = replies.next_line() => reply,
            else => return Ok(()),
        };
        let Some(server_port) = passive_port(&reply) else {
            to_client
                .write_all(format!("{reply}\r\n").as_bytes())
                .await?;
            continue;
        };
        // The client gets a port of the proxy's, so that its data connection is relayed too.
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let [high, low] = listener.local_addr()?.port().to_be_bytes();
        let reply = format!("227 Passive (127,0,0,1,{high},{low})\r\n");
        to_client.write_all(reply.as_bytes()).await?;
        let (socket, _) = listener.accept().await?;
        state.data = Some((socket, server_port));
    }
}

/// The port in a reply such as `227 Passive (127,0,0,1,195,80)`.
fn passive_port(reply: &str) -> Option<u16> {
    let numbers = reply.strip_prefix("227 ")?.split(['(', ')']).nth(1)?;
    let mut bytes = numbers.split(',').skip(4).map(|byte| byte.parse().unwrap());
    Some(u16::from_be_bytes([bytes.next()?, bytes.next()?]))
}

//! Proxies that make a good server look like a flaky or an old one.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::Listener;

pub struct Proxy {
    listener: Listener,
    log: Log,
}

type Log = Arc<Mutex<Vec<String>>>;

/// How an FTP proxy differs from the server behind it.
#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// The commands that it does not know.
    pub unknown: &'static [&'static str],
    /// It cuts each download after so many bytes.
    pub cut_after: Option<u64>,
    /// It cuts the first listing in the middle of a line.
    pub cuts_a_listing: bool,
    /// It answers every listing with this.
    pub listing: Option<&'static str>,
    /// It will not rename over this file while it exists.
    pub guarded: Option<&'static str>,
}

impl Proxy {
    /// In turn, its connections get a 503, are cut on their way up or down, or last for a while.
    pub fn flaky_http(server: SocketAddr) -> Self {
        let log = Log::default();
        let fates = [
            (0, 0),
            (100, u64::MAX),
            (4_000, 4_000),
            (u64::MAX, 100),
            (1 << 20, 100_000),
            (9 << 20, 5 << 20),
        ];
        let (mut fates, shared) = (fates.into_iter().cycle(), log.clone());
        let listener = Listener::start(move |mut client| {
            let (up, down) = fates.next().unwrap();
            shared.lock().unwrap().push("connect".into());
            async move {
                if up > 0 {
                    return relay(client, server, up, down).await;
                }
                client.read_u8().await?;
                client
                    .write_all(
                        b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\nconnection: close\r\n\r\n",
                    )
                    .await?;
                tokio::io::copy(&mut client, &mut tokio::io::sink())
                    .await
                    .map(drop)
            }
        });
        Self { listener, log }
    }

    pub fn ftp(server: SocketAddr, quirks: Quirks) -> Self {
        let log = Log::default();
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

/// Passes on up to so many bytes each way.
async fn relay(mut client: TcpStream, server: SocketAddr, up: u64, down: u64) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    let ((from_client, mut to_client), (from_server, mut to_server)) =
        (client.split(), server.split());
    let (mut from_client, mut from_server) = (from_client.take(up), from_server.take(down));
    tokio::select! {
        sent = tokio::io::copy(&mut from_client, &mut to_server) => sent.map(drop),
        received = tokio::io::copy(&mut from_server, &mut to_client) => received.map(drop),
    }
}

async fn relay_ftp(
    client: TcpStream,
    address: SocketAddr,
    quirks: Quirks,
    log: Log,
) -> io::Result<()> {
    log.lock().unwrap().push("connect".into());
    let (from_client, mut to_client) = client.into_split();
    let (from_server, mut to_server) = TcpStream::connect(address).await?.into_split();
    let (mut commands, mut replies) = (
        BufReader::new(from_client).lines(),
        BufReader::new(from_server).lines(),
    );
    let (mut data, mut is_guarded) = (None, true);
    loop {
        let reply = tokio::select! {
            Ok(Some(command)) = commands.next_line() => {
                log.lock().unwrap().push(command.clone());
                let (verb, argument) = command.split_once(' ').unwrap_or((&command, ""));
                let names_guarded = quirks.guarded == Some(argument);
                is_guarded &= !(verb == "RNFR" && names_guarded);
                match (verb, quirks.listing) {
                    _ if quirks.unknown.contains(&verb) => "502 Not implemented".into(),
                    ("RNTO", _) if names_guarded && is_guarded => "550 File exists".into(),
                    ("LIST" | "MLSD", Some(listing)) => {
                        let (mut socket, _): (TcpStream, _) = data.take().unwrap();
                        socket.write_all(listing.as_bytes()).await?;
                        "150 Here\r\n226 Done".into()
                    }
                    _ => {
                        if let Some((socket, port)) = data.take_if(|_| matches!(verb, "LIST" | "MLSD" | "RETR" | "STOR")) {
                            let is_first = log.lock().unwrap().iter().filter(|line| **line == command).count() == 1;
                            let cuts = quirks.cuts_a_listing && verb == "MLSD" && is_first;
                            let down = if cuts { 20 } else { quirks.cut_after.unwrap_or(u64::MAX) };
                            tokio::spawn(relay(socket, SocketAddr::new(address.ip(), port), u64::MAX, down));
                        }
                        to_server.write_all(format!("{command}\r\n").as_bytes()).await?;
                        continue;
                    }
                }
            }
            Ok(Some(reply)) = replies.next_line() => reply,
            else => return Ok(()),
        };
        let Some(numbers) = reply
            .strip_prefix("227 ")
            .and_then(|reply| reply.split(['(', ')']).nth(1))
        else {
            to_client
                .write_all(format!("{reply}\r\n").as_bytes())
                .await?;
            continue;
        };
        let port = numbers.split(',').skip(4).fold(0, |port: u16, byte| {
            (port << 8) + byte.parse::<u16>().unwrap()
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let [high, low] = listener.local_addr()?.port().to_be_bytes();
        to_client
            .write_all(format!("227 Passive (127,0,0,1,{high},{low})\r\n").as_bytes())
            .await?;
        data = Some((listener.accept().await?.0, port));
    }
}

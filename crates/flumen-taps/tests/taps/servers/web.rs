//! A web server with one page. The request's path chooses how the page is served.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{Certificate, Listener};

/// Serves its page under four paths:
///
/// - `/ranges`, with an ETag and ranges.
/// - `/whole`, with an ETag but no ranges.
/// - `/dynamic`, with neither an ETag nor a length.
/// - `/private`, like `/whole`, to the user `me` with the password `open`.
pub struct WebServer {
    listener: Listener,
    state: Arc<Mutex<WebServerState>>,
    pub certificate: Certificate,
}

#[derive(Default)]
struct WebServerState {
    page: Arc<Vec<u8>>,
    etag: u32,
    bytes_sent: usize,
}

impl WebServer {
    pub fn start(scheme: &str, page: &[u8]) -> Self {
        let certificate = Certificate::new();
        let chain = vec![CertificateDer::from_pem_file(certificate.file()).unwrap()];
        let key = PrivateKeyDer::from_pem_file(certificate.key()).unwrap();
        #[allow(deprecated, reason = "the build has only one provider")]
        let config = ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        let tls = (scheme == "https").then(|| Arc::new(config));
        let state = Arc::new(Mutex::new(WebServerState {
            page: Arc::new(page.to_vec()),
            ..WebServerState::default()
        }));
        let shared = state.clone();
        let listener = Listener::start(move |socket| {
            let socket = socket.into_std().unwrap();
            let state = shared.clone();
            let tls = tls.clone();
            socket.set_nonblocking(false).unwrap();
            tokio::task::spawn_blocking(move || match tls {
                Some(tls) => serve(
                    StreamOwned::new(ServerConnection::new(tls).unwrap(), socket),
                    &state,
                ),
                None => serve(socket, &state),
            })
        });
        Self {
            listener,
            state,
            certificate,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    pub fn replace(&self, page: &[u8]) {
        let mut state = self.state.lock().unwrap();
        state.page = Arc::new(page.to_vec());
        state.etag += 1;
    }

    pub fn bytes_sent(&self) -> usize {
        self.state.lock().unwrap().bytes_sent
    }
}

fn serve(socket: impl Read + Write, state: &Mutex<WebServerState>) -> io::Result<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let lines = (&mut socket).lines().map_while(Result::ok);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(path) = request
            .first()
            .and_then(|line| line.split([' ', '?']).nth(1))
        else {
            return Ok(());
        };
        let header = |name: &str| request.iter().find_map(|line| line.strip_prefix(name));
        let range = header("range: bytes=").and_then(|range| range.split_once('-'));
        let range = range.map(|(first, last)| {
            (
                first.parse::<usize>().unwrap(),
                last.parse::<usize>().unwrap(),
            )
        });
        let (page, etag) = {
            let state = state.lock().unwrap();
            (state.page.clone(), state.etag)
        };
        let size = page.len();
        let tag = format!("etag: \"{etag}\"\r\n");
        let (head, body) = match (path, range) {
            ("/private", _) if header("authorization: ") != Some("Basic bWU6b3Blbg==") => {
                ("401 No\r\n".into(), &[][..])
            }
            ("/ranges", Some((first, _))) if first >= size => ("416 No\r\n".into(), &[][..]),
            ("/ranges", Some((first, last))) => {
                let last = last.min(size - 1);
                (
                    format!("206 Part\r\n{tag}content-range: bytes {first}-{last}/{size}\r\n"),
                    &page[first..=last],
                )
            }
            ("/ranges" | "/whole" | "/private", _) => (format!("200 OK\r\n{tag}"), &page[..]),
            ("/dynamic", _) => ("200 OK\r\ntransfer-encoding: chunked\r\n".into(), &page[..]),
            _ => ("404 No\r\n".into(), &[][..]),
        };
        state.lock().unwrap().bytes_sent += body.len();
        // The dynamic page is sent as one chunk.
        let (before, after) = match path {
            "/dynamic" if size > 0 => (format!("\r\n{size:x}\r\n"), "\r\n0\r\n\r\n"),
            "/dynamic" => ("\r\n".into(), "0\r\n\r\n"),
            _ => (format!("content-length: {}\r\n\r\n", body.len()), ""),
        };
        socket.get_mut().write_all(
            &[
                b"HTTP/1.1 ",
                head.as_bytes(),
                before.as_bytes(),
                body,
                after.as_bytes(),
            ]
            .concat(),
        )?;
        socket.get_mut().flush()?;
    }
}

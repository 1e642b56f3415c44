//! A web server with one page, which it serves in the manner that the path names.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{Certificate, Listener};

/// Paths: `/ranges`, `/whole` (no ranges), `/dynamic` (no length or ETag either) and `/private` (for `me:open`).
pub struct WebServer {
    listener: Listener,
    site: Arc<Mutex<Site>>,
    pub certificate: Certificate,
}

#[derive(Default)]
struct Site {
    page: Arc<Vec<u8>>,
    edition: u32,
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
        let site = Arc::new(Mutex::new(Site {
            page: Arc::new(page.to_vec()),
            ..Site::default()
        }));
        let shared = site.clone();
        let listener = Listener::start(move |socket| {
            let (socket, site, tls) = (socket.into_std().unwrap(), shared.clone(), tls.clone());
            socket.set_nonblocking(false).unwrap();
            tokio::task::spawn_blocking(move || match tls {
                Some(tls) => serve(
                    StreamOwned::new(ServerConnection::new(tls).unwrap(), socket),
                    &site,
                ),
                None => serve(socket, &site),
            })
        });
        Self {
            listener,
            site,
            certificate,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    pub fn replace(&self, page: &[u8]) {
        let mut site = self.site.lock().unwrap();
        site.page = Arc::new(page.to_vec());
        site.edition += 1;
    }

    pub fn bytes_sent(&self) -> usize {
        self.site.lock().unwrap().bytes_sent
    }
}

fn serve(socket: impl Read + Write, site: &Mutex<Site>) -> io::Result<()> {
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
        let (page, edition) = site
            .lock()
            .map(|site| (site.page.clone(), site.edition))
            .unwrap();
        let (size, tag) = (page.len(), format!("etag: \"{edition}\"\r\n"));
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
        site.lock().unwrap().bytes_sent += body.len();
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

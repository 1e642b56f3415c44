//! Real servers on loopback, inside the test process. Each stops when it is dropped.
//!
//! This module uses nothing else from these tests, so that other crates' tests can include it with
//! `#[path]`.

mod ftp;
mod gcs;
mod proxy;
mod s3;
mod scripted;
mod sftp;
mod web;

use std::net::SocketAddr;
use std::path::PathBuf;

use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

pub use self::ftp::{FtpServer, PASSWORD};
pub use self::gcs::GcsStandIn;
pub use self::proxy::{Proxy, Quirks};
pub use self::s3::{S3Server, SECRET_KEY};
pub use self::scripted::ScriptedServer;
pub use self::sftp::{SftpQuirks, SftpServer, ssh_key};
pub use self::web::WebServer;

/// Listens on a free loopback port, and serves each connection in a task of its own runtime.
struct Listener {
    address: SocketAddr,
    runtime: Option<Runtime>,
}

impl Listener {
    fn start<F: Future<Output: Send> + Send + 'static>(
        mut serve: impl FnMut(TcpStream) -> F + Send + 'static,
    ) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                tokio::spawn(serve(socket));
            }
        });
        Self {
            address,
            runtime: Some(runtime),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

/// A self-signed certificate for `127.0.0.1`, marked as an authority's as OpenSSL does it.
pub struct Certificate(TempDir);

impl Certificate {
    fn new() -> Self {
        let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = Self(TempDir::new().unwrap());
        std::fs::write(certificate.file(), params.self_signed(&key).unwrap().pem()).unwrap();
        std::fs::write(certificate.key(), key.serialize_pem()).unwrap();
        certificate
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("certificate.pem")
    }

    fn key(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }

    /// The environment variable that makes Flumen trust this certificate.
    pub fn trust(&self) -> (&'static str, String) {
        ("FLUMEN_CA_FILE", self.file().display().to_string())
    }
}

//! An FTP server, which also speaks FTPS.

use std::net::SocketAddr;
use std::sync::Arc;

use tempfile::TempDir;
use unftp_core::auth::{AuthenticationError, Authenticator, Credentials, Principal};
use unftp_sbe_fs::Filesystem;

use super::{Certificate, Listener};

/// The only valid password, which is full of characters that mean something in a URL.
pub const PASSWORD: &str = "p@ss/w:rd#%41";

pub struct FtpServer {
    listener: Listener,
    pub root: TempDir,
    pub certificate: Certificate,
}

impl FtpServer {
    pub fn start() -> Self {
        let root = TempDir::new().unwrap();
        let certificate = Certificate::new();
        let folder = root.path().to_owned();
        let file = certificate.file();
        let key = certificate.key();
        let listener = Listener::start(move |socket| {
            let folder = folder.clone();
            let storage = Box::new(move || Filesystem::new(folder.clone()).unwrap());
            let server =
                libunftp::ServerBuilder::with_authenticator(storage, Arc::new(OnePassword));
            server.ftps(&file, &key).build().unwrap().service(socket)
        });
        Self {
            listener,
            root,
            certificate,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// The URL of a server at `address`, for `ftp` or `ftps`.
    pub fn url(scheme: &str, address: SocketAddr) -> String {
        format!("{scheme}://me:${{env:FTP_PASSWORD}}@{address}")
    }

    pub fn environment(&self) -> Vec<(&'static str, String)> {
        vec![("FTP_PASSWORD", PASSWORD.into()), self.certificate.trust()]
    }
}

#[derive(Debug)]
struct OnePassword;

#[async_trait::async_trait]
impl Authenticator for OnePassword {
    async fn authenticate(
        &self,
        user: &str,
        given: &Credentials,
    ) -> Result<Principal, AuthenticationError> {
        if given.password.as_deref() != Some(PASSWORD) {
            return Err(AuthenticationError::BadPassword);
        }
        Ok(Principal {
            username: user.to_owned(),
        })
    }
}

//! Connecting: TCP, the SSH handshake with its check of the host key, the login, and then SFTP.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use flumen_base::Error;
use russh::client::{Config, Handler};
use russh::keys::PublicKeyOrCertificate;
use russh::{ChannelMsg, Preferred, kex};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::channel::SftpChannel;
use super::errors::{closed_error, ssh_error};
use super::known_hosts::{KnownHost, SSH_PORT};
use super::login::SshLogin;
use crate::Server;
use crate::net::retry::{CONNECT_TIMEOUT, READ_TIMEOUT, connect_error, timeout_error};

/// The wait is short, because a peer that does not answer is probably not an SSH server.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// An unused connection is closed after this long. A request times out before that.
const MAX_IDLE_TIME: Duration = READ_TIMEOUT.saturating_add(Duration::from_secs(30));
/// How much the server may send unacknowledged, which bounds the speed on a long link.
const WINDOW_SIZE: u32 = 16 << 20;
/// Key exchanges that OpenSSH takes too, and that are all that some servers have.
const MORE_KEY_EXCHANGES: [kex::Name; 4] = [
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_G16_SHA512,
];

/// Everything that is needed to open a connection.
pub(super) struct SftpConnector {
    host: String,
    port: u16,
    config: Arc<Config>,
    known: Arc<KnownHost>,
    login: SshLogin,
}

impl SftpConnector {
    pub fn new(server: &Server) -> io::Result<Self> {
        let (host, port) = server.host_and_port(SSH_PORT)?;
        let known = KnownHost::read(server, host, port)?;
        let mut config = Config::default();
        config.preferred = algorithms(&known);
        config.window_size = WINDOW_SIZE;
        config.inactivity_timeout = Some(MAX_IDLE_TIME);
        Ok(Self {
            host: host.to_owned(),
            port,
            config: Arc::new(config),
            known: Arc::new(known),
            login: SshLogin::new(server)?,
        })
    }

    pub async fn connect(&self) -> io::Result<SftpChannel> {
        let socket = timeout(
            CONNECT_TIMEOUT,
            TcpStream::connect((&*self.host, self.port)),
        )
        .await
        .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
        .map_err(|error| connect_error(&format!("{}:{}", self.host, self.port), &error))?;
        socket.set_nodelay(true)?;
        let check = HostKeyCheck(self.known.clone());
        let handshake = russh::client::connect_stream(self.config.clone(), socket, check);
        let mut ssh = timeout(HANDSHAKE_TIMEOUT, handshake)
            .await
            .map_err(|_| timeout_error())?
            .map_err(|SshFailure(error)| error)?;
        let start = async move {
            self.login.authenticate(&mut ssh).await?;
            let mut channel = ssh.channel_open_session().await.map_err(ssh_error)?;
            channel
                .request_subsystem(true, "sftp")
                .await
                .map_err(ssh_error)?;
            loop {
                match channel.wait().await.ok_or_else(closed_error)? {
                    ChannelMsg::Success => {
                        return SftpChannel::start(channel.into_stream(), ssh).await;
                    }
                    ChannelMsg::Failure => {
                        return Err(Error::io("the server has no SFTP for this user").into());
                    }
                    _ => {}
                }
            }
        };
        timeout(READ_TIMEOUT, start)
            .await
            .map_err(|_| timeout_error())?
    }
}

fn algorithms(known: &KnownHost) -> Preferred {
    let mut preferred = Preferred::default();
    preferred.kex.to_mut().extend(MORE_KEY_EXCHANGES);
    preferred
        .key
        .to_mut()
        .sort_by_key(|algorithm| !known.has_key_for(algorithm));
    if known.has_authority() {
        preferred.host_key_certificates = preferred.key.clone();
    }
    preferred
}

/// Ends the handshake, before any password or signature is sent, unless the server is known.
struct HostKeyCheck(Arc<KnownHost>);

#[derive(Debug)]
struct SshFailure(io::Error);

impl From<russh::Error> for SshFailure {
    fn from(error: russh::Error) -> Self {
        Self(ssh_error(error))
    }
}

impl Handler for HostKeyCheck {
    type Error = SshFailure;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, SshFailure> {
        self.0.check(key).map_err(SshFailure)?;
        Ok(true)
    }
}

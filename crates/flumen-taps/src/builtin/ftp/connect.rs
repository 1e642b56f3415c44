//! Connecting and logging in.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use flumen_base::Error;
use rustls::ClientConfig;
use rustls::client::Resumption;
use suppaftp::types::FileType;
use suppaftp::{FtpError, FtpResult, Mode, RustlsConnector, RustlsFtpStream, Status};

use super::errors::{check_argument, if_accepted, to_io_error};
use super::session::FtpSession;
use crate::Server;
use crate::net::retry::{CONNECT_TIMEOUT, READ_TIMEOUT, connect_error};
use crate::net::tls;
use crate::url::split_port;

const DEFAULT_PORT: u16 = 21;
/// On this port TLS starts at once. On any other it starts after `AUTH TLS`.
const IMPLICIT_TLS_PORT: u16 = 990;
/// The wait for the greeting is short, because a peer that sends none is probably not an FTP
/// server.
const GREETING_TIMEOUT: Duration = Duration::from_secs(20);

/// Everything that is needed to open a connection.
pub(super) struct FtpLogin {
    host: String,
    port: u16,
    user: String,
    password: String,
    tls: Option<ClientConfig>,
}

impl FtpLogin {
    pub fn new(server: &Server) -> io::Result<Self> {
        let (host, port) = match split_port(&server.host) {
            Some((host, port)) => {
                let port = port
                    .parse()
                    .map_err(|_| Error::mistake("its port is not a number"))?;
                (host, port)
            }
            None => (server.host.as_str(), DEFAULT_PORT),
        };
        let user = server.user.clone().unwrap_or_else(|| "anonymous".into());
        let password = server
            .password
            .clone()
            .unwrap_or_else(|| "anonymous@".into());
        check_argument(&user)?;
        check_argument(&password)?;
        let tls = (server.scheme == "ftps")
            .then(|| tls::config(server))
            .transpose()?;
        Ok(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            user,
            password,
            tls,
        })
    }

    pub fn connect(&self) -> io::Result<FtpSession> {
        let socket = self
            .connect_control_socket()
            .map_err(|error| connect_error(&format!("{}:{}", self.host, self.port), &error))?;
        let is_ipv6 = socket.peer_addr()?.is_ipv6();
        socket.set_read_timeout(Some(GREETING_TIMEOUT))?;
        let mut stream = self.handshake(socket).map_err(to_io_error)?;
        stream.get_ref().set_read_timeout(Some(READ_TIMEOUT))?;
        stream
            .login(&self.user, &self.password)
            .map_err(login_error)?;
        stream.set_mode(if is_ipv6 {
            Mode::ExtendedPassive
        } else {
            Mode::Passive
        });
        // Data connections go to the same host, whatever address the server names.
        stream.set_passive_nat_workaround(true);
        stream
            .transfer_type(FileType::Binary)
            .map_err(to_io_error)?;
        if_accepted(stream.opts("UTF8", Some("ON"))).map_err(to_io_error)?;
        FtpSession::new(stream.passive_stream_builder(|address| {
            connect_socket(&address).map_err(FtpError::ConnectionError)
        }))
    }

    /// Tries each of the host's addresses, and returns the last error if none answers.
    fn connect_control_socket(&self) -> io::Result<TcpStream> {
        let mut socket = Err(io::ErrorKind::NotFound.into());
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            socket = socket.or_else(|_| connect_socket(&address));
        }
        socket
    }

    /// Reads the server's greeting, and starts TLS if the URL asks for it.
    fn handshake(&self, socket: TcpStream) -> FtpResult<RustlsFtpStream> {
        let Some(mut config) = self.tls.clone() else {
            return RustlsFtpStream::connect_with_stream(socket);
        };
        // Servers insist that a data connection resume the TLS session of its own control
        // connection.
        config.resumption = Resumption::default();
        let connector = RustlsConnector::from(Arc::new(config));
        if self.port != IMPLICIT_TLS_PORT {
            return RustlsFtpStream::connect_with_stream(socket)?
                .into_secure(connector, &self.host);
        }
        let mut stream =
            RustlsFtpStream::connect_secure_implicit_with_stream(socket, connector, &self.host)?;
        stream.custom_command("PBSZ 0", &[Status::CommandOk])?;
        stream.custom_command("PROT P", &[Status::CommandOk])?;
        Ok(stream)
    }
}

fn login_error(error: FtpError) -> io::Error {
    match &error {
        FtpError::UnexpectedResponse(reply) if reply.status == Status::NotLoggedIn => {
            Error::io(format!("the login failed: {}", to_io_error(error)))
                .with_hint("check the user and the password")
                .into()
        }
        _ => to_io_error(error),
    }
}

fn connect_socket(address: &SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect_timeout(address, CONNECT_TIMEOUT)?;
    socket.set_read_timeout(Some(READ_TIMEOUT))?;
    socket.set_write_timeout(Some(READ_TIMEOUT))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

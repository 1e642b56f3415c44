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

use super::check;
use super::session::{Session, fault, if_accepted};
use crate::Server;
use crate::net::retry::unreachable;
use crate::net::{CONNECT_TIMEOUT, READ_TIMEOUT, tls};

const PORT: u16 = 21;
/// Here TLS starts at once; on any other port, after `AUTH TLS`.
const IMPLICIT_TLS_PORT: u16 = 990;
/// Something that accepts a connection and says nothing is no FTP server.
const GREETING_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Login {
    host: String,
    port: u16,
    user: String,
    password: String,
    tls: Option<ClientConfig>,
}

impl Login {
    pub fn new(server: &Server) -> io::Result<Self> {
        let (host, port) = match server
            .host
            .rsplit_once(':')
            .filter(|_| !server.host.ends_with(']'))
        {
            Some((host, port)) => (
                host,
                port.parse()
                    .map_err(|_| Error::mistake("its port is not a number"))?,
            ),
            None => (server.host.as_str(), PORT),
        };
        let user = server.user.clone().unwrap_or_else(|| "anonymous".into());
        let password = server
            .password
            .clone()
            .unwrap_or_else(|| "anonymous@".into());
        check(&user).and(check(&password))?;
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

    pub fn connect(&self) -> io::Result<Session> {
        let socket = self
            .dial()
            .map_err(|error| unreachable(&format!("{}:{}", self.host, self.port), error))?;
        let is_ipv6 = socket.peer_addr()?.is_ipv6();
        socket.set_read_timeout(Some(GREETING_TIMEOUT))?;
        let mut stream = self.greet(socket).map_err(fault)?;
        stream.get_ref().set_read_timeout(Some(READ_TIMEOUT))?;
        stream
            .login(&self.user, &self.password)
            .map_err(|error| match error {
                FtpError::UnexpectedResponse(reply) if reply.status == Status::NotLoggedIn => {
                    let refusal = Error::io(format!(
                        "the login failed: {}",
                        fault(FtpError::UnexpectedResponse(reply))
                    ));
                    refusal.with_hint("check the user and the password").into()
                }
                error => fault(error),
            })?;
        stream.set_mode(if is_ipv6 {
            Mode::ExtendedPassive
        } else {
            Mode::Passive
        });
        // Data connections go to the same host, whatever address the server names.
        stream.set_passive_nat_workaround(true);
        stream.transfer_type(FileType::Binary).map_err(fault)?;
        if_accepted(stream.opts("UTF8", Some("ON"))).map_err(fault)?;
        Session::new(
            stream.passive_stream_builder(|address| {
                open(&address).map_err(FtpError::ConnectionError)
            }),
        )
    }

    fn dial(&self) -> io::Result<TcpStream> {
        let mut socket = Err(io::ErrorKind::NotFound.into());
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            socket = socket.or_else(|_| open(&address));
        }
        socket
    }

    fn greet(&self, socket: TcpStream) -> FtpResult<RustlsFtpStream> {
        let Some(mut config) = self.tls.clone() else {
            return RustlsFtpStream::connect_with_stream(socket);
        };
        // Servers insist that a data connection resume the TLS session of its own control connection.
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

fn open(address: &SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect_timeout(address, CONNECT_TIMEOUT)?;
    socket.set_read_timeout(Some(READ_TIMEOUT))?;
    socket.set_write_timeout(Some(READ_TIMEOUT))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

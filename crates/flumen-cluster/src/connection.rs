//! Connections between nodes: mutual TLS, pings that detect a dead peer, and a check that both ends
//! run the same build.

use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use flumen_base::{Error, Result};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use prost::Message;
use tonic::codegen::http::uri::{Authority, PathAndQuery};
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::credentials::Credentials;
use crate::errors::{rejection, root_cause, stream_error};
use crate::process::executable;

/// The scheduler's gRPC method for drivers.
pub(crate) const RUN_METHOD: &str = "/flumen.Scheduler/Run";
/// The scheduler's gRPC method for workers.
pub(crate) const WORK_METHOD: &str = "/flumen.Scheduler/Work";
/// The scheduler's gRPC method that describes the cluster.
pub(crate) const STATUS_METHOD: &str = "/flumen.Scheduler/Status";

const BUILD_HEADER: &str = "flumen-build";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(8);

/// HTTP/2's flow-control window for a connection, at its maximum. A merge reads many streams in
/// turn over one connection, and would deadlock if the streams that wait could use up the window.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
/// The flow-control window for one stream, which bounds how much of it is buffered.
const STREAM_WINDOW: u32 = 512 << 10;

/// A node's stream to the scheduler. Dropping the sender closes it.
pub(crate) struct SchedulerStream<Out, In> {
    pub(crate) sender: UnboundedSender<Out>,
    pub(crate) incoming: Streaming<In>,
    /// The stream's connection. Calls that share it cannot be lost unless the stream is too.
    pub(crate) channel: Channel,
}

/// What a node shows to other nodes: the cluster's certificates, and the build that it runs.
#[derive(Clone)]
pub(crate) struct NodeIdentity {
    credentials: Credentials,
    build: AsciiMetadataValue,
}

impl NodeIdentity {
    /// A node of a standing cluster. Its build is the version and a hash of the executable.
    pub(crate) fn standing(credentials: Credentials) -> Result<Self> {
        let build = format!(
            "{} ({:.16})",
            env!("CARGO_PKG_VERSION"),
            executable_hash()?.to_hex()
        );
        Ok(Self {
            credentials,
            build: build.parse().map_err(Error::internal)?,
        })
    }

    /// A node of a local cluster. The driver starts such nodes from its own executable, so the time
    /// that hashing it takes can be saved.
    pub(crate) fn local(credentials: Credentials) -> Self {
        Self {
            credentials,
            build: AsciiMetadataValue::from_static("local"),
        }
    }

    /// Binds a socket, and configures a server that admits only nodes with the same certificates.
    pub(crate) fn listen(&self, address: SocketAddr) -> Result<(Server, TcpIncoming)> {
        let socket = TcpIncoming::bind(address)
            .map_err(|why| Error::io(format!("cannot listen on {address}: {why}")))?;
        let server = Server::builder()
            .tls_config(self.credentials.server_config().timeout(HANDSHAKE_TIMEOUT))
            .map_err(Error::internal)?
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT));
        Ok((server, socket.with_nodelay(Some(true))))
    }

    /// The settings with which to connect to the node at `HOST:PORT`.
    pub(crate) fn endpoint(&self, address: &str) -> Result<Endpoint, tonic::transport::Error> {
        Ok(Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(self.credentials.client_config().timeout(HANDSHAKE_TIMEOUT))?
            .connect_timeout(HANDSHAKE_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_stream_window_size(STREAM_WINDOW))
    }

    /// Connects to the scheduler, and opens a two-way stream.
    ///
    /// An error is of the kind `Io` if trying again may help, and a `Mistake` if it cannot.
    pub(crate) async fn open_stream<Out: Message + 'static, In: Message + Default + 'static>(
        &self,
        scheduler: &str,
        method: &'static str,
    ) -> Result<SchedulerStream<Out, In>> {
        let transport_error = |error| connect_error(scheduler, &root_cause(&error));
        let endpoint = self.endpoint(scheduler).map_err(transport_error)?;
        let channel = match tokio::time::timeout(HANDSHAKE_TIMEOUT, endpoint.connect()).await {
            Ok(connected) => connected.map_err(transport_error)?,
            Err(_) => return Err(connect_error(scheduler, "it does not answer")),
        };
        let mut client =
            tonic::client::Grpc::new(channel.clone()).max_decoding_message_size(usize::MAX);
        client.ready().await.map_err(transport_error)?;

        let (sender, outgoing) = unbounded();
        let mut request = Request::new(outgoing);
        let build = self.build.clone();
        request.metadata_mut().insert(BUILD_HEADER, build);
        let path = PathAndQuery::from_static(method);
        match client.streaming(request, path, ProstCodec::default()).await {
            Ok(response) => Ok(SchedulerStream {
                sender,
                incoming: response.into_inner(),
                channel,
            }),
            Err(status) => Err(stream_error(scheduler, Some(&status))),
        }
    }

    /// Rejects a caller that runs another build. A plan refers to code by name, and a name must
    /// mean the same code on every node.
    pub(crate) fn check_same_build(&self, caller: &MetadataMap) -> Result<(), Status> {
        let theirs = caller.get(BUILD_HEADER);
        if theirs == Some(&self.build) {
            return Ok(());
        }
        // The caller shows this message, so "here" is the caller's end.
        let message = format!(
            "this program is another build than the scheduler: {} here, {} there",
            theirs.map_or("unknown", build_name),
            build_name(&self.build)
        );
        let hint = "run the driver, the scheduler and every worker from copies of one executable";
        Err(rejection(&Error::mistake(message).with_hint(hint)))
    }
}

fn executable_hash() -> Result<blake3::Hash> {
    static HASH: OnceLock<blake3::Hash> = OnceLock::new();
    if let Some(hash) = HASH.get() {
        return Ok(*hash);
    }
    let hash = blake3::Hasher::new()
        .update_reader(File::open(executable()?)?)?
        .finalize();
    Ok(*HASH.get_or_init(|| hash))
}

fn build_name(build: &AsciiMetadataValue) -> &str {
    build.to_str().unwrap_or("unknown")
}

fn connect_error(scheduler: &str, why: &str) -> Error {
    if why.contains("certificate") {
        Error::mistake(format!(
            "the scheduler at {scheduler} has other certificates than this node: {why}"
        ))
        .with_hint("copy the folder that `flumen cluster init` made to every node")
    } else {
        Error::io(format!("cannot reach the scheduler at {scheduler}: {why}")).with_hint(
            "is `flumen scheduler` running there, with a `--listen` address that this node \
             reaches?",
        )
    }
}

pub(crate) fn check_scheduler_address(address: &str) -> Result<()> {
    let has_host_and_port = address
        .parse::<Authority>()
        .is_ok_and(|parsed| parsed.port_u16().is_some() && !parsed.host().is_empty());
    if has_host_and_port && !address.contains('@') {
        return Ok(());
    }
    Err(Error::mistake(
        "a scheduler's address is written as HOST:PORT",
    ))
}

/// An IP address as it is written before `:PORT`, which puts IPv6 in brackets.
pub(crate) fn format_host(ip: IpAddr) -> String {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    }
}

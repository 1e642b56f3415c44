//! Connections between nodes: mutual TLS, pings that find a dead peer, and one build at both ends.

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use flumen_graph::{Error, Result};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use prost::Message;
use tokio::runtime::Runtime;
use tonic::codegen::http::uri::{Authority, PathAndQuery};
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::Credentials;

/// The scheduler's call for drivers.
pub(crate) const RUN: &str = "/flumen.Scheduler/Run";
/// The scheduler's call for workers.
pub(crate) const WORK: &str = "/flumen.Scheduler/Work";

/// How long a node waits for tasks to stop before it goes on without them.
pub(crate) const WINDING_DOWN: Duration = Duration::from_secs(3);
const HANDSHAKE: Duration = Duration::from_secs(5);
const PING_EVERY: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(8);
const BUILD_HEADER: &str = "flumen-build";
/// A merge reads many streams in turn over one connection, so those that wait must not use up its window.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const STREAM_WINDOW: u32 = 512 << 10;
/// Plans are walked by recursion. Only the pages that are touched count.
const STACK: usize = 128 << 20;

/// What makes a process a node of one cluster.
#[derive(Clone)]
pub(crate) struct Membership {
    credentials: Credentials,
    build: AsciiMetadataValue,
}

impl Membership {
    pub(crate) fn standing(credentials: Credentials) -> Result<Self> {
        let hash = blake3::Hasher::new()
            .update_reader(File::open(executable()?)?)?
            .finalize();
        let build = format!("{} ({:.16})", env!("CARGO_PKG_VERSION"), hash.to_hex());
        Ok(Self {
            credentials,
            build: build.parse().map_err(Error::internal)?,
        })
    }

    /// The driver starts these nodes from its own executable, so there is nothing to compare.
    pub(crate) fn local(credentials: Credentials) -> Self {
        Self {
            credentials,
            build: AsciiMetadataValue::from_static("local"),
        }
    }

    /// A server that admits only members, and its socket.
    pub(crate) fn listen(&self, address: SocketAddr) -> Result<(Server, TcpIncoming)> {
        let socket = TcpIncoming::bind(address)
            .map_err(|why| Error::io(format!("cannot listen on {address}: {why}")))?;
        let server = Server::builder()
            .tls_config(self.credentials.server().timeout(HANDSHAKE))
            .map_err(Error::internal)?
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(PING_TIMEOUT));
        Ok((server, socket.with_nodelay(Some(true))))
    }

    pub(crate) fn endpoint(&self, address: &str) -> Result<Endpoint, tonic::transport::Error> {
        Ok(Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(self.credentials.client().timeout(HANDSHAKE))?
            .connect_timeout(HANDSHAKE)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_stream_window_size(STREAM_WINDOW))
    }

    /// Opens a stream to the scheduler. An error is a mistake if calling again cannot help.
    pub(crate) async fn call<Out: Message + 'static, In: Message + Default + 'static>(
        &self,
        scheduler: &str,
        method: &'static str,
    ) -> Result<(UnboundedSender<Out>, Streaming<In>)> {
        let unreachable = |why: String| {
            if why.contains("certificate") {
                Error::mistake(format!(
                    "the scheduler at {scheduler} has other certificates than this node: {why}"
                ))
                .with_hint("copy the folder that `flumen cluster init` made to every node")
            } else {
                Error::io(format!("cannot reach the scheduler at {scheduler}: {why}"))
                    .with_hint("is `flumen scheduler` running there, with a `--listen` address that this node reaches?")
            }
        };
        let connecting = async { self.endpoint(scheduler)?.connect().await };
        let channel = match tokio::time::timeout(HANDSHAKE, connecting).await {
            Ok(connected) => connected.map_err(|error| unreachable(root_cause(&error)))?,
            Err(_) => return Err(unreachable("it does not answer".into())),
        };
        let mut client = tonic::client::Grpc::new(channel).max_decoding_message_size(usize::MAX);
        client
            .ready()
            .await
            .map_err(|error| unreachable(root_cause(&error)))?;
        let (sender, outgoing) = unbounded();
        let mut request = Request::new(outgoing);
        request
            .metadata_mut()
            .insert(BUILD_HEADER, self.build.clone());
        let response = client
            .streaming(
                request,
                PathAndQuery::from_static(method),
                ProstCodec::default(),
            )
            .await;
        Ok((
            sender,
            response
                .map_err(|status| broken(scheduler, Some(&status)))?
                .into_inner(),
        ))
    }

    /// Refuses a caller of another build: a plan names code, which must mean the same on every node.
    pub(crate) fn admit(&self, caller: &MetadataMap) -> Result<(), Status> {
        let theirs = caller.get(BUILD_HEADER);
        if theirs == Some(&self.build) {
            return Ok(());
        }
        let [ours, theirs] =
            [Some(&self.build), theirs].map(|build| build.and_then(|build| build.to_str().ok()));
        Err(refusal(
            &Error::mistake(format!(
                "this program is another build than the scheduler: {} here, {} there",
                theirs.unwrap_or("unknown"),
                ours.unwrap_or("unknown")
            ))
            .with_hint(
                "run the driver, the scheduler and every worker from copies of one executable",
            ),
        ))
    }
}

/// Turns a caller away for good. [`broken`] gives the caller the same error.
pub(crate) fn refusal(error: &Error) -> Status {
    Status::failed_precondition(crate::messages::to_json(error))
}

/// Why a stream to the scheduler ended early.
pub(crate) fn broken(scheduler: &str, status: Option<&Status>) -> Error {
    let refusal = status.filter(|status| status.code() == Code::FailedPrecondition);
    refusal
        .and_then(|status| serde_json::from_str(status.message()).ok())
        .unwrap_or_else(|| {
            let why = status.map_or("it hung up".into(), |status| root_cause(status));
            Error::io(format!("lost the scheduler at {scheduler}: {why}"))
        })
}

pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error);
    root.downcast_ref::<Status>()
        .map_or_else(|| root.to_string(), |status| status.message().into())
}

pub(crate) fn check_address(address: &str) -> Result<()> {
    match address.parse::<Authority>() {
        Ok(parsed)
            if parsed.port_u16().is_some()
                && !parsed.host().is_empty()
                && !address.contains('@') =>
        {
            Ok(())
        }
        _ => Err(Error::mistake(
            "a scheduler's address is written as HOST:PORT",
        )),
    }
}

/// An address as it stands before a port.
pub(crate) fn host(ip: IpAddr) -> String {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    }
}

/// This program's file, even if a newer build has since taken its name.
pub(crate) fn executable() -> io::Result<PathBuf> {
    std::env::current_exe().map(|path| {
        if path.exists() {
            path
        } else {
            "/proc/self/exe".into()
        }
    })
}

pub(crate) fn runtime(name: &str, threads: usize) -> io::Result<Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder
        .worker_threads(threads)
        .thread_name(name)
        .thread_stack_size(STACK)
        .enable_all()
        .build()
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

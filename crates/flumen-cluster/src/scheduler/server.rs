//! [`Scheduler`], and the gRPC server that hands each call to its handler or to Ballista.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use flumen_base::{Error, Result, cores};
use flumen_exec::Interrupt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use prost::Message;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::{ServiceExt, service_fn};

use super::drivers::serve_driver;
use super::state::{SchedulerLog, SchedulerState};
use super::status::serve_status;
use super::workers::serve_worker;
use crate::connection::{NodeIdentity, RUN_METHOD, STATUS_METHOD, WORK_METHOD};
use crate::credentials::Credentials;
use crate::errors::root_cause;
use crate::process::new_runtime;

/// The node to which drivers and workers connect. It keeps nothing on disk, and runs none of the
/// user's code.
pub struct Scheduler {
    /// The address to listen on.
    pub listen: SocketAddr,
}

impl Scheduler {
    /// Serves until interrupted. `log` is told the address, and when a worker joins or leaves.
    pub fn run(
        self,
        credentials: Credentials,
        interrupt: &Interrupt,
        log: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<()> {
        let identity = NodeIdentity::standing(credentials)?;
        let log: SchedulerLog = Arc::new(log);
        new_runtime("flumen-scheduler", cores())?.block_on(async {
            let (address, server) = bind(&identity, self.listen, Arc::clone(&log))?;
            log(&format!("listening on {address}"));
            tokio::select! {
                ended = server => ended,
                _ = interrupt.wait() => Ok(()),
            }
        })
    }
}

/// Binds a socket. Returns its address, and the future that runs a scheduler on it.
pub(crate) fn bind(
    identity: &NodeIdentity,
    listen: SocketAddr,
    log: SchedulerLog,
) -> Result<(SocketAddr, impl Future<Output = Result<()>> + use<>)> {
    let (server, socket) = identity.listen(listen)?;
    let address = socket.local_addr()?;
    let identity = identity.clone();
    let serving = async move {
        let state = SchedulerState::start(identity, log).await;
        let state = Arc::new(state.map_err(Error::internal)?);
        let service = service_fn(move |request| route(Arc::clone(&state), request));
        server
            .serve_with_incoming(service, socket)
            .await
            .map_err(|error| Error::io(root_cause(&error)))
    };
    Ok((address, serving))
}

async fn route(
    state: Arc<SchedulerState>,
    request: http::Request<Body>,
) -> Result<http::Response<Body>, Infallible> {
    Ok(match request.uri().path() {
        RUN_METHOD => accept_stream(state, request, serve_driver).await,
        WORK_METHOD => accept_stream(state, request, serve_worker).await,
        STATUS_METHOD => accept_stream(state, request, serve_status).await,
        _ => {
            let ballista = SchedulerGrpcServer::from_arc(Arc::clone(&state.ballista));
            let ballista = ballista.max_decoding_message_size(usize::MAX);
            ballista.oneshot(request).await?
        }
    })
}

/// Accepts a two-way stream from a node of the same build.
///
/// The handler is spawned, so that it outlives the connection and can clean up after a caller that
/// has gone.
async fn accept_stream<In, Out, Handler, Handling>(
    state: Arc<SchedulerState>,
    request: http::Request<Body>,
    handler: Handler,
) -> http::Response<Body>
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    Handler: Send
        + Fn(
            Arc<SchedulerState>,
            Request<Streaming<In>>,
            UnboundedSender<Result<Out, Status>>,
        ) -> Handling,
    Handling: Future<Output = ()> + Send + 'static,
{
    let service = service_fn(move |request: Request<Streaming<In>>| {
        if let Err(rejection) = state.identity.check_same_build(request.metadata()) {
            return std::future::ready(Err(rejection));
        }
        let (sender, outgoing) = unbounded();
        tokio::spawn(handler(Arc::clone(&state), request, sender));
        std::future::ready(Ok(Response::new(outgoing)))
    });
    tonic::server::Grpc::new(ProstCodec::<Out, In>::default())
        .max_decoding_message_size(usize::MAX)
        .streaming(service, request)
        .await
}

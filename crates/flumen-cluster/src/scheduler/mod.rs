//! Ballista's scheduler, behind a door that drivers and workers call.

mod job;
mod outline;
mod staff;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::metrics::NoopMetricsCollector;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use flumen_engine::Interrupt;
use flumen_graph::{Error, Result};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use prost::Message;
use tokio::sync::{Mutex, watch};
use tonic::body::Body;
use tonic::codegen::http;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::Credentials;
use crate::link::{self, Membership, RUN, WORK};

/// How often a job and an idle worker are looked at, should Ballista not announce a change.
const TICK: Duration = Duration::from_millis(100);

type Say = Arc<dyn Fn(&str) + Send + Sync>;
type Replies<T> = UnboundedSender<Result<T, Status>>;

/// The node that drivers and workers call. It keeps nothing on disk, and runs none of the user's code.
pub struct Scheduler {
    /// Where it listens.
    pub listen: SocketAddr,
}

impl Scheduler {
    /// Serves until it is interrupted, and tells `say` where it listens and who comes and goes.
    pub fn run(
        self,
        credentials: Credentials,
        interrupt: &Interrupt,
        say: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<()> {
        let (membership, say): (_, Say) = (Membership::standing(credentials)?, Arc::new(say));
        link::runtime("flumen-scheduler", link::cores())?.block_on(async {
            let (address, serving) = serve(&membership, self.listen, Arc::clone(&say))?;
            say(&format!("listening on {address}"));
            tokio::select! {
                ended = serving => ended,
                _ = interrupt.wait() => Ok(()),
            }
        })
    }
}

struct State {
    ballista: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    membership: Membership,
    /// Those that have a driver, by Ballista's name for them.
    jobs: Mutex<HashMap<String, Arc<job::Live>>>,
    workers: AtomicUsize,
    /// Changes as long as any task is running.
    pulse: AtomicUsize,
    tasks_started: AtomicU32,
    /// Tells the workers' sessions that there may be orders to give.
    bell: watch::Sender<()>,
    say: Say,
}

/// Binds a socket, and returns its address and the future that serves it.
pub(crate) fn serve(
    membership: &Membership,
    listen: SocketAddr,
    say: Say,
) -> Result<(SocketAddr, impl Future<Output = Result<()>> + use<>)> {
    let ((server, socket), membership) = (membership.listen(listen)?, membership.clone());
    Ok((socket.local_addr()?, async move {
        let bell = watch::Sender::new(());
        let ballista = start_ballista(bell.clone())
            .await
            .map_err(Error::internal)?;
        let (jobs, workers, pulse, tasks_started) = Default::default();
        let state = Arc::new(State {
            ballista,
            membership,
            jobs,
            workers,
            pulse,
            tasks_started,
            bell,
            say,
        });
        let door = service_fn(move |call: http::Request<Body>| {
            let state = Arc::clone(&state);
            async move {
                Ok::<_, Infallible>(match call.uri().path() {
                    RUN => converse(state, call, job::attend).await,
                    WORK => converse(state, call, staff::employ).await,
                    _ => Status::unimplemented("no such call").into_http(),
                })
            }
        });
        server
            .serve_with_incoming(door, socket)
            .await
            .map_err(|error| Error::io(link::root_cause(&error)))
    }))
}

async fn start_ballista(
    bell: watch::Sender<()>,
) -> ballista_core::error::Result<SchedulerServer<LogicalPlanNode, PhysicalPlanNode>> {
    let config = SchedulerConfig {
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        on_work_available: Some(Arc::new(move |_| bell.send_replace(()))),
        // Ballista would call a worker, in plain text, to cancel a task. Orders go down the worker's own stream.
        override_create_grpc_client_endpoint: Some(Arc::new(|_| {
            Err("workers take no calls".into())
        })),
        finished_job_data_clean_up_interval_seconds: 0,
        finished_job_state_clean_up_interval_seconds: 60,
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let codec = BallistaCodec::new(
        Arc::new(BallistaLogicalExtensionCodec::default()),
        Arc::new(outline::codec()),
    );
    let metrics = Arc::new(NoopMetricsCollector::default());
    let mut ballista = SchedulerServer::new(
        config.scheduler_endpoint(),
        cluster,
        codec,
        Arc::new(config),
        metrics,
    );
    ballista.init().await?;
    Ok(ballista)
}

/// Answers a call that streams both ways. `session` is spawned, so it can tidy up after the caller has gone.
async fn converse<In, Out, Session>(
    state: Arc<State>,
    call: http::Request<Body>,
    session: impl Fn(Arc<State>, Request<Streaming<In>>, Replies<Out>) -> Session + Send,
) -> http::Response<Body>
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    Session: Future<Output = ()> + Send + 'static,
{
    let start = service_fn(move |request: Request<Streaming<In>>| {
        let started = state.membership.admit(request.metadata()).map(|()| {
            let (replies, outgoing) = unbounded();
            tokio::spawn(session(Arc::clone(&state), request, replies));
            Response::new(outgoing)
        });
        std::future::ready(started)
    });
    let mut grpc = tonic::server::Grpc::new(ProstCodec::<Out, In>::default())
        .max_decoding_message_size(usize::MAX);
    grpc.streaming(start, call).await
}

//! [`Cluster`], the engine's backend for a local or a standing cluster.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use flumen_base::{Error, Result};
use flumen_exec::{Backend, JobContext, Settings, from_datafusion};
use flumen_tables::Services;
use futures::future::BoxFuture;
use tokio::runtime::Runtime;

use super::background::BackgroundGuard;
use super::client::{RECONNECT_TIMEOUT, SchedulerClient, SubmitError};
use super::local::{self, LocalClusterSize, LocalWorkers};
use super::request::job_request;
use crate::connection::{NodeIdentity, check_scheduler_address};
use crate::credentials::Credentials;
use crate::plan::{add_exchanges, partition_count};
use crate::process::{lock, new_runtime};
use crate::status::ClusterStatus;

/// The driver's threads only wait on the network and, in a local cluster, run the scheduler.
const DRIVER_THREADS: usize = 2;

/// Runs jobs on a cluster. Put one in [`Settings::backend`]. No process is started and no
/// connection is made until the first job runs.
///
/// ```no_run
/// use flumen_cluster::{Cluster, work_if_asked};
/// use flumen_engine::Engine;
/// use flumen_exec::Settings;
///
/// let mut settings = Settings::default();
/// work_if_asked(&settings.services);
/// settings.backend = std::sync::Arc::new(Cluster::local(4, &settings)?);
/// let engine = Engine::with(settings)?;
/// # Ok::<(), flumen_base::Error>(())
/// ```
pub struct Cluster {
    kind: ClusterKind,
    session: OnceLock<Result<DriverSession>>,
    /// The last failure of the cluster itself. Jobs that follow it closely fail at once with the
    /// same error, instead of each waiting for its own timeout.
    outage: Mutex<Option<ClusterOutage>>,
}

enum ClusterKind {
    Local(LocalClusterSize),
    Standing {
        scheduler: String,
        credentials: Credentials,
    },
}

/// What the first job starts, and later jobs share.
struct DriverSession {
    client: SchedulerClient,
    /// The worker processes of a local cluster.
    workers: Option<LocalWorkers>,
    runtime: Runtime,
}

struct ClusterOutage {
    since: Instant,
    error: Error,
}

impl Cluster {
    /// A cluster on this machine: a scheduler in this process, and `workers` processes that share
    /// the cores and the memory of `settings`.
    ///
    /// The workers are copies of this program, so its `main` must have called
    /// [`work_if_asked`](crate::work_if_asked).
    pub fn local(workers: usize, settings: &Settings) -> Result<Self> {
        let size = LocalClusterSize::new(workers, settings)?;
        Ok(Self::new(ClusterKind::Local(size)))
    }

    /// The standing cluster whose scheduler is at `HOST:PORT`.
    ///
    /// Its nodes must run this same executable, and be able to reach the flows' sources and sinks
    /// and [`Settings::scratch`].
    pub fn at(scheduler: &str, credentials: Credentials) -> Result<Self> {
        check_scheduler_address(scheduler)?;
        Ok(Self::new(ClusterKind::Standing {
            scheduler: scheduler.into(),
            credentials,
        }))
    }

    /// How many tasks the workers run at once, which suits [`Settings::parallelism`]. A standing
    /// cluster is asked, and gives `None` if it does not answer or has no workers yet.
    pub fn task_slots(&self) -> Option<usize> {
        let slots = match &self.kind {
            ClusterKind::Local(size) => size.task_slots(),
            ClusterKind::Standing {
                scheduler,
                credentials,
            } => {
                let status = ClusterStatus::fetch(scheduler, credentials.clone()).ok()?;
                status.workers.iter().map(|worker| worker.slots).sum()
            }
        };
        (slots > 0).then_some(slots)
    }

    fn new(kind: ClusterKind) -> Self {
        Self {
            kind,
            session: OnceLock::new(),
            outage: Mutex::default(),
        }
    }

    async fn run_job(&self, job: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<()> {
        let job_context = JobContext::of(&context)?;
        let interrupt = &job_context.interrupt;
        interrupt.check()?;
        if partition_count(&job) == 0 {
            return Ok(());
        }
        self.check_no_recent_outage()?;
        let is_local = matches!(self.kind, ClusterKind::Local(_));
        let request = job_request(&job, &context, is_local)?;
        let session = self
            .session
            .get_or_init(|| self.start_session(&job, &job_context.services));
        let session = session.as_ref().map_err(Error::clone)?;

        // However this future ends, even by being dropped, the guard cancels the job and waits.
        let (_guard, submission) = {
            let _entered = session.runtime.enter();
            let client = session.client.clone();
            let counters = Arc::clone(&job_context.counters);
            BackgroundGuard::spawn(|cancel| client.run_job(request, counters, cancel))
        };
        let ended = tokio::select! {
            ended = submission => ended.map_err(Error::internal)?,
            interrupted = interrupt.wait() => return Err(interrupted),
        };
        match ended {
            Ok(()) => Ok(()),
            Err(SubmitError::Job(error)) => Err(error),
            Err(SubmitError::Cluster(error)) => {
                *lock(&self.outage) = Some(ClusterOutage {
                    since: Instant::now(),
                    error: error.clone(),
                });
                Err(error)
            }
        }
    }

    fn start_session(
        &self,
        first_job: &Arc<dyn ExecutionPlan>,
        services: &Services,
    ) -> Result<DriverSession> {
        let runtime = new_runtime("flumen-cluster", DRIVER_THREADS)?;
        let _entered = runtime.enter();
        match &self.kind {
            ClusterKind::Standing {
                scheduler,
                credentials,
            } => Ok(DriverSession {
                client: SchedulerClient {
                    address: scheduler.clone(),
                    identity: NodeIdentity::standing(credentials.clone())?,
                },
                workers: None,
                runtime,
            }),
            ClusterKind::Local(size) => {
                let (client, workers) = local::start(*size, first_job, services)?;
                Ok(DriverSession {
                    client,
                    workers: Some(workers),
                    runtime,
                })
            }
        }
    }

    fn check_no_recent_outage(&self) -> Result<()> {
        match &*lock(&self.outage) {
            Some(outage) if outage.since.elapsed() < RECONNECT_TIMEOUT => Err(outage.error.clone()),
            _ => Ok(()),
        }
    }
}

impl Backend for Cluster {
    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.run_job(job, context))
    }

    fn in_phases(&self, job: &Arc<dyn ExecutionPlan>) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        add_exchanges(job).map(Some).map_err(from_datafusion)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(Ok(session)) = self.session.take() {
            // Stopping the workers needs the runtime, so it comes first.
            drop(session.workers);
            // Waiting for the threads would panic if the cluster is dropped inside another runtime.
            session.runtime.shutdown_background();
        }
    }
}

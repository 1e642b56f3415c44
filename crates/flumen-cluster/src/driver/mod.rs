//! The backend: it hands jobs to a scheduler, and sees each through.

mod exchanges;
mod local;
mod phases;

use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

use datafusion::execution::TaskContext;
use flumen_engine::{Backend, Interrupt, Laps, Settings, from_datafusion};
use flumen_graph::{Error, ErrorKind, Result};
use futures::future::BoxFuture;
pub use local::work_if_asked;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::link::{self, Membership, RUN, WINDING_DOWN};
use crate::messages::{Answer, Job, Verdict};
use crate::{Credentials, Plan};

const MAX_SUBMISSIONS: usize = 3;
/// How long a scheduler may take to come back.
const PATIENCE: Duration = Duration::from_secs(10);
const CALL_AGAIN: Duration = Duration::from_millis(200);

/// Runs jobs on a cluster. Put one in [`Settings::backend`]; nothing is started or called until a job needs it.
///
/// ```no_run
/// use flumen_cluster::{Cluster, work_if_asked};
/// use flumen_engine::{Engine, Settings};
///
/// let mut settings = Settings::default();
/// work_if_asked(&settings.services);
/// settings.backend = std::sync::Arc::new(Cluster::local(4, &settings)?);
/// let engine = Engine::with(settings)?;
/// # Ok::<(), flumen_graph::Error>(())
/// ```
pub struct Cluster {
    kind: Kind,
    session: OnceLock<Result<Session>>,
    /// The last failure of the cluster itself, so that the flows that are next in line do not each wait it out.
    outage: Mutex<Option<(Instant, Error)>>,
}

enum Kind {
    Local(local::Size),
    Standing {
        scheduler: String,
        credentials: Credentials,
    },
}

struct Session {
    line: Line,
    workers: Option<Background>,
    runtime: Runtime,
}

/// How to call the scheduler.
#[derive(Clone)]
struct Line {
    scheduler: String,
    membership: Membership,
}

impl Cluster {
    /// A scheduler in this process and so many worker processes, which share the cores and the memory of `settings`.
    /// The workers are this program again, so its `main` must have called [`work_if_asked`].
    pub fn local(workers: usize, settings: &Settings) -> Result<Self> {
        Ok(Self::new(Kind::Local(local::Size::new(workers, settings)?)))
    }

    /// The standing cluster whose scheduler is at `HOST:PORT`. Its nodes must run this same executable, and reach the
    /// flows' sources and sinks and [`Settings::scratch`].
    pub fn at(scheduler: &str, credentials: Credentials) -> Result<Self> {
        link::check_address(scheduler)?;
        Ok(Self::new(Kind::Standing {
            scheduler: scheduler.into(),
            credentials,
        }))
    }

    fn new(kind: Kind) -> Self {
        Self {
            kind,
            session: OnceLock::new(),
            outage: Mutex::default(),
        }
    }

    fn start(&self, first_job: &Plan) -> Result<Session> {
        let runtime = link::runtime("flumen-cluster", 2)?;
        let _inside = runtime.enter();
        let (line, workers) = match &self.kind {
            Kind::Standing {
                scheduler,
                credentials,
            } => (
                Line {
                    scheduler: scheduler.clone(),
                    membership: Membership::standing(credentials.clone())?,
                },
                None,
            ),
            Kind::Local(size) => {
                local::start(*size, first_job).map(|(line, workers)| (line, Some(workers)))?
            }
        };
        Ok(Session {
            line,
            workers,
            runtime,
        })
    }

    fn outage(&self) -> std::sync::MutexGuard<'_, Option<(Instant, Error)>> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backend for Cluster {
    fn run(&self, job: Plan, context: Arc<TaskContext>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let interrupt = Interrupt::of(&context);
            interrupt.check()?;
            if let Some((_, error)) = self
                .outage()
                .as_ref()
                .filter(|(since, _)| since.elapsed() < PATIENCE)
            {
                return Err(error.clone());
            }
            let phases = phases::cut(&job, &context, matches!(self.kind, Kind::Local(_)))?;
            let session = self
                .session
                .get_or_init(|| self.start(&job))
                .as_ref()
                .map_err(Error::clone)?;
            let (_waited_for, submitted) = {
                let _inside = session.runtime.enter();
                Background::spawn(|cancel| {
                    session
                        .line
                        .clone()
                        .see_through(phases, Laps::of(&context), cancel)
                })
            };
            tokio::select! {
                ended = submitted => ended.map_err(Error::internal)?.unwrap_or_else(|outage| {
                    *self.outage() = Some((Instant::now(), outage.clone()));
                    Err(outage)
                }),
                interrupted = interrupt.wait() => Err(interrupted),
            }
        })
    }

    fn in_phases(&self, job: &Plan) -> Result<Option<Plan>> {
        exchanges::spell_out(job).map(Some).map_err(from_datafusion)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(Ok(Session {
            workers, runtime, ..
        })) = self.session.take()
        {
            drop(workers);
            // Waiting for the threads would panic inside another runtime.
            runtime.shutdown_background();
        }
    }
}

impl Line {
    /// How the job ended, unless the cluster failed.
    async fn see_through(self, job: Job, laps: Arc<Laps>, cancel: Interrupt) -> Result<Result<()>> {
        let mut submissions = 0;
        loop {
            let (sender, mut answers) = tokio::select! {
                called = self.call() => called?,
                cancelled = cancel.wait() => return Ok(Err(cancelled)),
            };
            // If the stream has broken, the answer says so.
            let _ = sender.unbounded_send(job.clone());
            let answer = tokio::select! {
                answer = verdict(&mut answers, &laps) => answer,
                cancelled = cancel.wait() => {
                    drop(sender);
                    let _ = timeout(WINDING_DOWN, verdict(&mut answers, &laps)).await;
                    return Ok(Err(cancelled));
                }
            };
            let setback = match answer {
                Ok(Some(Verdict::Done(()))) => return Ok(Ok(())),
                Ok(Some(Verdict::Failed(error))) => {
                    return Ok(Err(serde_json::from_str(&error).map_err(Error::internal)?));
                }
                Ok(Some(Verdict::NoWorkers(()))) => {
                    return Err(Error::io(format!(
                        "the scheduler at {} has no workers",
                        self.scheduler
                    ))
                    .with_hint(format!("start one with `flumen worker {}`", self.scheduler)));
                }
                Ok(Some(Verdict::Derailed(why))) => Error::io(format!(
                    "the cluster cannot finish the job: {why}"
                ))
                .with_hint(
                    "workers must reach each other at their `--listen` or `--advertise` addresses",
                ),
                Ok(Some(Verdict::Cancelled(())) | None) => link::broken(&self.scheduler, None),
                Err(status) => link::broken(&self.scheduler, Some(&status)),
            };
            submissions += 1;
            if submissions == MAX_SUBMISSIONS {
                return Err(setback);
            }
        }
    }

    async fn call(
        &self,
    ) -> Result<(
        futures::channel::mpsc::UnboundedSender<Job>,
        tonic::Streaming<Answer>,
    )> {
        let start = Instant::now();
        loop {
            match self.membership.call(&self.scheduler, RUN).await {
                Err(error) if error.kind() == ErrorKind::Io && start.elapsed() < PATIENCE => {
                    sleep(CALL_AGAIN).await
                }
                called => return called,
            }
        }
    }
}

/// Takes in what tasks count until the verdict comes, or the stream ends without one.
async fn verdict(
    answers: &mut tonic::Streaming<Answer>,
    laps: &Laps,
) -> Result<Option<Verdict>, tonic::Status> {
    while let Some(answer) = answers.message().await? {
        let Some(counted) = answer.laps else {
            return Ok(answer.verdict);
        };
        laps.import(&counted)
            .map_err(|error| tonic::Status::internal(error.message()))?;
    }
    Ok(None)
}

/// Work that is told to end, and is waited for, when this is dropped: the driver goes on to remove the folders that
/// tasks write to.
struct Background {
    cancel: Interrupt,
    ended: Mutex<mpsc::Receiver<()>>,
}

impl Background {
    fn spawn<F>(work: impl FnOnce(Interrupt) -> F) -> (Self, JoinHandle<F::Output>)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (cancel, (running, ended)) = (Interrupt::default(), mpsc::channel());
        let work = work(cancel.clone());
        let handle = tokio::spawn(async move {
            let _running = running;
            work.await
        });
        (
            Self {
                cancel,
                ended: ended.into(),
            },
            handle,
        )
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.cancel.raise();
        let _ = self.ended.get_mut().map(|ended| ended.recv());
    }
}

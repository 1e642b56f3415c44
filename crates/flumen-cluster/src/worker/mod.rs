//! The node that runs tasks, and serves the rows that they stage.

mod pieces;
mod task;

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::config::BallistaConfig;
use ballista_core::extension::SessionConfigHelperExt;
use ballista_core::ids::new_instance_id;
use ballista_core::serde::protobuf::KeyValuePair;
use ballista_executor::flight_service::BallistaFlightService;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use flumen_engine::{Interrupt, Laps, Services, from_datafusion, memory_pool};
use flumen_graph::{Error, ErrorKind, Result};
use flumen_taps::Address;
use futures::channel::mpsc::UnboundedSender;
use futures::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::Credentials;
use crate::link::{self, Membership, WINDING_DOWN, WORK};
use crate::messages::{Assignment, Bulletin, Counted, Directive, Ended, Greeting, News, Order};

const CALL_AGAIN: Duration = Duration::from_millis(500);
const COUNT_AGAIN: Duration = Duration::from_millis(250);
const MAX_TASKS: usize = 4096;
const MIN_MEMORY: usize = 16 << 20;
const MAX_SHUFFLE_BUFFER: usize = 128 << 20;

/// A node that runs tasks for a scheduler.
pub struct Worker {
    /// The scheduler's `HOST:PORT`.
    pub scheduler: String,
    /// Where it serves staged rows to other workers. Port 0 is any that is free.
    pub listen: SocketAddr,
    /// The host by which they know it. By default that of `listen`, or if that is `0.0.0.0`, the one that the
    /// scheduler sees.
    pub advertise: Option<String>,
    /// How many tasks it runs at once.
    pub tasks: usize,
    /// The bytes that its sorts, groups and joins may hold before they spill.
    pub memory: usize,
    /// A folder on its own disk, for spills and staged rows.
    pub scratch: PathBuf,
    /// The taps, schemes and operations that tasks may name.
    pub services: Services,
}

/// What all tasks share.
struct Shop {
    membership: Membership,
    services: Arc<Services>,
    session: SessionState,
    folder: String,
    shuffle_buffer: usize,
    /// Connections run apart from tasks, so that a task which hogs its thread delays no ping.
    network: Handle,
    tasks: Handle,
}

/// One stay in a cluster. Nothing outlasts it: the scheduler has others redo the work of a worker that it has lost.
struct Stay {
    id: String,
    /// How errors name this worker. A local cluster's read as they do when embedded.
    name: Option<String>,
    /// Whether each job is over. Its tasks subscribe for as long as they run.
    jobs: HashMap<String, watch::Sender<bool>>,
}

impl Worker {
    /// Works until it is interrupted, and tells `say` when it joins and loses its scheduler. It waits for a scheduler
    /// that is down, and fails only if it is turned away.
    pub fn run(
        self,
        credentials: Credentials,
        interrupt: &Interrupt,
        say: impl Fn(&str),
    ) -> Result<()> {
        link::check_address(&self.scheduler)?;
        if !(1..=MAX_TASKS).contains(&self.tasks) {
            return Err(Error::mistake(format!(
                "a worker runs from 1 to {MAX_TASKS} tasks at once"
            )));
        }
        if self.memory < MIN_MEMORY {
            return Err(Error::mistake("the memory must be at least 16 MiB"));
        }
        self.serve(Membership::standing(credentials)?, true, interrupt, &say)
    }

    pub(crate) fn serve(
        self,
        membership: Membership,
        is_named: bool,
        interrupt: &Interrupt,
        say: &dyn Fn(&str),
    ) -> Result<()> {
        // A merge holds a file open for each partition. Without the higher limit, only the widest jobs fail.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: files.maximum,
                ..files
            },
        );
        // A staging folder, so that the next worker removes it if this one is killed.
        let staging = self
            .services
            .taps
            .stage(&Address::parse("flumen-worker", &self.scratch)?)?;
        let folder = staging.folder().as_str();
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;

        let network = link::runtime("flumen-network", self.tasks.div_ceil(4))?;
        let tasks = link::runtime("flumen-task", self.tasks.max(2))?;
        let shop = Arc::new(Shop {
            membership,
            services: Arc::new(self.services.clone()),
            session: session(self.memory, self.tasks, folder.as_ref())?,
            folder: folder.into(),
            shuffle_buffer: (self.memory / self.tasks / 4).min(MAX_SHUFFLE_BUFFER),
            network: network.handle().clone(),
            tasks: tasks.handle().clone(),
        });
        let worked = network.block_on(async {
            let (server, socket) = shop.membership.listen(self.listen)?;
            let port = socket.local_addr()?.port();
            tokio::spawn(server.serve_with_incoming(
                FlightServiceServer::new(BallistaFlightService::new(folder.into())),
                socket,
            ));
            let mut complaint = None;
            loop {
                let mut stay = Stay {
                    id: new_instance_id(),
                    name: None,
                    jobs: HashMap::new(),
                };
                let why = tokio::select! {
                    Err(why) = self.attend(&shop, &mut stay, port, is_named, say) => why,
                    interrupted = interrupt.wait() => interrupted,
                };
                let _ = timeout(
                    WINDING_DOWN,
                    join_all(stay.jobs.drain().map(|(job, over)| shop.forget(job, over))),
                )
                .await;
                match why.kind() {
                    ErrorKind::Cancelled => return Ok(()),
                    ErrorKind::Io if complaint.as_ref() == Some(&why) && stay.name.is_none() => {}
                    ErrorKind::Io => say(&format!(
                        "{}; still trying",
                        complaint.insert(why).message()
                    )),
                    _ => return Err(why),
                }
                let _ = timeout(CALL_AGAIN, interrupt.wait()).await;
            }
        });
        // A task that is stuck in the user's code must not keep the process alive.
        tasks.shutdown_background();
        network.shutdown_background();
        worked
    }

    /// Follows the scheduler's orders until it is lost.
    async fn attend(
        &self,
        shop: &Arc<Shop>,
        stay: &mut Stay,
        port: u16,
        is_named: bool,
        say: &dyn Fn(&str),
    ) -> Result<std::convert::Infallible> {
        let (bulletins, mut directives) = shop
            .membership
            .call::<_, Directive>(&self.scheduler, WORK)
            .await?;
        let listening = Some(self.listen.ip())
            .filter(|ip| !ip.is_unspecified())
            .map(link::host);
        let advertised = self
            .advertise
            .as_ref()
            .map(|host| host.parse().map_or(host.clone(), link::host));
        let (id, host) = (stay.id.clone(), advertised.or(listening));
        tell(
            &bulletins,
            News::Joined(Greeting {
                id,
                host,
                port: port.into(),
                slots: self.tasks as u32,
            }),
        );
        loop {
            let directive = directives
                .message()
                .await
                .map_err(|status| link::broken(&self.scheduler, Some(&status)))?;
            let bulletins = bulletins.clone();
            match directive
                .and_then(|directive| directive.order)
                .ok_or_else(|| link::broken(&self.scheduler, None))?
            {
                Order::Welcome(address) => {
                    say(&format!(
                        "joined {}, listening on {address}",
                        self.scheduler
                    ));
                    stay.name = is_named.then_some(address);
                }
                Order::Run(assignment) => {
                    let over = stay
                        .jobs
                        .entry(assignment.job.clone())
                        .or_default()
                        .subscribe();
                    let (shop, worker, name) =
                        (Arc::clone(shop), stay.id.clone(), stay.name.clone());
                    let (tasks, task) = (
                        shop.tasks.clone(),
                        task::Task {
                            shop,
                            worker,
                            name,
                            over,
                            laps: Arc::default(),
                        },
                    );
                    tasks.spawn(carry_out(task, assignment, bulletins));
                }
                Order::Forget(job) => {
                    let (shop, over) =
                        (Arc::clone(shop), stay.jobs.remove(&job).unwrap_or_default());
                    tokio::spawn(async move {
                        shop.forget(job.clone(), over).await;
                        tell(&bulletins, News::Forgot(job));
                    });
                }
            }
        }
    }
}

impl Shop {
    /// For a task whose driver has these options.
    fn context(&self, options: &[KeyValuePair], laps: Arc<Laps>) -> TaskContext {
        let config = SessionConfig::new().with_option_extension(BallistaConfig::default());
        let config = config
            .update_from_key_value_pair(options)
            .with_extension(Arc::clone(&self.services))
            .with_extension(laps);
        let session = &self.session;
        // Some, such as `to_timestamp`, hold the time zone.
        let functions = session.scalar_functions().iter().map(|(name, function)| {
            let updated = function.inner().with_updated_config(config.options());
            (
                name.clone(),
                updated.map_or_else(|| Arc::clone(function), Arc::new),
            )
        });
        let functions = functions.collect();
        TaskContext::new(
            None,
            session.session_id().into(),
            config,
            functions,
            session.higher_order_functions().clone(),
            session.aggregate_functions().clone(),
            session.window_functions().clone(),
            Arc::clone(session.runtime_env()),
        )
    }

    /// Stops a job's tasks, and then removes what they staged.
    async fn forget(&self, job: String, over: watch::Sender<bool>) {
        over.send_replace(true);
        over.closed().await;
        // Whatever stays goes with the worker's folder.
        let _ = tokio::fs::remove_dir_all(Path::new(&self.folder).join(job)).await;
    }
}

/// Runs a task, and says how far it has got now and then, and how it ended.
async fn carry_out(task: task::Task, assignment: Assignment, scheduler: UnboundedSender<Bulletin>) {
    let (ticket, laps) = (assignment.ticket, Arc::clone(&task.laps));
    let mut running = pin!(task.run(assignment));
    loop {
        let ended = timeout(COUNT_AGAIN, &mut running).await;
        laps.export().into_iter().for_each(|laps| {
            tell(
                &scheduler,
                News::Counted(Counted {
                    ticket,
                    laps: laps.into(),
                }),
            )
        });
        if let Ok(outcome) = ended {
            return tell(&scheduler, News::Ended(Ended { ticket, outcome }));
        }
    }
}

fn tell(scheduler: &UnboundedSender<Bulletin>, news: News) {
    // If the scheduler has gone, its own stream says so.
    let _ = scheduler.unbounded_send(Bulletin { news: Some(news) });
}

/// DataFusion's functions, and a bounded pool that spills to `folder`.
fn session(memory: usize, tasks: usize, folder: &Path) -> Result<SessionState> {
    let disk = DiskManagerBuilder::default()
        .with_mode(DiskManagerMode::Directories(vec![folder.into()]))
        .with_max_temp_directory_size(u64::MAX);
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(memory_pool(memory, tasks));
    let runtime = runtime
        .with_disk_manager_builder(disk)
        .build_arc()
        .map_err(from_datafusion)?;
    Ok(SessionStateBuilder::new()
        .with_default_features()
        .with_runtime_env(runtime)
        .build())
}

//! One connection of a worker to its scheduler: Ballista's executor, and the lease beside it.

use std::convert::Infallible;
use std::sync::Arc;

use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::ids::new_instance_id;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::ExecutorRegistration;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::scheduler::{
    ExecutorOperatingSystemSpecification, ExecutorSpecification,
};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use flumen_base::Result;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tonic::Streaming;
use tonic::transport::Channel;

use super::engine::TaskEngine;
use super::env::WorkerEnv;
use crate::connection::WORK_METHOD;
use crate::errors::stream_error;
use crate::messages::{
    SchedulerMessage, WorkerCommand, WorkerEvent, WorkerMessage, WorkerRegistration,
};
use crate::plan::ballista_codec;
use crate::process::SHUTDOWN_GRACE;
use crate::task_settings::TaskSettings;

/// What stays the same from one session of a worker to the next.
pub(super) struct WorkerSessionConfig {
    /// The scheduler's `HOST:PORT`.
    pub(super) scheduler: String,
    /// As [`WorkerRegistration::host`].
    pub(super) host: Option<String>,
    /// The port of the shuffle server.
    pub(super) port: u16,
    pub(super) slots: u32,
    /// Whether the cluster is local. Its errors name no worker, and read as they do when embedded.
    pub(super) is_local: bool,
}

/// The state of one connection. No task or file outlasts it, because the scheduler has other
/// workers redo the work of one that it has lost.
pub(super) struct WorkerSession<'a> {
    env: &'a Arc<WorkerEnv>,
    config: &'a WorkerSessionConfig,
    /// Once the scheduler has accepted the worker.
    executor: Option<RunningExecutor>,
}

struct RunningExecutor {
    engine: Arc<TaskEngine>,
    polling: JoinHandle<ballista_core::error::Result<()>>,
}

impl<'a> WorkerSession<'a> {
    pub(super) fn new(env: &'a Arc<WorkerEnv>, config: &'a WorkerSessionConfig) -> Self {
        Self {
            env,
            config,
            executor: None,
        }
    }

    pub(super) fn has_joined(&self) -> bool {
        self.executor.is_some()
    }

    /// Connects and works. Returns only with the error that ends the connection.
    pub(super) async fn run(&mut self, log: &dyn Fn(&str)) -> Result<Infallible> {
        let config = self.config;
        let scheduler = &config.scheduler;
        let identity = &self.env.identity;
        let mut stream = identity.open_stream(scheduler, WORK_METHOD).await?;
        let id = new_instance_id();
        let event = Some(WorkerEvent::Register(WorkerRegistration {
            id: id.clone(),
            host: config.host.clone(),
            port: config.port.into(),
            slots: config.slots,
        }));
        // If the stream has broken, that shows when the commands are read.
        let _ = stream.sender.unbounded_send(WorkerMessage { event });
        let WorkerCommand::Registered(host) = self.next_command(&mut stream.incoming).await? else {
            return Err(stream_error(scheduler, None));
        };
        let address = format!("{host}:{}", config.port);
        log(&format!("joined {scheduler}, listening on {address}"));

        let address = (!config.is_local).then_some(address);
        let engine = TaskEngine::new(Arc::clone(self.env), address, stream.sender);
        let engine = Arc::new(engine);
        let executor = self.new_executor(id, host, Arc::clone(&engine));
        self.executor = Some(start_polling(executor, &engine, stream.channel));
        loop {
            match self.next_command(&mut stream.incoming).await? {
                WorkerCommand::PollNow(()) => engine.poll_now.notify_one(),
                WorkerCommand::ReleaseJob(job) => {
                    tokio::spawn(Arc::clone(&engine).release_job(job));
                }
                WorkerCommand::Registered(_) => return Err(stream_error(scheduler, None)),
            }
        }
    }

    /// Stops all the tasks and deletes their files, unless that takes too long.
    pub(super) async fn close(self) {
        if let Some(RunningExecutor { engine, polling }) = self.executor {
            polling.abort();
            let _ = polling.await;
            let _ = timeout(SHUTDOWN_GRACE, engine.release_all_jobs()).await;
        }
    }

    async fn next_command(
        &self,
        messages: &mut Streaming<SchedulerMessage>,
    ) -> Result<WorkerCommand> {
        let scheduler = &self.config.scheduler;
        match messages.message().await {
            Ok(Some(SchedulerMessage {
                command: Some(command),
            })) => Ok(command),
            Ok(_) => Err(stream_error(scheduler, None)),
            Err(status) => Err(stream_error(scheduler, Some(&status))),
        }
    }

    fn new_executor(&self, id: String, host: String, engine: Arc<TaskEngine>) -> Executor {
        let slots = self.config.slots;
        let registration = ExecutorRegistration {
            id,
            host: Some(host),
            port: self.config.port.into(),
            grpc_port: self.config.port.into(),
            specification: Some(ExecutorSpecification::default().with_vcores(slots).into()),
            os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
            ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
        };
        let runtime = Arc::clone(self.env.session_state.runtime_env());
        // Every call of a function is sealed, so the executor itself decodes none.
        let functions = BallistaFunctionRegistry {
            scalar_functions: Default::default(),
            aggregate_functions: Default::default(),
            window_functions: Default::default(),
            higher_order_functions: Default::default(),
        };
        Executor::new(
            registration,
            &self.env.work_dir,
            Arc::new(move |_| Ok(Arc::clone(&runtime))),
            Arc::new(TaskSettings::default_config),
            Arc::new(functions),
            Arc::new(LoggingMetricsCollector::default()),
            slots as usize,
            engine,
        )
    }
}

fn start_polling(
    executor: Executor,
    engine: &Arc<TaskEngine>,
    channel: Channel,
) -> RunningExecutor {
    let scheduler = SchedulerGrpcClient::new(channel).max_decoding_message_size(usize::MAX);
    let polling = tokio::spawn(poll_loop(
        scheduler,
        Arc::new(executor),
        ballista_codec(),
        Some(Arc::clone(&engine.poll_now)),
        None,
        ExecutorHealth::new(),
    ));
    let engine = Arc::clone(engine);
    RunningExecutor { engine, polling }
}

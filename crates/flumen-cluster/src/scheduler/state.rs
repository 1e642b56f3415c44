//! What the handlers of all the scheduler's streams share.

use std::collections::HashMap;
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
use tokio::sync::{Mutex, watch};

use super::active_job::ActiveJob;
use super::outline;
use crate::connection::NodeIdentity;

/// How often Ballista is polled for a job's status and for a worker's tasks, in case it has not
/// announced a change.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Takes the lines that the scheduler logs.
pub(crate) type SchedulerLog = Arc<dyn Fn(&str) + Send + Sync>;

pub(super) struct SchedulerState {
    pub(super) ballista: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    pub(super) identity: NodeIdentity,
    /// The jobs that have a driver, by Ballista's job id.
    pub(super) jobs: Mutex<HashMap<String, Arc<ActiveJob>>>,
    /// The number of connected workers.
    pub(super) worker_count: AtomicUsize,
    /// Goes up when a worker joins, and keeps going up while any task runs. A job is stuck if this
    /// counter stands still.
    pub(super) activity: AtomicUsize,
    /// The serial number of the next task attempt.
    pub(super) next_attempt: AtomicU32,
    /// Wakes the workers' handlers when there may be a task to assign or a job to release.
    pub(super) wake_workers: watch::Sender<()>,
    pub(super) log: SchedulerLog,
}

impl SchedulerState {
    /// Starts Ballista's scheduler, which listens on no port of its own.
    pub(super) async fn start(
        identity: NodeIdentity,
        log: SchedulerLog,
    ) -> ballista_core::error::Result<Self> {
        let wake_workers = watch::Sender::new(());
        let config = ballista_config(wake_workers.clone());
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let codec = BallistaCodec::new(
            Arc::new(BallistaLogicalExtensionCodec::default()),
            Arc::new(outline::codec()),
        );
        let mut ballista = SchedulerServer::new(
            config.scheduler_endpoint(),
            cluster,
            codec,
            Arc::new(config),
            Arc::new(NoopMetricsCollector::default()),
        );
        ballista.init().await?;
        Ok(Self {
            ballista,
            identity,
            jobs: Mutex::default(),
            worker_count: AtomicUsize::new(0),
            activity: AtomicUsize::new(0),
            next_attempt: AtomicU32::new(0),
            wake_workers,
            log,
        })
    }
}

fn ballista_config(wake_workers: watch::Sender<()>) -> SchedulerConfig {
    SchedulerConfig {
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        on_work_available: Some(Arc::new(move |_| wake_workers.send_replace(()))),
        // To cancel a task, Ballista would connect to the worker without TLS. Commands go down the
        // worker's own stream instead, so every such connection is made to fail.
        override_create_grpc_client_endpoint: Some(Arc::new(|_| {
            Err("workers take no calls".into())
        })),
        // Zero turns this off. Workers delete a job's files when they are told to release it.
        finished_job_data_clean_up_interval_seconds: 0,
        finished_job_state_clean_up_interval_seconds: 60,
        ..SchedulerConfig::default()
    }
}

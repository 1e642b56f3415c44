//! Ballista's scheduler with its settings, and all else that the handlers of calls share.

use std::collections::HashMap;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::metrics::NoopMetricsCollector;
use ballista_scheduler::scheduler_server::SchedulerServer;
use ballista_scheduler::state::task_manager::JobInfoCache;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};

use super::policy::MergingPolicy;
use super::registry::Registry;
use crate::connection::NodeIdentity;
use crate::plan::ballista_codec;

/// Takes the lines that the scheduler logs.
pub(crate) type SchedulerLog = Arc<dyn Fn(&str) + Send + Sync>;

pub(super) struct SchedulerState {
    pub(super) ballista: Arc<SchedulerServer<LogicalPlanNode, PhysicalPlanNode>>,
    pub(super) registry: Arc<Registry>,
    pub(super) identity: NodeIdentity,
    pub(super) log: SchedulerLog,
}

impl SchedulerState {
    /// Starts Ballista's scheduler, which listens on no port of its own.
    pub(super) async fn start(
        identity: NodeIdentity,
        log: SchedulerLog,
    ) -> ballista_core::error::Result<Self> {
        let registry = Arc::new(Registry::default());
        let config = ballista_config(Arc::clone(&registry));
        let mut ballista = SchedulerServer::new(
            config.scheduler_endpoint(),
            BallistaCluster::new_from_config(&config).await?,
            ballista_codec(),
            Arc::new(config),
            Arc::new(NoopMetricsCollector::default()),
        );
        ballista.init().await?;
        Ok(Self {
            ballista: Arc::new(ballista),
            registry,
            identity,
            log,
        })
    }

    pub(super) fn running_jobs(&self) -> Arc<HashMap<JobId, JobInfoCache>> {
        self.ballista.state.task_manager.get_running_job_cache()
    }
}

fn ballista_config(registry: Arc<Registry>) -> SchedulerConfig {
    let policy = MergingPolicy::new(Arc::clone(&registry));
    SchedulerConfig {
        // The server with which an executor would take pushed tasks has no hook for TLS.
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        task_distribution: TaskDistributionPolicy::Custom(Arc::new(policy)),
        on_work_available: Some(Arc::new(move |_| registry.wake_workers())),
        // Ballista calls that server all the same to stop a task, so such calls are made to fail.
        override_create_grpc_client_endpoint: Some(Arc::new(|_| {
            Err("workers take no calls".into())
        })),
        // A busy executor sends a heartbeat every 5 s.
        executor_timeout_seconds: 15,
        expire_dead_executor_interval_seconds: 1,
        // Zero turns this off. Workers delete a job's files when they are told to release it.
        finished_job_data_clean_up_interval_seconds: 0,
        finished_job_state_clean_up_interval_seconds: 10,
        ..SchedulerConfig::default()
    }
}

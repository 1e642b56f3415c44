//! Describes the cluster, from Ballista's graphs of the running jobs.

use std::collections::HashMap;
use std::sync::Arc;

use ballista_core::serde::protobuf::task_status;
use ballista_scheduler::scheduler_server::timestamp_millis;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use datafusion::physical_plan::ExecutionPlan;
use futures::channel::mpsc::UnboundedSender;
use tonic::{Request, Status, Streaming};

use super::state::SchedulerState;
use crate::plan::{SealedExec, partition_count};
use crate::status::{ClusterStatus, JobSummary, StageSummary, WorkerSummary};

/// Answers with one message: a [`ClusterStatus`] as JSON.
pub(super) async fn serve_status(
    state: Arc<SchedulerState>,
    _: Request<Streaming<()>>,
    sender: UnboundedSender<Result<String, Status>>,
) {
    let json = serde_json::to_string(&cluster_status(&state).await);
    let _ = sender.unbounded_send(json.map_err(|error| Status::internal(error.to_string())));
}

async fn cluster_status(state: &SchedulerState) -> ClusterStatus {
    let mut status = ClusterStatus::default();
    let mut running_tasks: HashMap<String, usize> = HashMap::new();
    for (id, cached) in state.running_jobs().iter() {
        let graph = cached.execution_graph.read().await;
        for task in graph.running_tasks() {
            *running_tasks.entry(task.executor_id).or_default() += 1;
        }
        let stages = graph.stages().iter();
        let mut stages: Vec<_> = stages.map(|(&id, stage)| summarise(id, stage)).collect();
        stages.sort_by_key(|stage| stage.id);
        status.jobs.push(JobSummary {
            id: id.to_string(),
            seconds: timestamp_millis().saturating_sub(graph.start_time()) / 1000,
            stages,
        });
    }
    for (id, worker) in state.registry.workers() {
        status.workers.push(WorkerSummary {
            address: worker.address,
            slots: worker.slots,
            running_tasks: running_tasks.remove(&id).unwrap_or(0),
        });
    }
    status.jobs.sort_by(|a, b| a.id.cmp(&b.id));
    status.workers.sort_by(|a, b| a.address.cmp(&b.address));
    status
}

fn summarise(id: usize, stage: &ExecutionStage) -> StageSummary {
    let mut summary = StageSummary {
        id,
        partitions: partition_count(stage.plan().children()[0]),
        ..StageSummary::default()
    };
    for task in stage.task_infos().unwrap_or_default() {
        let partitions = task.global_input_partition_ids.len();
        match task.task_status {
            task_status::Status::Running(_) => summary.running += partitions,
            task_status::Status::Successful(_) => {
                summary.done += partitions;
                summary.finished_tasks += 1;
            }
            task_status::Status::Failed(_) => {}
        }
    }
    add_operators(stage.plan(), &mut summary.operators);
    summary
}

/// Adds the names of the sealed operators, inputs first and each once.
fn add_operators(plan: &dyn ExecutionPlan, names: &mut Vec<String>) {
    for input in plan.children() {
        add_operators(input.as_ref(), names);
    }
    let name = plan.downcast_ref().and_then(SealedExec::operator_name);
    if let Some(name) = name.map(|name| name.replace("Exec", ""))
        && name != "Instrument"
        && !names.contains(&name)
    {
        names.push(name);
    }
}

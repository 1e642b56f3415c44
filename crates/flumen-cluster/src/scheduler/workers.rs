//! Serves a worker's stream, which is its lease: Ballista binds tasks to the worker's executor only
//! while the stream is open, and is told at once when it ends.

use std::net::IpAddr;
use std::sync::Arc;

use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use flumen_base::Error;
use futures::channel::mpsc::UnboundedSender;
use tonic::{Request, Status, Streaming};

use super::registry::{ConnectedWorker, Registry};
use super::state::SchedulerState;
use crate::connection::format_host;
use crate::errors::rejection;
use crate::messages::{
    SchedulerMessage, WorkerCommand, WorkerEvent, WorkerMessage, WorkerRegistration,
};

pub(super) async fn serve_worker(
    state: Arc<SchedulerState>,
    request: Request<Streaming<WorkerMessage>>,
    sender: UnboundedSender<Result<SchedulerMessage, Status>>,
) {
    let scheduler_ip = request.local_addr().map(|address| address.ip());
    let worker_ip = request.remote_addr().map(|address| address.ip());
    let mut incoming = request.into_inner();
    let Ok(Some(WorkerMessage {
        event: Some(WorkerEvent::Register(registration)),
    })) = incoming.message().await
    else {
        return;
    };
    let host = match shuffle_host(&registration, scheduler_ip, worker_ip) {
        Ok(host) => host,
        Err(error) => {
            let _ = sender.unbounded_send(Err(rejection(&error)));
            return;
        }
    };
    let address = format!("{host}:{}", registration.port);
    let id = registration.id;
    let worker = ConnectedWorker {
        address: address.clone(),
        slots: registration.slots as usize,
        sender,
    };
    state
        .registry
        .add_worker(&id, worker, WorkerCommand::Registered(host));
    (state.log)(&format!("the worker at {address} has joined"));

    receive_events(&state.registry, &id, &mut incoming).await;

    state.registry.remove_worker(&id);
    (state.log)(&format!("the worker at {address} has gone"));
    record_lost_tasks(&state, &id).await;
    let stopped = Request::new(ExecutorStoppedParams {
        executor_id: id,
        reason: "its stream has ended".into(),
    });
    // If this fails, Ballista finds out when the executor's heartbeats stop.
    let _ = state.ballista.executor_stopped(stopped).await;
}

async fn receive_events(registry: &Registry, id: &str, incoming: &mut Streaming<WorkerMessage>) {
    while let Ok(Some(message)) = incoming.message().await {
        match message.event {
            Some(WorkerEvent::Progress(progress)) => {
                registry.note_activity();
                if let Some(job) = registry.job(&progress.job) {
                    job.forward_counters(progress.attempt, progress.counters);
                }
            }
            Some(WorkerEvent::JobReleased(job)) => {
                if let Some(job) = registry.job(&job) {
                    job.remove_holder(id);
                }
            }
            Some(WorkerEvent::Register(_)) | None => return,
        }
    }
}

/// Tells each job which of its partitions were running on a worker that has gone.
async fn record_lost_tasks(state: &SchedulerState, worker: &str) {
    for (id, cached) in state.running_jobs().iter() {
        let Some(job) = state.registry.job(id.as_str()) else {
            continue;
        };
        for stage in cached.execution_graph.read().await.stages().values() {
            let ExecutionStage::Running(stage) = stage else {
                continue;
            };
            for (task, stage_id, executor) in stage.running_tasks() {
                if executor == worker {
                    let partitions = &stage.task_infos[task].global_input_partition_ids;
                    job.record_lost_worker(stage_id, partitions);
                }
            }
        }
    }
}

/// The host at which other workers are to fetch this worker's shuffle files. The two IP addresses
/// are the ends of the worker's connection.
fn shuffle_host(
    registration: &WorkerRegistration,
    scheduler_ip: Option<IpAddr>,
    worker_ip: Option<IpAddr>,
) -> Result<String, Error> {
    let Some(host) = &registration.host else {
        let ip = worker_ip.ok_or_else(|| Error::internal("a worker has no address"))?;
        return Ok(format_host(ip));
    };
    let is_loopback = |ip: IpAddr| ip.to_canonical().is_loopback();
    let is_on_other_machine = scheduler_ip != worker_ip && !worker_ip.is_some_and(is_loopback);
    let listens_on_loopback = host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback);
    if is_on_other_machine && listens_on_loopback {
        return Err(Error::mistake(
            "this worker listens on loopback, where workers on other machines cannot reach it",
        )
        .with_hint("give `--listen` an address of this machine"));
    }
    Ok(host.clone())
}

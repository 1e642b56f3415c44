//! The protobuf messages of the streams that drivers and workers keep open to the scheduler.
//!
//! | Stream | To the scheduler | From the scheduler |
//! |---|---|---|
//! | A driver's | One [`JobRequest`] | [`JobUpdate`]s |
//! | A worker's | [`WorkerMessage`]s | [`SchedulerMessage`]s |
//!
//! Tasks and their results are not among them: those go over Ballista's own protocol. All the nodes
//! of a cluster run the same build, so no message needs a version.

use ballista_core::serde::protobuf::KeyValuePair;
use bytes::Bytes;
use flumen_base::Error;
use prost::{Message, Oneof};

use crate::errors::error_to_json;

/// The only message that a driver sends. To cancel the job, the driver closes its stream.
#[derive(Clone, Message)]
pub(crate) struct JobRequest {
    /// The options of the job's session, which Ballista hands on to each task.
    #[prost(message, repeated, tag = "1")]
    pub(crate) options: Vec<KeyValuePair>,
    /// The job's physical plan, in DataFusion's encoding.
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) plan: Bytes,
}

/// From the scheduler to a driver. Updates carry counters while the job runs. The last one carries
/// the outcome, and is sent once the job's tasks have stopped.
#[derive(Clone, Message)]
pub(crate) struct JobUpdate {
    /// The same bytes as [`TaskProgress::counters`].
    #[prost(bytes = "bytes", optional, tag = "6")]
    pub(crate) counters: Option<Bytes>,
    #[prost(oneof = "JobOutcome", tags = "1, 2, 3, 4, 5")]
    pub(crate) outcome: Option<JobOutcome>,
}

/// How a job ended.
#[derive(Clone, Oneof)]
pub(crate) enum JobOutcome {
    #[prost(message, tag = "1")]
    Succeeded(()),
    /// The job itself failed, with this [`Error`] as JSON.
    #[prost(string, tag = "2")]
    Failed(String),
    /// The cluster could not finish the job, for this reason. Submitting it again may succeed.
    #[prost(string, tag = "3")]
    Retryable(String),
    /// No worker joined in time.
    #[prost(message, tag = "4")]
    NoWorkers(()),
    /// The driver closed its stream.
    #[prost(message, tag = "5")]
    Cancelled(()),
}

impl JobOutcome {
    pub(crate) fn failed(error: &Error) -> Self {
        Self::Failed(error_to_json(error))
    }
}

/// From a worker to the scheduler. Protobuf needs a message around a `oneof`.
#[derive(Message)]
pub(crate) struct WorkerMessage {
    #[prost(oneof = "WorkerEvent", tags = "1, 2, 3")]
    pub(crate) event: Option<WorkerEvent>,
}

#[derive(Oneof)]
pub(crate) enum WorkerEvent {
    /// The first message of a stream.
    #[prost(message, tag = "1")]
    Register(WorkerRegistration),
    #[prost(message, tag = "2")]
    Progress(TaskProgress),
    /// The reply to [`WorkerCommand::ReleaseJob`]: the job's tasks have stopped.
    #[prost(string, tag = "3")]
    JobReleased(String),
}

#[derive(Message)]
pub(crate) struct WorkerRegistration {
    /// The id of the worker's executor, which is new each time the worker joins.
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    /// The host at which the worker serves its shuffle files. The default is the address from which
    /// it connects.
    #[prost(string, optional, tag = "2")]
    pub(crate) host: Option<String>,
    #[prost(uint32, tag = "3")]
    pub(crate) port: u32,
    /// How many tasks the worker runs at once.
    #[prost(uint32, tag = "4")]
    pub(crate) slots: u32,
}

/// What a task has counted so far.
#[derive(Message)]
pub(crate) struct TaskProgress {
    /// Ballista's id for the job.
    #[prost(string, tag = "1")]
    pub(crate) job: String,
    /// As [`TaskSettings::attempt`](crate::task_settings::TaskSettings::attempt).
    #[prost(uint64, tag = "2")]
    pub(crate) attempt: u64,
    /// The engine's own encoding of the counters, which the scheduler only passes on.
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) counters: Bytes,
}

/// From the scheduler to a worker.
#[derive(Message)]
pub(crate) struct SchedulerMessage {
    #[prost(oneof = "WorkerCommand", tags = "1, 2, 3")]
    pub(crate) command: Option<WorkerCommand>,
}

#[derive(Oneof)]
pub(crate) enum WorkerCommand {
    /// The worker has joined, and other workers will connect to it at this host.
    #[prost(string, tag = "1")]
    Registered(String),
    /// There may be tasks to run, so the executor should not wait for its next poll.
    #[prost(message, tag = "2")]
    PollNow(()),
    /// The job with this id has ended: stop its tasks, and delete its files.
    #[prost(string, tag = "3")]
    ReleaseJob(String),
}

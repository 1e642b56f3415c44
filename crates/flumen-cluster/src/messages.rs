//! The protobuf messages that drivers and workers exchange with the scheduler.
//!
//! | Stream | To the scheduler | From the scheduler |
//! |---|---|---|
//! | A driver's | One [`JobRequest`] | [`JobUpdate`]s |
//! | A worker's | [`WorkerMessage`]s | [`SchedulerMessage`]s |
//!
//! All the nodes of a cluster run the same build, so no message needs a version.

use ballista_core::serde::protobuf::{
    FailedTask, KeyValuePair, PartitionLocation, ShuffleWritePartition,
};
use bytes::Bytes;
use flumen_base::Error;
use prost::{Message, Oneof};

use crate::errors::error_to_json;

index_vec::define_index_type! {
    /// The position of a phase in [`JobRequest::phases`].
    pub(crate) struct PhaseId = u32;
}

/// Identifies one attempt at a task, and the shuffle file that the attempt writes.
///
/// Ballista's own task numbers will not do: they start again when a stage does, and do not tell the
/// partition. This id has a serial number in its high half, and the partition in its low half.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TaskAttemptId(pub(crate) u64);

impl TaskAttemptId {
    pub(crate) fn new(serial: u32, partition: u32) -> Self {
        Self(u64::from(serial) << 32 | u64::from(partition))
    }

    pub(crate) fn partition(self) -> u32 {
        self.0 as u32
    }
}

/// The only message that a driver sends. To cancel the job, the driver closes its stream.
#[derive(Clone, Message)]
pub(crate) struct JobRequest {
    /// The options of the driver's DataFusion session.
    #[prost(message, repeated, tag = "1")]
    pub(crate) options: Vec<KeyValuePair>,
    /// The phases, each after those that it reads.
    #[prost(message, repeated, tag = "2")]
    pub(crate) phases: Vec<PhaseSpec>,
}

impl JobRequest {
    pub(crate) fn phase(&self, id: PhaseId) -> &PhaseSpec {
        &self.phases[id.index()]
    }
}

/// The part of a plan between two exchanges.
#[derive(Clone, Message)]
pub(crate) struct PhaseSpec {
    /// A task for each partition.
    #[prost(message, repeated, tag = "1")]
    pub(crate) tasks: Vec<TaskSpec>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) inputs: Vec<PhaseInput>,
    /// The number of partitions into which each task hashes its rows. With `None`, each task writes
    /// its rows as one partition.
    #[prost(uint32, optional, tag = "3")]
    pub(crate) hash_partitions: Option<u32>,
}

/// What a worker needs to run one partition of a phase, apart from where its input is.
#[derive(Clone, Message)]
pub(crate) struct TaskSpec {
    /// The plan, as `TaskPlanCodec` encodes it.
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) plan: Bytes,
    /// Local paths that exist for the driver, and must exist for the worker too.
    #[prost(string, repeated, tag = "2")]
    pub(crate) required_paths: Vec<String>,
}

/// An earlier phase whose rows a phase reads. If the earlier phase hashes its rows, each task reads
/// one of the hash partitions. If not, every task reads all the rows.
#[derive(Clone, Message)]
pub(crate) struct PhaseInput {
    /// The [`PhaseId`] of the earlier phase.
    #[prost(uint32, tag = "1")]
    pub(crate) phase: u32,
    /// The task that reads hash partition 0. Below a union, that need not be task 0.
    #[prost(uint32, tag = "2")]
    pub(crate) first_task: u32,
}

impl PhaseInput {
    pub(crate) fn producer(&self) -> PhaseId {
        PhaseId::from_raw(self.phase)
    }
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
    #[prost(oneof = "WorkerEvent", tags = "1, 2, 3, 4")]
    pub(crate) event: Option<WorkerEvent>,
}

#[derive(Oneof)]
pub(crate) enum WorkerEvent {
    /// The first message of a stream.
    #[prost(message, tag = "1")]
    Register(WorkerRegistration),
    #[prost(message, tag = "2")]
    TaskEnded(TaskCompletion),
    /// The reply to [`WorkerCommand::ReleaseJob`]: the job's tasks have stopped, and its files are
    /// deleted.
    #[prost(string, tag = "3")]
    JobReleased(String),
    #[prost(message, tag = "4")]
    Progress(TaskProgress),
}

#[derive(Message)]
pub(crate) struct WorkerRegistration {
    /// An id that is new each time the worker joins.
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
    /// The task's [`TaskAttemptId`].
    #[prost(uint64, tag = "1")]
    pub(crate) attempt: u64,
    /// The engine's own encoding of the counters, which the scheduler only passes on.
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) counters: Bytes,
}

#[derive(Message)]
pub(crate) struct TaskCompletion {
    /// The task's [`TaskAttemptId`].
    #[prost(uint64, tag = "1")]
    pub(crate) attempt: u64,
    /// `None` if the job ended before the task did.
    #[prost(oneof = "TaskOutcome", tags = "2, 3, 4")]
    pub(crate) outcome: Option<TaskOutcome>,
}

#[derive(Clone, Oneof)]
pub(crate) enum TaskOutcome {
    #[prost(message, tag = "2")]
    Succeeded(ShuffleOutput),
    /// Another worker did not deliver the task's input, which must therefore be made again.
    #[prost(message, tag = "3")]
    FetchFailed(FailedTask),
    /// The task itself failed, with this [`Error`] as JSON.
    #[prost(string, tag = "4")]
    Failed(String),
}

/// The shuffle partitions that a task has written.
#[derive(Clone, Message)]
pub(crate) struct ShuffleOutput {
    #[prost(message, repeated, tag = "1")]
    pub(crate) partitions: Vec<ShuffleWritePartition>,
}

/// From the scheduler to a worker.
#[derive(Message)]
pub(crate) struct SchedulerMessage {
    #[prost(oneof = "WorkerCommand", tags = "1, 2, 3")]
    pub(crate) command: Option<WorkerCommand>,
}

#[derive(Oneof)]
pub(crate) enum WorkerCommand {
    /// The worker has joined, and other workers will connect to it at this address.
    #[prost(string, tag = "1")]
    Registered(String),
    #[prost(message, tag = "2")]
    RunTask(TaskAssignment),
    /// The job with this id has ended: stop its tasks, and delete its files.
    #[prost(string, tag = "3")]
    ReleaseJob(String),
}

#[derive(Message)]
pub(crate) struct TaskAssignment {
    /// The [`TaskAttemptId`] of this attempt.
    #[prost(uint64, tag = "1")]
    pub(crate) attempt: u64,
    /// Ballista's id for the job.
    #[prost(string, tag = "2")]
    pub(crate) job: String,
    /// Ballista's number for the phase.
    #[prost(uint32, tag = "3")]
    pub(crate) stage: u32,
    #[prost(uint32, tag = "4")]
    pub(crate) partition: u32,
    #[prost(message, required, tag = "5")]
    pub(crate) task: TaskSpec,
    /// A copy of [`JobRequest::options`].
    #[prost(message, repeated, tag = "6")]
    pub(crate) options: Vec<KeyValuePair>,
    /// An entry for each [`PhaseInput`] of the phase.
    #[prost(message, repeated, tag = "7")]
    pub(crate) inputs: Vec<ShuffleBlocks>,
}

/// Where to fetch one input of a task. As in Spark, a shuffle block is what one task has written
/// for one partition.
#[derive(Message)]
pub(crate) struct ShuffleBlocks {
    #[prost(message, repeated, tag = "1")]
    pub(crate) locations: Vec<PartitionLocation>,
}

/// The number of rows in a shuffle block.
pub(crate) fn row_count(block: &PartitionLocation) -> usize {
    let stats = block.partition_stats.as_ref();
    stats.map_or(0, |stats| stats.num_rows as usize)
}

//! What nodes say to each other. All are of one build, so no message needs a version.

use ballista_core::serde::protobuf::{
    FailedTask, KeyValuePair, PartitionLocation, ShuffleWritePartition,
};
use bytes::Bytes;
use prost::{Message, Oneof};

/// All that a driver says. It closes its side of the stream to cancel the job.
#[derive(Clone, Message)]
pub(crate) struct Job {
    /// The options of DataFusion's session.
    #[prost(message, repeated, tag = "1")]
    pub(crate) options: Vec<KeyValuePair>,
    /// Upstream first.
    #[prost(message, repeated, tag = "2")]
    pub(crate) phases: Vec<Phase>,
}

#[derive(Clone, Message)]
pub(crate) struct Phase {
    #[prost(message, repeated, tag = "1")]
    pub(crate) tasks: Vec<Task>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) inputs: Vec<Input>,
    /// Into how many partitions each task hashes its rows. With none, each task makes one.
    #[prost(uint32, optional, tag = "3")]
    pub(crate) fan_out: Option<u32>,
}

#[derive(Clone, Message)]
pub(crate) struct Task {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) plan: Bytes,
    /// Local paths that the driver sees, and that the worker must see too.
    #[prost(string, repeated, tag = "2")]
    pub(crate) paths: Vec<String>,
}

/// The rows of an earlier phase. If that hashes them, a task reads one partition; if not, every task reads all.
#[derive(Clone, Message)]
pub(crate) struct Input {
    #[prost(uint32, tag = "1")]
    pub(crate) phase: u32,
    /// The task that reads the first hashed partition, which beneath a merge need not be the first task.
    #[prost(uint32, tag = "2")]
    pub(crate) first_task: u32,
}

/// From the scheduler to a driver: what tasks have counted, and at last a verdict, once none of them is running.
#[derive(Clone, Message)]
pub(crate) struct Answer {
    /// As `Laps::export` gives them.
    #[prost(bytes = "bytes", optional, tag = "6")]
    pub(crate) laps: Option<Bytes>,
    #[prost(oneof = "Verdict", tags = "1, 2, 3, 4, 5")]
    pub(crate) verdict: Option<Verdict>,
}

#[derive(Clone, Oneof)]
pub(crate) enum Verdict {
    #[prost(message, tag = "1")]
    Done(()),
    /// With an `Error`, as JSON.
    #[prost(string, tag = "2")]
    Failed(String),
    /// Through no fault of the job's, so it is worth another try.
    #[prost(string, tag = "3")]
    Derailed(String),
    #[prost(message, tag = "4")]
    NoWorkers(()),
    #[prost(message, tag = "5")]
    Cancelled(()),
}

/// From a worker to the scheduler.
#[derive(Message)]
pub(crate) struct Bulletin {
    #[prost(oneof = "News", tags = "1, 2, 3, 4")]
    pub(crate) news: Option<News>,
}

#[derive(Oneof)]
pub(crate) enum News {
    #[prost(message, tag = "1")]
    Joined(Greeting),
    #[prost(message, tag = "2")]
    Ended(Ended),
    /// None of this job's tasks is running, and its files are gone.
    #[prost(string, tag = "3")]
    Forgot(String),
    #[prost(message, tag = "4")]
    Counted(Counted),
}

/// What a running task has counted so far.
#[derive(Message)]
pub(crate) struct Counted {
    #[prost(uint64, tag = "1")]
    pub(crate) ticket: u64,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) laps: Bytes,
}

#[derive(Message)]
pub(crate) struct Greeting {
    /// New each time that the worker joins.
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    /// Where it serves staged rows; by default, the address that it calls from.
    #[prost(string, optional, tag = "2")]
    pub(crate) host: Option<String>,
    #[prost(uint32, tag = "3")]
    pub(crate) port: u32,
    /// How many tasks it runs at once.
    #[prost(uint32, tag = "4")]
    pub(crate) slots: u32,
}

#[derive(Message)]
pub(crate) struct Ended {
    #[prost(uint64, tag = "1")]
    pub(crate) ticket: u64,
    /// None if the job was over first.
    #[prost(oneof = "Outcome", tags = "2, 3, 4")]
    pub(crate) outcome: Option<Outcome>,
}

#[derive(Clone, Oneof)]
pub(crate) enum Outcome {
    #[prost(message, tag = "2")]
    Staged(Staged),
    /// Another worker did not deliver its rows.
    #[prost(message, tag = "3")]
    Starved(FailedTask),
    /// With an `Error`, as JSON.
    #[prost(string, tag = "4")]
    Failed(String),
}

#[derive(Clone, Message)]
pub(crate) struct Staged {
    #[prost(message, repeated, tag = "1")]
    pub(crate) partitions: Vec<ShuffleWritePartition>,
}

/// From the scheduler to a worker.
#[derive(Message)]
pub(crate) struct Directive {
    #[prost(oneof = "Order", tags = "1, 2, 3")]
    pub(crate) order: Option<Order>,
}

#[derive(Oneof)]
pub(crate) enum Order {
    /// The worker has joined, and other workers will call it at this address.
    #[prost(string, tag = "1")]
    Welcome(String),
    #[prost(message, tag = "2")]
    Run(Assignment),
    /// This job is over.
    #[prost(string, tag = "3")]
    Forget(String),
}

#[derive(Message)]
pub(crate) struct Assignment {
    /// Names this run of the task, and the file that it stages.
    #[prost(uint64, tag = "1")]
    pub(crate) ticket: u64,
    #[prost(string, tag = "2")]
    pub(crate) job: String,
    /// Ballista's number for the phase.
    #[prost(uint32, tag = "3")]
    pub(crate) stage: u32,
    #[prost(uint32, tag = "4")]
    pub(crate) partition: u32,
    #[prost(message, required, tag = "5")]
    pub(crate) task: Task,
    #[prost(message, repeated, tag = "6")]
    pub(crate) options: Vec<KeyValuePair>,
    /// For each [`Input`] of the phase.
    #[prost(message, repeated, tag = "7")]
    pub(crate) inputs: Vec<Pieces>,
}

/// Where the rows of an input are staged.
#[derive(Message)]
pub(crate) struct Pieces {
    #[prost(message, repeated, tag = "1")]
    pub(crate) locations: Vec<PartitionLocation>,
}

pub(crate) fn rows_in(piece: &PartitionLocation) -> usize {
    piece
        .partition_stats
        .as_ref()
        .map_or(0, |stats| stats.num_rows as usize)
}

impl Verdict {
    pub(crate) fn failed(error: &flumen_graph::Error) -> Self {
        Self::Failed(to_json(error))
    }
}

pub(crate) fn to_json(error: &flumen_graph::Error) -> String {
    serde_json::to_string(error).unwrap_or_default()
}

//! Fetches the shuffle blocks that the tasks of an earlier phase have written.
//!
//! Blocks on this worker's disk go through Ballista's reader. That reader would hold a block of
//! another worker whole in memory, however large it is, so those are streamed with its client.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ballista_core::client::BallistaClient;
use ballista_core::error::BallistaError;
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::scheduler::{ExecutorMetadata, PartitionLocation};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, future, stream};
use tokio::sync::Mutex;

use super::env::WorkerEnv;
use super::failure::{FirstFailure, TaskFailure};
use crate::connection::NodeIdentity;
use crate::plan::{BlocksByPartition, PlaceholderExec, PlaceholderRows, block_rows};

/// How many reads are started ahead of the one whose rows are being taken.
const PREFETCHED_READS: usize = 4;

/// The open connections to other workers, by the id of the worker at the other end.
pub(super) type PeerConnections = Mutex<HashMap<String, BallistaClient>>;

/// Fetches the input of one task.
pub(super) struct ShuffleFetcher {
    pub(super) env: Arc<WorkerEnv>,
    pub(super) peers: Arc<PeerConnections>,
    pub(super) first_failure: FirstFailure,
}

/// Blocks that one worker has written, and that are read together. A block is what one task has
/// written for one partition.
enum ShuffleRead {
    Local(Vec<PartitionLocation>),
    Remote(Box<PartitionLocation>),
}

impl ShuffleRead {
    fn blocks(&self) -> &[PartitionLocation] {
        match self {
            Self::Local(blocks) => blocks,
            Self::Remote(block) => std::slice::from_ref(block),
        }
    }
}

impl ShuffleFetcher {
    /// A copy of `leaf` that yields the rows of `blocks`. Nothing is fetched until it is executed.
    pub(super) fn connect_input(
        self: &Arc<Self>,
        leaf: &PlaceholderExec,
        blocks: BlocksByPartition,
    ) -> Arc<dyn ExecutionPlan> {
        let fetcher = Arc::clone(self);
        let schema = leaf.schema();
        leaf.with_rows(move |partition, context| {
            let blocks = blocks.get(&partition).map_or(&[][..], Vec::as_slice);
            let mut reads = fetcher.plan_reads(blocks);
            // Each partition starts at another block, so that the tasks of a stage do not all fetch
            // from the same worker at once.
            let first = partition % reads.len().max(1);
            reads.rotate_left(first);
            Arc::clone(&fetcher).read_all(reads, Arc::clone(&schema), context)
        })
    }

    /// No two shuffle files of a cluster have the same name, so one that is here is the right one.
    fn plan_reads(&self, blocks: &[PartitionLocation]) -> Vec<ShuffleRead> {
        let mut reads = Vec::new();
        let mut local: BTreeMap<&str, Vec<PartitionLocation>> = BTreeMap::new();
        for block in blocks.iter().filter(|block| block_rows(block) > 0) {
            if block
                .path(&self.env.work_dir)
                .is_ok_and(|path| path.exists())
            {
                let of_owner = local.entry(&block.executor_meta.id).or_default();
                of_owner.push(block.clone());
            } else {
                reads.push(ShuffleRead::Remote(Box::new(block.clone())));
            }
        }
        reads.extend(local.into_values().map(ShuffleRead::Local));
        reads
    }

    fn read_all(
        self: Arc<Self>,
        reads: Vec<ShuffleRead>,
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> PlaceholderRows {
        let start =
            move |read| Arc::clone(&self).read(read, Arc::clone(&schema), Arc::clone(&context));
        stream::iter(reads)
            .map(start)
            .buffered(PREFETCHED_READS)
            .flatten()
            .boxed()
    }

    /// Yields all the rows of some blocks, or an error. Any error is recorded as a failed fetch,
    /// which makes Ballista compute the blocks again.
    async fn read(
        self: Arc<Self>,
        read: ShuffleRead,
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        let expected = read.blocks().iter().map(block_rows).sum();
        let opened = match &read {
            ShuffleRead::Local(blocks) => self.open_local(blocks, schema, context),
            ShuffleRead::Remote(block) => self.open_remote(block).await,
        };
        future::ready(opened.map(|rows| check_row_count(rows, expected)))
            .try_flatten_stream()
            .inspect_err(move |error| self.record_failure(&read.blocks()[0], error))
    }

    fn record_failure(&self, location: &PartitionLocation, error: &DataFusionError) {
        let ExecutorMetadata { id, host, port, .. } = &location.executor_meta;
        let failure = BallistaError::FetchFailed(
            id.clone(),
            location.partition_id.stage_id,
            location.partition_id.partition_id,
            format!("the worker at {host}:{port} did not deliver its rows: {error}"),
        );
        self.first_failure.record(TaskFailure::Fetch(failure));
    }

    fn open_local(
        &self,
        blocks: &[PartitionLocation],
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let stage = blocks[0].partition_id.stage_id;
        let partitioning = Partitioning::UnknownPartitioning(1);
        ShuffleReaderExec::try_new(stage, vec![blocks.to_vec()], schema, partitioning)?
            .with_work_dir(self.env.work_dir.clone())
            .execute(0, context)
    }

    async fn open_remote(&self, block: &PartitionLocation) -> Result<SendableRecordBatchStream> {
        let owner = &block.executor_meta;
        let partition = &block.partition_id;
        let mut client = self.client(owner).await?;
        client
            .fetch_partition(&owner.id, partition, block.file_id, block.layout(), false)
            .await
            .map_err(BallistaError::into_datafusion)
    }

    /// The connection to a worker, which is made on first use.
    async fn client(&self, worker: &ExecutorMetadata) -> Result<BallistaClient> {
        let mut clients = self.peers.lock().await;
        if let Some(client) = clients.get(&worker.id) {
            return Ok(client.clone());
        }
        // A connection is driven by the runtime that made it, which must not be that of the tasks.
        let connecting = connect(self.env.identity.clone(), worker.host.clone(), worker.port);
        let joined = self.env.network_runtime.spawn(connecting).await;
        let client = joined.map_err(|error| DataFusionError::External(error.into()))??;
        clients.insert(worker.id.clone(), client.clone());
        Ok(client)
    }
}

async fn connect(identity: NodeIdentity, host: String, port: u16) -> Result<BallistaClient> {
    let address = format!("{host}:{port}");
    // This endpoint replaces Ballista's, and brings its own flow-control windows.
    let endpoint =
        BallistaConfigGrpcEndpoint::new(Arc::new(move |_| Ok(identity.endpoint(&address)?)));
    let max_message_size = usize::MAX;
    let use_tls = true;
    let tries = 1;
    let wait_between_tries_ms = 0;
    let unused_window = 0;
    let client = BallistaClient::try_new(
        &host,
        port,
        max_message_size,
        use_tls,
        Some(endpoint.into()),
        tries,
        wait_between_tries_ms,
        unused_window,
        unused_window,
    );
    client.await.map_err(BallistaError::into_datafusion)
}

/// Passes `rows` on, and fails at their end unless there were exactly `expected` of them. A block
/// that was cut short would otherwise lose rows in silence.
fn check_row_count(
    rows: SendableRecordBatchStream,
    expected: usize,
) -> impl Stream<Item = Result<RecordBatch>> {
    stream::try_unfold((rows, 0), move |(mut rows, count)| async move {
        match rows.try_next().await? {
            Some(batch) => {
                let count = count + batch.num_rows();
                Ok(Some((batch, (rows, count))))
            }
            None if count == expected => Ok(None),
            None => exec_err!("{count} of {expected} rows arrived"),
        }
    })
}

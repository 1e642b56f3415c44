//! Fetches the shuffle blocks that the tasks of an earlier phase have written.
//!
//! Ballista's own reader holds each remote block whole in memory, however large it is. This one
//! streams the blocks, and checks that all their rows arrive.

use std::collections::HashMap;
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
use crate::messages::{ShuffleBlocks, row_count};
use crate::shuffle_input::{ShuffleInputExec, ShuffleStream};

/// How many blocks are opened ahead of the one that is being read.
const PREFETCHED_BLOCKS: usize = 2;

/// Fetches the input of one task, over one connection to each worker that has some of it.
pub(super) struct ShuffleFetcher {
    env: Arc<WorkerEnv>,
    /// The id of this worker, whose own blocks are read straight from its disk.
    worker_id: String,
    first_failure: FirstFailure,
    /// The open connections, by the id of the worker at the other end.
    clients: Mutex<HashMap<String, BallistaClient>>,
}

/// The rows that one task has written for one partition.
#[derive(Clone)]
struct ShuffleBlock {
    location: PartitionLocation,
    row_count: usize,
}

impl ShuffleFetcher {
    pub(super) fn new(env: Arc<WorkerEnv>, worker_id: String, first_failure: FirstFailure) -> Self {
        Self {
            env,
            worker_id,
            first_failure,
            clients: Mutex::default(),
        }
    }

    /// A copy of `leaf` that yields the rows of `blocks`. Nothing is fetched until it is executed.
    pub(super) fn connect_input(
        self: &Arc<Self>,
        leaf: &ShuffleInputExec,
        blocks: &ShuffleBlocks,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut by_partition: HashMap<usize, Vec<ShuffleBlock>> = HashMap::new();
        for proto in &blocks.locations {
            let location = proto.clone().try_into();
            let block = ShuffleBlock {
                location: location.map_err(BallistaError::into_datafusion)?,
                row_count: row_count(proto),
            };
            let partition = block.location.partition_id.partition_id;
            by_partition.entry(partition).or_default().push(block);
        }
        let fetcher = Arc::clone(self);
        let schema = leaf.schema();
        Ok(leaf.with_rows(move |partition, context| {
            let mut blocks = by_partition.get(&partition).cloned().unwrap_or_default();
            // Each partition starts at another block, so that the tasks of a phase do not all fetch
            // from the same worker at once.
            let first = partition % blocks.len().max(1);
            blocks.rotate_left(first);
            Arc::clone(&fetcher).read_blocks(blocks, Arc::clone(&schema), context)
        }))
    }

    fn read_blocks(
        self: Arc<Self>,
        blocks: Vec<ShuffleBlock>,
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> ShuffleStream {
        let read = move |block| {
            Arc::clone(&self).read_block(block, Arc::clone(&schema), Arc::clone(&context))
        };
        stream::iter(blocks)
            .map(read)
            .buffered(PREFETCHED_BLOCKS)
            .flatten()
            .boxed()
    }

    /// Yields all the rows of a block, or an error. Any error is recorded as a failed fetch, which
    /// makes Ballista compute the block again.
    async fn read_block(
        self: Arc<Self>,
        block: ShuffleBlock,
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        let opened = self.open(&block.location, schema, context).await;
        let checked = opened.map(|rows| check_row_count(rows, block.row_count));
        future::ready(checked)
            .try_flatten_stream()
            .inspect_err(move |error| self.record_failure(&block.location, error))
    }

    fn record_failure(&self, location: &PartitionLocation, error: &DataFusionError) {
        let ExecutorMetadata { id, host, port, .. } = &location.executor_meta;
        let failure = BallistaError::FetchFailed(
            id.clone(),
            location.partition_id.stage_id,
            location.partition_id.partition_id,
            format!("the worker at {host}:{port} did not deliver its rows: {error}"),
        );
        let failure = TaskFailure::Fetch(failure.into());
        self.first_failure.record(failure);
    }

    async fn open(
        &self,
        location: &PartitionLocation,
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let owner = &location.executor_meta;
        let partition = &location.partition_id;
        let work_dir = &self.env.work_dir;
        if owner.id == self.worker_id && location.path(work_dir)?.exists() {
            let reader = ShuffleReaderExec::try_new(
                partition.stage_id,
                vec![vec![location.clone()]],
                schema,
                Partitioning::UnknownPartitioning(1),
            )?;
            return reader.with_work_dir(work_dir.clone()).execute(0, context);
        }
        let mut client = self.client(owner).await?;
        let layout = location.layout();
        client
            .fetch_partition(&owner.id, partition, location.file_id, layout, false)
            .await
            .map_err(BallistaError::into_datafusion)
    }

    /// The connection to a worker, which is made on first use.
    async fn client(&self, worker: &ExecutorMetadata) -> Result<BallistaClient> {
        let mut clients = self.clients.lock().await;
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

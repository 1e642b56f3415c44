//! Reads the rows that the tasks of an earlier phase staged.
//!
//! Ballista's own reader holds each remote piece whole in memory, however large. This one streams them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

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
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::Shop;
use super::task::Cause;
use crate::Plan;
use crate::inlet::InletExec;
use crate::messages::{Pieces, rows_in};

/// So many pieces are asked for while one is read.
const AHEAD: usize = 2;

pub(super) struct Fetcher {
    shop: Arc<Shop>,
    /// The id of this worker.
    worker: String,
    cause: Arc<OnceLock<Cause>>,
    /// By the id of the worker at the other end.
    clients: Mutex<HashMap<String, BallistaClient>>,
}

impl Fetcher {
    pub(super) fn new(shop: Arc<Shop>, worker: String, cause: Arc<OnceLock<Cause>>) -> Self {
        Self {
            shop,
            worker,
            cause,
            clients: Mutex::default(),
        }
    }

    pub(super) fn feed(self: &Arc<Self>, inlet: &InletExec, pieces: &Pieces) -> Result<Plan> {
        let mut by_partition: HashMap<usize, Vec<(PartitionLocation, usize)>> = HashMap::new();
        for piece in &pieces.locations {
            let rows = rows_in(piece);
            let piece: PartitionLocation = piece
                .clone()
                .try_into()
                .map_err(BallistaError::into_datafusion)?;
            by_partition
                .entry(piece.partition_id.partition_id)
                .or_default()
                .push((piece, rows));
        }
        let (fetcher, schema) = (Arc::clone(self), inlet.schema());
        Ok(inlet.fed(move |partition, context| {
            let mut pieces = by_partition.get(&partition).cloned().unwrap_or_default();
            // So that the tasks of a phase do not all call the same worker first.
            let first = partition % pieces.len().max(1);
            pieces.rotate_left(first);
            let (fetcher, schema) = (Arc::clone(&fetcher), Arc::clone(&schema));
            let read = move |piece| {
                Arc::clone(&fetcher).read(piece, Arc::clone(&schema), Arc::clone(&context))
            };
            stream::iter(pieces)
                .map(read)
                .buffered(AHEAD)
                .flatten()
                .boxed()
        }))
    }

    /// The rows of one piece, all of them or an error. Any failure has Ballista make the piece again.
    async fn read(
        self: Arc<Self>,
        (piece, expected): (PartitionLocation, usize),
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        let opened = self.open(&piece, schema, context).await;
        let counted = std::future::ready(opened).map_ok(move |rows| {
            stream::try_unfold((rows, 0), move |(mut rows, count)| async move {
                match rows.try_next().await? {
                    Some(batch) => Ok(Some((batch.clone(), (rows, count + batch.num_rows())))),
                    None if count == expected => Ok(None),
                    None => exec_err!("{count} of {expected} rows arrived"),
                }
            })
        });
        counted.try_flatten_stream().inspect_err(move |error| {
            let (ExecutorMetadata { id, host, port, .. }, at) =
                (&piece.executor_meta, &piece.partition_id);
            let why = format!("the worker at {host}:{port} did not deliver its rows: {error}");
            let failure = BallistaError::FetchFailed(id.clone(), at.stage_id, at.partition_id, why);
            self.cause.get_or_init(|| Cause::Starved(failure.into()));
        })
    }

    async fn open(
        &self,
        piece: &PartitionLocation,
        schema: SchemaRef,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (holder, at) = (&piece.executor_meta, &piece.partition_id);
        if holder.id == self.worker && piece.path(&self.shop.folder)?.exists() {
            let (pieces, partitioning) = (
                vec![vec![piece.clone()]],
                Partitioning::UnknownPartitioning(1),
            );
            let reader = ShuffleReaderExec::try_new(at.stage_id, pieces, schema, partitioning)?;
            return reader
                .with_work_dir(self.shop.folder.clone())
                .execute(0, context);
        }
        let mut client = self.client(holder).await?;
        let rows = client
            .fetch_partition(&holder.id, at, piece.file_id, piece.layout(), false)
            .await;
        rows.map_err(BallistaError::into_datafusion)
    }

    async fn client(&self, holder: &ExecutorMetadata) -> Result<BallistaClient> {
        let (membership, host, port) = (
            self.shop.membership.clone(),
            holder.host.clone(),
            holder.port,
        );
        let mut clients = self.clients.lock().await;
        if let Some(client) = clients.get(&holder.id) {
            return Ok(client.clone());
        }
        let connecting = self.shop.network.spawn(async move {
            let address = format!("{host}:{port}");
            let secure = BallistaConfigGrpcEndpoint::new(Arc::new(move |_| {
                Ok(membership.endpoint(&address)?)
            }));
            let (tries, wait_ms, windows) = (1, 0, 0);
            BallistaClient::try_new(
                &host,
                port,
                usize::MAX,
                true,
                Some(secure.into()),
                tries,
                wait_ms,
                windows,
                windows,
            )
            .await
        });
        let connected = connecting
            .await
            .map_err(|error| DataFusionError::External(error.into()))?;
        let client = connected.map_err(BallistaError::into_datafusion)?;
        clients.insert(holder.id.clone(), client.clone());
        Ok(client)
    }
}

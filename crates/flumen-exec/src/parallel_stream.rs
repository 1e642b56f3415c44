//! Spreads the work of one task over the runtime's threads. A task that all rows pass through, such
//! as the last of a sort, would otherwise leave the other cores idle.

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use futures::{Stream, TryStreamExt};
use tokio::runtime::Handle;

/// With this many items under way for each thread, no thread waits for the stream's reader.
const ITEMS_PER_THREAD: usize = 3;
/// More items under way would only take memory, since one task reads them all.
const MAX_ITEMS: usize = 16;

/// Maps a stream with `work`, which runs ahead of the reader on any thread. Results keep the order
/// of their items.
pub(crate) fn map_in_parallel<T: Send + 'static, U: Send + 'static>(
    items: impl Stream<Item = Result<T>>,
    work: impl FnOnce(T) -> Result<U> + Clone + Send + 'static,
) -> impl Stream<Item = Result<U>> {
    let threads = Handle::current().metrics().num_workers();
    let start = move |item| {
        let work = work.clone();
        spawn_on_poll(async move { work(item) })
    };
    items
        .map_ok(start)
        .try_buffered(MAX_ITEMS.min(ITEMS_PER_THREAD * threads))
}

/// Runs `work` as a Tokio task from the first poll on. Dropping the future aborts the task.
pub(crate) async fn spawn_on_poll<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    SpawnedTask::spawn(work)
        .await
        .map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

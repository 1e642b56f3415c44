//! Lends idle cores to work that would otherwise have one: the driver's, or that of a task which all rows pass through.

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use futures::{Stream, TryStreamExt};
use tokio::runtime::Handle;

use crate::engine::cores;
use crate::error::contain;

/// So many items are under way for each thread, which then never waits for their reader.
const AHEAD: usize = 3;
/// More would only take memory, since one task reads them all.
const MAX_AHEAD: usize = 16;

/// What `work` makes of each item, in order, worked out ahead on any thread.
pub(crate) fn side_by_side<T: Send + 'static, U: Send + 'static>(
    items: impl Stream<Item = Result<T>>,
    work: impl FnOnce(T) -> Result<U> + Clone + Send + 'static,
) -> impl Stream<Item = Result<U>> {
    let start = move |item| {
        let work = work.clone();
        spawned(async move { work(item) })
    };
    items
        .map_ok(start)
        .try_buffered(MAX_AHEAD.min(AHEAD * Handle::current().metrics().num_workers()))
}

/// Runs as a task of its own once it is awaited, and ends if it is dropped.
pub(crate) async fn spawned<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    SpawnedTask::spawn(work)
        .await
        .map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

/// What `work` makes of each item, in order, with a share of them on each core. It blocks, as only the driver may.
pub(crate) fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> flumen_graph::Result<U> + Sync,
) -> flumen_graph::Result<Vec<U>> {
    let share = |share: &[T]| {
        contain(|| {
            share
                .iter()
                .map(&work)
                .collect::<flumen_graph::Result<Vec<U>>>()
        })
    };
    if items.len() <= 1 {
        return share(items);
    }
    let (own, others) = items.split_at(items.len().div_ceil(cores()));
    let shares = std::thread::scope(|scope| {
        let helpers: Vec<_> = others
            .chunks(own.len())
            .map(|items| scope.spawn(|| share(items)))
            .collect();
        [share(own)]
            .into_iter()
            .chain(helpers.into_iter().flat_map(|helper| helper.join()))
            .collect::<flumen_graph::Result<Vec<_>>>()
    });
    Ok(shares?.into_iter().flatten().collect())
}

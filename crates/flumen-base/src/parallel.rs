//! A blocking parallel map, for work that the driver does itself, such as sampling and syncing.

use std::num::NonZeroUsize;

use crate::{Error, Result, catch_panic};

/// The number of cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Applies `work` to each item on up to `threads` threads, the caller's among them. Returns the
/// results in order, or the error of the earliest item that failed.
pub fn parallel_map<T: Sync, U: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let map_chunk = |chunk: &[T]| catch_panic(|| chunk.iter().map(&work).collect());
    let mut chunks = items.chunks(items.len().div_ceil(threads).max(1));
    let first_chunk = chunks.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let helpers: Vec<_> = chunks
            .map(|chunk| scope.spawn(|| map_chunk(chunk)))
            .collect();
        let mut results: Vec<U> = map_chunk(first_chunk)?;
        for helper in helpers {
            let died = |_| Error::internal("a thread died");
            results.extend(helper.join().map_err(died)??);
        }
        Ok(results)
    })
}

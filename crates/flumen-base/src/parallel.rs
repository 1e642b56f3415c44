//! A blocking parallel map, for work that the driver does itself, such as sampling and syncing.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use crate::{Error, Result, catch_panic};

/// The number of cores that this process may use.
pub fn cores() -> usize {
    // Each query reads several files of the process's control group.
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
    *CORES
}

/// Applies `work` to each item on up to `threads` threads, of which the caller's is one.
///
/// Returns the results in order, or the error of the earliest item that failed. A panic in `work`
/// becomes an error. Each thread takes one run of adjacent items and stops at its first error; all
/// threads have ended when this returns.
pub fn parallel_map<T: Sync, U: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let map_chunk = |chunk: &[T]| catch_panic(|| chunk.iter().map(&work).collect());
    let chunk_size = items.len().div_ceil(threads.max(1)).max(1);
    let mut chunks = items.chunks(chunk_size);
    let first_chunk = chunks.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let handles: Vec<_> = chunks
            .map(|chunk| scope.spawn(|| map_chunk(chunk)))
            .collect();
        let mut results: Vec<U> = map_chunk(first_chunk)?;
        for handle in handles {
            let chunk_results = handle
                .join()
                .map_err(|_| Error::internal("a thread died"))?;
            results.extend(chunk_results?);
        }
        Ok(results)
    })
}

//! A parallel map over chunks, of which those that need any work tend to be neighbours.

use flumen_base::{Result, cores, parallel_map};

/// As [`parallel_map`] on every core, but the items are dealt to the threads in turn.
pub(super) fn balanced_map<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let threads = cores();
    let mut places = Vec::from_iter(0..items.len());
    places.sort_by_key(|place| place % threads);
    let mut results = parallel_map(&places, threads, |&place| Ok((place, work(&items[place])?)))?;
    results.sort_by_key(|(place, _)| *place);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

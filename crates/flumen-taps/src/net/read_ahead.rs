//! A [`Source`] over ranged requests, which prefetches for sequential readers.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use flumen_base::{Error, Result, cores};
use futures::future::BoxFuture;

use super::runtime::NetworkTask;
use crate::Source;

const MIN_REQUEST_SIZE: u64 = 64 << 10;
/// The usual part size of multipart uploads. Some stores load every part that a range touches in
/// full, so no request crosses a multiple of this.
const MAX_REQUEST_SIZE: u64 = 8 << 20;
const MAX_PREFETCH: u64 = 2 * MAX_REQUEST_SIZE;

type FetchFn = dyn Fn(Range<u64>) -> BoxFuture<'static, io::Result<Bytes>> + Send + Sync;

/// Reads a remote file by ranged requests.
///
/// An isolated read fetches little more than it asks for. The further a reader continues in
/// sequence, the more is fetched ahead of it, in parallel. Several readers may be at different
/// places in the file at once, and each has its own [`ReadWindow`].
pub(crate) struct ReadAhead {
    size: u64,
    fetch: Box<FetchFn>,
    /// The most recently used window is last.
    windows: Mutex<VecDeque<ReadWindow>>,
    max_windows: usize,
}

/// The adjacent ranges that have been requested around one sequential reader.
struct ReadWindow {
    /// Where the reader began.
    start: u64,
    /// The end of the last range that was requested.
    end: u64,
    ranges: VecDeque<Arc<FetchedRange>>,
}

struct FetchedRange {
    range: Range<u64>,
    /// The first access waits for the request, which is already running.
    bytes: LazyLock<Result<Bytes>, Box<dyn FnOnce() -> Result<Bytes> + Send>>,
}

impl ReadAhead {
    pub fn new<F>(size: u64, fetch: impl Fn(Range<u64>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Bytes>> + Send + 'static,
    {
        let max_windows = 2 * cores();
        Self {
            size,
            fetch: Box::new(move |range| Box::pin(fetch(range))),
            windows: Mutex::default(),
            max_windows,
        }
    }

    /// Returns the range in which `wanted` starts, and requests the ranges that will be needed
    /// next.
    fn prefetch(&self, wanted: Range<u64>) -> Arc<FetchedRange> {
        let mut windows = self.windows.lock().unwrap();
        let position = windows.iter().rposition(|window| {
            (window.ranges[0].range.start..=window.end).contains(&wanted.start)
        });
        let existing = position.and_then(|position| windows.remove(position));
        let mut window = existing.unwrap_or_else(|| ReadWindow {
            start: wanted.start,
            end: wanted.start,
            ranges: VecDeque::new(),
        });

        // Both the distance ahead and the size of a request grow with what has been read so far.
        let read_so_far = wanted.start - window.start;
        let goal = (wanted.end + read_so_far)
            .min(wanted.start + MAX_PREFETCH)
            .min(self.size);
        let request_size = (wanted.end - window.start).clamp(MIN_REQUEST_SIZE, MAX_REQUEST_SIZE);
        while window.end < goal {
            let part_end = (window.end + 1).next_multiple_of(MAX_REQUEST_SIZE);
            let range = window.end..self.size.min(window.end + request_size).min(part_end);
            window.end = range.end;
            window.ranges.push_back(Arc::new(self.request(range)));
        }

        // One range behind the reader is kept, in case it steps back to the start of a record.
        let is_behind = |fetched: &Arc<FetchedRange>| fetched.range.end <= wanted.start;
        while window.ranges.get(1).is_some_and(is_behind) {
            window.ranges.pop_front();
        }
        let current = if is_behind(&window.ranges[0]) { 1 } else { 0 };
        let fetched = window.ranges[current].clone();

        if windows.len() == self.max_windows {
            windows.pop_front();
        }
        windows.push_back(window);
        fetched
    }

    fn request(&self, range: Range<u64>) -> FetchedRange {
        let task = NetworkTask::spawn((self.fetch)(range.clone()));
        let length = range.end - range.start;
        let wait = move || {
            let bytes = task.wait()?;
            if bytes.len() as u64 != length {
                return Err(Error::io(format!(
                    "the server sent {} bytes when asked for {length}",
                    bytes.len()
                )));
            }
            Ok(bytes)
        };
        FetchedRange {
            range,
            bytes: LazyLock::new(Box::new(wait)),
        }
    }
}

impl Source for ReadAhead {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            let fetched = self.prefetch(offset..offset + buffer.len() as u64);
            // A failed range is forgotten, so that a later read requests it again.
            let bytes = (*fetched.bytes)
                .clone()
                .inspect_err(|_| self.windows.lock().unwrap().clear())?;
            let bytes = &bytes[(offset - fetched.range.start) as usize..];
            let (filled, rest) = buffer.split_at_mut(bytes.len().min(buffer.len()));
            filled.copy_from_slice(&bytes[..filled.len()]);
            offset += filled.len() as u64;
            buffer = rest;
        }
        Ok(())
    }
}

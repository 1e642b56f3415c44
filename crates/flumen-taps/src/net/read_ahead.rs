//! Turning ranged requests into a [`Source`] that keeps a forward reader fed.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use flumen_base::{Error, Result};
use futures::future::BoxFuture;

use super::runtime::Task;
use crate::Source;

const MIN_PIECE: u64 = 64 << 10;
/// The usual size of the parts that stores keep. Some fetch every part that a range touches whole.
const MAX_PIECE: u64 = 8 << 20;
const MAX_AHEAD: u64 = 2 * MAX_PIECE;

type Fetch = dyn Fn(Range<u64>) -> BoxFuture<'static, io::Result<Bytes>> + Send + Sync;

/// A lone read fetches little more than it asks for. The further reads go on from it, the more is fetched ahead of
/// them, in parallel. Several readers may be at different places at once.
pub(crate) struct ReadAhead {
    size: u64,
    fetch: Box<Fetch>,
    /// The most recently used is last.
    runs: Mutex<VecDeque<Run>>,
    max_runs: usize,
}

/// The adjoining pieces around one reader.
struct Run {
    start: u64,
    end: u64,
    pieces: VecDeque<Arc<Piece>>,
}

struct Piece {
    range: Range<u64>,
    bytes: LazyLock<Result<Bytes>, Box<dyn FnOnce() -> Result<Bytes> + Send>>,
}

impl ReadAhead {
    pub fn new<F>(size: u64, fetch: impl Fn(Range<u64>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Bytes>> + Send + 'static,
    {
        let max_runs = 2 * std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            size,
            fetch: Box::new(move |range| Box::pin(fetch(range))),
            runs: Mutex::default(),
            max_runs,
        }
    }

    /// The piece in which `wanted` starts. Those that will be needed after it are on their way.
    fn piece(&self, wanted: Range<u64>) -> Arc<Piece> {
        let mut runs = self.runs.lock().unwrap();
        let at = runs
            .iter()
            .rposition(|run| (run.pieces[0].range.start..=run.end).contains(&wanted.start));
        let new = || Run {
            start: wanted.start,
            end: wanted.start,
            pieces: VecDeque::new(),
        };
        let mut run = at.and_then(|at| runs.remove(at)).unwrap_or_else(new);

        let goal = (wanted.end + (wanted.start - run.start))
            .min(wanted.start + MAX_AHEAD)
            .min(self.size);
        let length = (wanted.end - run.start).clamp(MIN_PIECE, MAX_PIECE);
        while run.end < goal {
            let part_end = (run.end + 1).next_multiple_of(MAX_PIECE);
            let range = run.end..self.size.min(run.end + length).min(part_end);
            run.end = range.end;
            run.pieces.push_back(Arc::new(self.start(range)));
        }
        // The piece before stays, for a reader that steps back to the start of a record.
        while run
            .pieces
            .get(1)
            .is_some_and(|piece| piece.range.end <= wanted.start)
        {
            run.pieces.pop_front();
        }
        let piece = run.pieces[usize::from(run.pieces[0].range.end <= wanted.start)].clone();
        if runs.len() == self.max_runs {
            runs.pop_front();
        }
        runs.push_back(run);
        piece
    }

    fn start(&self, range: Range<u64>) -> Piece {
        let (task, length) = (
            Task::spawn((self.fetch)(range.clone())),
            range.end - range.start,
        );
        let wait = move || match task.wait()? {
            bytes if bytes.len() as u64 == length => Ok(bytes),
            bytes => Err(Error::io(format!(
                "the server sent {} bytes when asked for {length}",
                bytes.len()
            ))),
        };
        Piece {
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
            let piece = self.piece(offset..offset + buffer.len() as u64);
            // Forgetting a failure lets a later read try afresh.
            let bytes = (*piece.bytes)
                .clone()
                .inspect_err(|_| self.runs.lock().unwrap().clear())?;
            let bytes = &bytes[(offset - piece.range.start) as usize..];
            let (filled, rest) = buffer.split_at_mut(bytes.len().min(buffer.len()));
            filled.copy_from_slice(&bytes[..filled.len()]);
            offset += filled.len() as u64;
            buffer = rest;
        }
        Ok(())
    }
}

//! Reads the rows of a query with a binary `COPY`.

use std::pin::Pin;

use flumen_base::{Error, Result};
use futures::channel::mpsc::{self, Receiver};
use futures::executor::block_on;
use futures::{SinkExt, StreamExt};
use tokio::task::AbortHandle;
use tokio_postgres::CopyOutStream;

use super::decode::{RowDecoder, WireType};
use super::session::{Session, to_error};
use crate::connector::SegmentBatch;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: u64 = 16 << 20;
/// So many batches wait for the reader, so that the server goes on while that is busy.
const BATCHES_AHEAD: usize = 2;

/// The rows of a query, a batch at a time.
pub(super) struct CopyReader {
    /// Each batch, and whether it is the last.
    batches: Receiver<Result<(SegmentBatch, bool)>>,
    closer: AbortHandle,
    has_ended: bool,
}

impl CopyReader {
    /// Starts `SELECT columns` followed by `rest`, which must call its rows `t`.
    pub(super) fn start(
        session: &Session,
        columns: Vec<(String, WireType)>,
        rest: &str,
    ) -> Result<Self> {
        let list = Vec::from_iter(columns.iter().map(|(name, wire)| wire.select(name)));
        let mut stream = Box::pin(session.copy_out(&format!("SELECT {} {rest}", list.join(", ")))?);
        let mut decoder = RowDecoder::new(columns);
        let (mut sender, batches) = mpsc::channel(BATCHES_AHEAD);
        session.thread.spawn_stream(async move {
            loop {
                let batch = receive_batch(stream.as_mut(), &mut decoder).await;
                let has_more = matches!(batch, Ok((_, false)));
                if sender.send(batch).await.is_err() || !has_more {
                    break;
                }
            }
        });
        Ok(Self {
            batches,
            closer: session.thread.closer(),
            has_ended: false,
        })
    }

    pub(super) fn next_batch(&mut self, session: &Session) -> Result<Option<SegmentBatch>> {
        if self.has_ended {
            return Ok(None);
        }
        let next = block_on(self.batches.next());
        let next = next.ok_or_else(|| Error::internal("a connection's thread died"))?;
        let (batch, is_last) = next.map_err(|error| session.redact(&error))?;
        self.has_ended = is_last;
        Ok(Some(batch))
    }
}

impl Drop for CopyReader {
    fn drop(&mut self) {
        // Otherwise the server would send all the rest.
        if !self.has_ended {
            self.closer.abort();
        }
    }
}

async fn receive_batch(
    mut stream: Pin<&mut CopyOutStream>,
    decoder: &mut RowDecoder,
) -> Result<(SegmentBatch, bool)> {
    let mut rows = 0;
    let mut bytes = 0;
    let mut is_last = false;
    // The server sends each row as a message of its own.
    while rows < BATCH_ROWS && bytes < BATCH_BYTES {
        let Some(message) = stream.next().await else {
            is_last = true;
            break;
        };
        let message = message.map_err(|error| to_error(&error))?;
        bytes += message.len() as u64;
        rows += usize::from(decoder.push(&message)?);
    }
    let batch = SegmentBatch {
        columns: decoder.finish()?,
        rows,
        bytes,
        numbers: None,
    };
    Ok((batch, is_last))
}

//! Decompresses a text on a second thread. A compressed file cannot be split, so this is the only
//! parallelism that its task can have.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, sync_channel};

const CHUNK_BYTES: u64 = 256 << 10;
const CHUNKS_AHEAD: usize = 4;

/// Yields the bytes of another reader, and then its error if it has one, reading ahead on a thread.
pub(super) struct ReadAheadThread {
    /// An empty chunk marks the end.
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl ReadAheadThread {
    pub fn spawn(mut reader: Box<dyn Read + Send>) -> io::Result<Self> {
        let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
        let produce = move || {
            loop {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
                let read = reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
                if !chunk.is_empty() {
                    sender.send(Ok(chunk))?;
                }
                if !matches!(read, Ok(1..)) {
                    return sender.send(read.map(|_| Vec::new()));
                }
            }
        };
        std::thread::Builder::new()
            .name("flumen-unpack".into())
            .spawn(produce)?;
        Ok(Self {
            chunks,
            chunk: io::Cursor::default(),
            has_ended: false,
        })
    }
}

impl Read for ReadAheadThread {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_ended && self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let chunk = self
                .chunks
                .recv()
                .map_err(|_| io::Error::other("the unpacking stopped before the end"))??;
            self.has_ended = chunk.is_empty();
            self.chunk = io::Cursor::new(chunk);
        }
        self.chunk.read(buffer)
    }
}

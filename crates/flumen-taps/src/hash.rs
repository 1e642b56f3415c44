//! Hashing files as they are read or written. A content hash is made of the hashes of fixed blocks,
//! so tasks can hash their splits in parallel.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use flumen_base::{BLOCK_SIZE, BlockHash, ContentHash, Result};
use twox_hash::XxHash3_128;

use crate::Source;

/// Hashes the first `length` bytes of a file. Comparing the result with an earlier hash shows
/// whether the file has only been appended to.
pub fn hash_prefix(source: &dyn Source, length: u64) -> Result<ContentHash> {
    let mut buffer = Vec::new();
    let mut blocks = Vec::new();
    for index in 0..length.div_ceil(BLOCK_SIZE) {
        blocks.push(BlockHasher::new(index, length).finish(source, &mut buffer)?);
    }
    Ok(ContentHash::of_blocks(blocks))
}

/// A [`Source`] that hashes a range of a file from the reads that pass through it, while the bytes
/// are still in the CPU's cache.
pub struct HashingSource {
    source: Arc<dyn Source>,
    first_block: u64,
    blocks: Vec<Mutex<BlockHasher>>,
}

impl HashingSource {
    /// Hashes the blocks that start in `owned`. If ranges cover a file without overlap, their lists
    /// of blocks concatenate to the file's.
    pub fn new(source: Arc<dyn Source>, owned: Range<u64>) -> Self {
        let size = source.size();
        let first_block = owned.start.min(size).div_ceil(BLOCK_SIZE);
        let end = owned.end.min(size).div_ceil(BLOCK_SIZE);
        Self {
            source,
            first_block,
            blocks: (first_block..end)
                .map(|index| Mutex::new(BlockHasher::new(index, size)))
                .collect(),
        }
    }

    /// Returns the hashes of the owned blocks, after reading any bytes that have not passed through
    /// in order.
    pub fn finish(&self) -> Result<Vec<BlockHash>> {
        let mut buffer = Vec::new();
        self.blocks
            .iter()
            .map(|block| block.lock().unwrap().finish(&*self.source, &mut buffer))
            .collect()
    }
}

impl Source for HashingSource {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.source.read_at(offset, buffer)?;
        let position =
            |block: u64| (block.saturating_sub(self.first_block) as usize).min(self.blocks.len());
        let start = position(offset / BLOCK_SIZE);
        let end = position((offset + buffer.len() as u64).div_ceil(BLOCK_SIZE));
        for block in &self.blocks[start..end] {
            block.lock().unwrap().update(offset, buffer);
        }
        Ok(())
    }
}

/// Hashes a file as it is written.
#[derive(Default)]
pub(crate) struct StreamHasher {
    blocks: Vec<BlockHash>,
    current: XxHash3_128,
    pub size: u64,
}

impl StreamHasher {
    pub fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = (BLOCK_SIZE - self.size % BLOCK_SIZE) as usize;
            let (taken, rest) = bytes.split_at(room.min(bytes.len()));
            self.current.write(taken);
            self.size += taken.len() as u64;
            if taken.len() == room {
                self.blocks
                    .push(BlockHash(std::mem::take(&mut self.current).finish_128()));
            }
            bytes = rest;
        }
    }

    pub fn finish(&self) -> ContentHash {
        let last =
            (!self.size.is_multiple_of(BLOCK_SIZE)).then(|| BlockHash(self.current.finish_128()));
        ContentHash::of_blocks(self.blocks.iter().chain(&last))
    }
}

/// The progress of hashing one block.
enum BlockHasher {
    Partial {
        /// The offsets in the file that have not been hashed yet.
        remaining: Range<u64>,
        /// The state of a streaming hash. A block that arrives in one read never needs one.
        hasher: Option<Box<XxHash3_128>>,
    },
    Done(BlockHash),
}

impl BlockHasher {
    fn new(index: u64, file_size: u64) -> Self {
        Self::Partial {
            remaining: index * BLOCK_SIZE..file_size.min((index + 1) * BLOCK_SIZE),
            hasher: None,
        }
    }

    /// Hashes whatever part of `bytes`, read at `offset`, continues this block.
    fn update(&mut self, offset: u64, bytes: &[u8]) {
        let Self::Partial { remaining, hasher } = self else {
            return;
        };
        let end = remaining.end.min(offset + bytes.len() as u64);
        if !(offset..end).contains(&remaining.start) {
            return;
        }
        let bytes = &bytes[(remaining.start - offset) as usize..(end - offset) as usize];
        remaining.start = end;
        if remaining.is_empty() && hasher.is_none() {
            *self = Self::Done(BlockHash(XxHash3_128::oneshot(bytes)));
            return;
        }
        let hasher = hasher.get_or_insert_default();
        hasher.write(bytes);
        if remaining.is_empty() {
            *self = Self::Done(BlockHash(hasher.finish_128()));
        }
    }

    fn finish(&mut self, source: &dyn Source, buffer: &mut Vec<u8>) -> Result<BlockHash> {
        loop {
            let remaining = match self {
                Self::Done(hash) => return Ok(*hash),
                Self::Partial { remaining, .. } => remaining.clone(),
            };
            buffer.resize((remaining.end - remaining.start) as usize, 0);
            source.read_at(remaining.start, buffer)?;
            self.update(remaining.start, buffer);
        }
    }
}

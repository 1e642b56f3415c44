//! Content hashes, made of the hashes of fixed blocks so that splits can work them out in parallel.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use flumen_base::{BLOCK_SIZE, BlockHash, ContentHash, Result};
use twox_hash::XxHash3_128;

use crate::Source;

/// The hash that `source` had when it was `length` bytes long, if it has only grown since.
pub fn hash_prefix(source: &dyn Source, length: u64) -> Result<ContentHash> {
    let mut buffer = Vec::new();
    let blocks = (0..length.div_ceil(BLOCK_SIZE))
        .map(|index| Block::new(index, length).finish(source, &mut buffer));
    Ok(ContentHash::of_blocks(blocks.collect::<Result<Vec<_>>>()?))
}

/// A [`Source`] that hashes its share of a file from the reads that pass through it, while they are in cache.
pub struct Hashing {
    source: Arc<dyn Source>,
    first: u64,
    blocks: Vec<Mutex<Block>>,
}

impl Hashing {
    /// Hashes the blocks that start in `owned`. Ranges that tile a file give block lists that concatenate.
    pub fn new(source: Arc<dyn Source>, owned: Range<u64>) -> Self {
        let size = source.size();
        let [first, end] =
            [owned.start, owned.end].map(|offset| offset.min(size).div_ceil(BLOCK_SIZE));
        Self {
            source,
            first,
            blocks: (first..end)
                .map(|index| Mutex::new(Block::new(index, size)))
                .collect(),
        }
    }

    /// The hashes of the owned blocks. It reads only what has not passed through in order.
    pub fn finish(&self) -> Result<Vec<BlockHash>> {
        let mut buffer = Vec::new();
        self.blocks
            .iter()
            .map(|block| block.lock().unwrap().finish(&*self.source, &mut buffer))
            .collect()
    }
}

impl Source for Hashing {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.source.read_at(offset, buffer)?;
        let touched = [
            offset / BLOCK_SIZE,
            (offset + buffer.len() as u64).div_ceil(BLOCK_SIZE),
        ];
        let [start, end] =
            touched.map(|index| (index.saturating_sub(self.first) as usize).min(self.blocks.len()));
        for block in &self.blocks[start..end] {
            block.lock().unwrap().absorb(offset, buffer);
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

enum Block {
    Open {
        unseen: Range<u64>,
        seen: Option<Box<XxHash3_128>>,
    },
    Done(BlockHash),
}

impl Block {
    fn new(index: u64, file_size: u64) -> Self {
        Self::Open {
            unseen: index * BLOCK_SIZE..file_size.min((index + 1) * BLOCK_SIZE),
            seen: None,
        }
    }

    /// Takes from `bytes`, which lie at `offset`, whatever continues this block.
    fn absorb(&mut self, offset: u64, bytes: &[u8]) {
        let Self::Open { unseen, seen } = self else {
            return;
        };
        let end = unseen.end.min(offset + bytes.len() as u64);
        if !(offset..end).contains(&unseen.start) {
            return;
        }
        let bytes = &bytes[(unseen.start - offset) as usize..(end - offset) as usize];
        unseen.start = end;
        if unseen.is_empty() && seen.is_none() {
            *self = Self::Done(BlockHash(XxHash3_128::oneshot(bytes)));
            return;
        }
        let hasher = seen.get_or_insert_default();
        hasher.write(bytes);
        if unseen.is_empty() {
            *self = Self::Done(BlockHash(hasher.finish_128()));
        }
    }

    fn finish(&mut self, source: &dyn Source, buffer: &mut Vec<u8>) -> Result<BlockHash> {
        loop {
            let unseen = match self {
                Self::Done(hash) => return Ok(*hash),
                Self::Open { unseen, .. } => unseen.clone(),
            };
            buffer.resize((unseen.end - unseen.start) as usize, 0);
            source.read_at(unseen.start, buffer)?;
            self.absorb(unseen.start, buffer);
        }
    }
}

//! Hashes a file's bytes as they are once decompressed, whole or up to some lengths.

use std::io::{self, Read};

use flumen_base::{BLOCK_SIZE, BlockHash, ContentHash, Result};
use flumen_schemes::Schemes;
use twox_hash::XxHash3_128;

use super::access::FileAccess;
use super::segment::FileSegment;
use crate::io::CountingInput;

/// What [`hash_decoded`] has found.
pub(super) struct DecodedHashes {
    /// The hash of the bytes that were read, and how many they are.
    pub(super) whole: (ContentHash, u64),
    /// The hash of the bytes before each of the lengths at which a line ends.
    pub(super) prefixes: Vec<ContentHash>,
}

/// Reads a file for its hashes. If there are `lengths`, which ascend, it stops soon after the last.
pub(super) fn hash_decoded(
    access: &FileAccess,
    file: &FileSegment,
    lengths: &[u64],
) -> Result<DecodedHashes> {
    let input = CountingInput::new(access.services.taps.open(&file.listed)?);
    let bytes = Schemes::decompress(&(input.clone() as _), file.member.as_ref())?;
    let hashes = hash_stream(bytes, lengths);
    access.count_bytes(input.bytes_read());
    Ok(hashes?)
}

fn hash_stream(mut bytes: impl Read, lengths: &[u64]) -> io::Result<DecodedHashes> {
    let hash_block = |block: &[u8]| BlockHash(XxHash3_128::oneshot(block));
    let mut waiting = lengths.iter().copied().peekable();
    let mut prefixes = Vec::new();
    let mut blocks = Vec::new();
    let mut block = Vec::with_capacity(BLOCK_SIZE as usize);
    let mut start = 0;
    let mut byte_before_block = None;
    while lengths.is_empty() || waiting.peek().is_some() {
        block.clear();
        if (&mut bytes).take(BLOCK_SIZE).read_to_end(&mut block)? == 0 {
            break;
        }
        let end = start + block.len() as u64;
        while let Some(length) = waiting.next_if(|&length| length < end) {
            let (before, after) = block.split_at((length - start) as usize);
            let last = before.last().copied().or(byte_before_block);
            // Otherwise the last record has become another, as `12` becomes `125`.
            if last == Some(b'\n') || matches!(after[0], b'\r' | b'\n') {
                let partial = (!before.is_empty()).then(|| hash_block(before));
                prefixes.push(ContentHash::of_blocks(blocks.iter().chain(&partial)));
            }
        }
        blocks.push(hash_block(&block));
        byte_before_block = block.last().copied();
        start = end;
    }
    Ok(DecodedHashes {
        whole: (ContentHash::of_blocks(blocks), start),
        prefixes,
    })
}

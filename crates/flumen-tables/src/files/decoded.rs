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
    /// The hash of the bytes before each of the lengths.
    pub(super) prefixes: Vec<ContentHash>,
}

/// Reads a file for its hashes. If there are `lengths`, which ascend, it stops soon after the last.
pub(super) fn hash_decoded(
    access: &FileAccess,
    file: &FileSegment,
    lengths: &[u64],
) -> Result<DecodedHashes> {
    read_decoded(access, file, |bytes| hash_stream(bytes, lengths))
}

/// Whether the byte before or after `length` is a line break.
pub(super) fn ends_line(access: &FileAccess, file: &FileSegment, length: u64) -> Result<bool> {
    read_decoded(access, file, |bytes| {
        io::copy(&mut bytes.take(length.saturating_sub(1)), &mut io::sink())?;
        let mut around = [0; 2];
        bytes.read_exact(&mut around)?;
        Ok(matches!(around, [b'\n', _] | [_, b'\r' | b'\n']))
    })
}

fn read_decoded<T>(
    access: &FileAccess,
    file: &FileSegment,
    read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> Result<T> {
    let input = CountingInput::new(access.services.taps.open(&file.listed)?);
    let mut bytes = Schemes::decompress(&(input.clone() as _), file.member.as_deref())?;
    let found = read(&mut bytes);
    access.count_bytes(input.bytes_read());
    Ok(found?)
}

fn hash_stream(mut bytes: impl Read, lengths: &[u64]) -> io::Result<DecodedHashes> {
    let hash_block = |block: &[u8]| BlockHash(XxHash3_128::oneshot(block));
    let mut waiting = lengths.iter().copied().peekable();
    let mut prefixes = Vec::new();
    let mut blocks = Vec::new();
    let mut block = Vec::with_capacity(BLOCK_SIZE as usize);
    let mut start = 0;
    while lengths.is_empty() || waiting.peek().is_some() {
        block.clear();
        if (&mut bytes).take(BLOCK_SIZE).read_to_end(&mut block)? == 0 {
            break;
        }
        let end = start + block.len() as u64;
        while let Some(length) = waiting.next_if(|&length| length < end) {
            let before = &block[..(length - start) as usize];
            let partial = (!before.is_empty()).then(|| hash_block(before));
            prefixes.push(ContentHash::of_blocks(blocks.iter().chain(&partial)));
        }
        blocks.push(hash_block(&block));
        start = end;
    }
    Ok(DecodedHashes {
        whole: (ContentHash::of_blocks(blocks), start),
        prefixes,
    })
}

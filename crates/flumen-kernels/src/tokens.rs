//! Cuts texts into tokens, finding the separators of 64 bytes at a time.

use arrow::array::{Array, StringArray};
use arrow::buffer::OffsetBuffer;

use crate::ByteSet;

/// The bytes that are looked at together, one for each bit of a word.
const STRIDE: usize = 64;
/// Most tokens are no longer, and a copy of a fixed length is a single move.
const SHORT: usize = 16;

/// The tokens of some texts.
#[derive(Debug)]
pub struct Tokens {
    /// For each token, the text that it is of.
    pub parents: Vec<u32>,
    /// The tokens, in order.
    pub tokens: StringArray,
}

/// The runs of bytes between `separators`, which are ASCII, so that no character is cut.
pub fn tokens(texts: &StringArray, separators: &ByteSet) -> Tokens {
    let (offsets, all) = (texts.value_offsets(), texts.value_data());
    let mut out =
        Output { bytes: vec![0; (offsets[texts.len()] - offsets[0]) as usize + SHORT], ends: vec![0], length: 0 };
    let mut parents = Vec::new();
    for (row, &[start, end]) in offsets.array_windows().enumerate().filter(|(row, _)| texts.is_valid(*row)) {
        let (mut token, end) = (start as usize, end as usize);
        for (chunk, base) in all[token..end].chunks(STRIDE).zip((token..).step_by(STRIDE)) {
            let mut found =
                chunk.iter().rev().fold(0u64, |bits, &byte| bits << 1 | u64::from(separators.contains(byte)));
            while found != 0 {
                let separator = base + found.trailing_zeros() as usize;
                out.push(all, token, separator);
                (token, found) = (separator + 1, found & (found - 1));
            }
        }
        out.push(all, token, end);
        parents.resize(out.ends.len() - 1, row as u32);
    }
    out.bytes.truncate(out.length);
    Tokens { parents, tokens: StringArray::new(OffsetBuffer::new(out.ends.into()), out.bytes.into(), None) }
}

struct Output {
    /// With room after `length` for a short copy to run over.
    bytes: Vec<u8>,
    ends: Vec<i32>,
    length: usize,
}

impl Output {
    #[inline(always)]
    fn push(&mut self, all: &[u8], start: usize, end: usize) {
        let length = end - start;
        match all[start..].first_chunk::<SHORT>() {
            _ if length == 0 => return,
            Some(short) if length <= SHORT => self.bytes[self.length..][..SHORT].copy_from_slice(short),
            _ => self.bytes[self.length..][..length].copy_from_slice(&all[start..end]),
        }
        self.length += length;
        self.ends.push(self.length as i32);
    }
}

//! Splits texts into tokens, finding the separators of 64 bytes at a time.

use arrow::array::{Array, StringArray};
use arrow::buffer::OffsetBuffer;

use super::byte_set::ByteSet;
use crate::text::short_copy::copy_short;

/// How many bytes are searched at once: one for each bit of a `u64`.
const STRIDE: usize = 64;
/// The length up to which a token is copied with a single move.
const SHORT: usize = 16;
/// The bytes of input expected for each token, for the first allocation.
const TYPICAL_TOKEN_BYTES: usize = 4;

/// The tokens of some texts.
#[derive(Debug)]
pub struct Tokens {
    /// For each token, the row of the text that it came from.
    pub parents: Vec<u32>,
    /// The tokens, in order.
    pub tokens: StringArray,
}

/// Splits each text at `separators`, and leaves out empty tokens. The separators are ASCII, so no
/// character is cut.
pub fn tokens(texts: &StringArray, separators: &ByteSet) -> Tokens {
    let offsets = texts.value_offsets();
    let all = texts.value_data();
    let total = (offsets[texts.len()] - offsets[0]) as usize;
    let mut parents = Vec::with_capacity(total / TYPICAL_TOKEN_BYTES);
    let mut ends = Vec::with_capacity(total / TYPICAL_TOKEN_BYTES);
    let mut bytes = vec![0; total + SHORT];
    ends.push(0);
    let mut out = TokenBuffers {
        bytes: &mut bytes,
        ends: &mut ends,
        length: 0,
    };
    for (row, &[start, end]) in offsets.array_windows().enumerate() {
        if texts.is_null(row) {
            continue;
        }
        let mut token_start = start as usize;
        let end = end as usize;
        for (chunk, base) in all[token_start..end]
            .chunks(STRIDE)
            .zip((token_start..).step_by(STRIDE))
        {
            let mut found = separators.member_mask(&all[base..], chunk.len());
            while found != 0 {
                let separator = base + found.trailing_zeros() as usize;
                out.push(all, token_start, separator);
                token_start = separator + 1;
                found = found & (found - 1);
            }
        }
        out.push(all, token_start, end);
        parents.resize(out.ends.len() - 1, row as u32);
    }
    let length = out.length;
    bytes.truncate(length);
    #[expect(unsafe_code, reason = "the text has been checked once already")]
    // SAFETY: each token was cut from UTF-8 at ASCII bytes, so it is UTF-8, and `ends` rise from 0
    // by their lengths.
    let tokens = unsafe {
        StringArray::new_unchecked(OffsetBuffer::new_unchecked(ends.into()), bytes.into(), None)
    };
    Tokens { parents, tokens }
}

/// The buffers of the array of tokens.
struct TokenBuffers<'a> {
    /// Has [`SHORT`] spare bytes at its end, for a copy to run over into.
    bytes: &'a mut [u8],
    ends: &'a mut Vec<i32>,
    length: usize,
}

impl TokenBuffers<'_> {
    #[inline(always)]
    fn push(&mut self, all: &[u8], start: usize, end: usize) {
        let length = end - start;
        if length == 0 {
            return;
        }
        copy_short::<SHORT>(&mut self.bytes[self.length..], &all[start..], length);
        self.length += length;
        self.ends.push(self.length as i32);
    }
}

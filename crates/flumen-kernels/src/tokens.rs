//! Cuts texts into tokens, finding the separators of 64 bytes at a time.

use arrow::array::{Array, StringArray};
use arrow::buffer::OffsetBuffer;

use crate::ByteSet;

/// The bytes that are looked at together, one for each bit of a word.
const STRIDE: usize = 64;
/// Most tokens are no longer, and a copy of a fixed length is a single move.
const SHORT: usize = 16;
/// Room is made for a token in every so many bytes.
const TYPICAL: usize = 4;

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
    let bytes = (offsets[texts.len()] - offsets[0]) as usize;
    let (mut parents, mut ends) = (
        Vec::with_capacity(bytes / TYPICAL),
        Vec::with_capacity(bytes / TYPICAL),
    );
    let mut bytes = vec![0; bytes + SHORT];
    ends.push(0);
    let mut out = Output {
        bytes: &mut bytes,
        ends: &mut ends,
        length: 0,
    };
    for (row, &[start, end]) in offsets
        .array_windows()
        .enumerate()
        .filter(|(row, _)| texts.is_valid(*row))
    {
        let (mut token, end) = (start as usize, end as usize);
        for (chunk, base) in all[token..end]
            .chunks(STRIDE)
            .zip((token..).step_by(STRIDE))
        {
            let mut found = separators.among(&all[base..], chunk.len());
            while found != 0 {
                let separator = base + found.trailing_zeros() as usize;
                out.push(all, token, separator);
                (token, found) = (separator + 1, found & (found - 1));
            }
        }
        out.push(all, token, end);
        parents.resize(out.ends.len() - 1, row as u32);
    }
    let length = out.length;
    bytes.truncate(length);
    #[expect(unsafe_code, reason = "the text has been checked once already")]
    // SAFETY: each token was cut from UTF-8 at ASCII bytes, so it is UTF-8, and `ends` rise from 0 by their lengths.
    let tokens = unsafe {
        StringArray::new_unchecked(OffsetBuffer::new_unchecked(ends.into()), bytes.into(), None)
    };
    Tokens { parents, tokens }
}

struct Output<'a> {
    /// With room after `length` for a short copy to run over.
    bytes: &'a mut [u8],
    ends: &'a mut Vec<i32>,
    length: usize,
}

impl Output<'_> {
    #[inline(always)]
    fn push(&mut self, all: &[u8], start: usize, end: usize) {
        let length = end - start;
        if length == 0 {
            return;
        }
        // With a copy in each of two branches, the compiler would make one call of both.
        let (room, short) = (
            &mut self.bytes[self.length..],
            all[start..].first_chunk::<SHORT>(),
        );
        room[..SHORT].copy_from_slice(short.unwrap_or(&[0; SHORT]));
        if length > SHORT || short.is_none() {
            room[..length].copy_from_slice(&all[start..end]);
        }
        self.length += length;
        self.ends.push(self.length as i32);
    }
}

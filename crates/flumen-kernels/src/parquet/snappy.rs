//! Decompresses Snappy's raw format, as far as its output is wanted.
//!
//! A column of numbers or short texts compresses to literals and copies of a few bytes each, in an
//! order that no processor predicts. The inner loop therefore handles both without a branch, by
//! moving a fixed number of bytes from either the input or the output.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use super::DamagedPage;
use super::runs::{little_endian, varint};

/// How many bytes the inner loop moves for each element.
const SHORT: usize = 32;
/// The longest copy. The output has this much spare room, so that it can be overshot.
const MAX_COPY: usize = 64;
/// After an element that the vector loop refuses, this much output is left to the plain loop, since
/// such elements come in crowds.
const PLAIN_STRETCH: usize = 512;

/// For each tag, the element's length in the low byte, and the high bits of a copy's distance
/// above it. The length is 255 if the inner loop cannot take the element.
static ELEMENTS: [u16; 256] = {
    let mut table = [0; 256];
    let mut tag = 0;
    while tag < 256 {
        table[tag as usize] = match tag & 3 {
            1 => (4 + (tag >> 2 & 7)) | tag >> 5 << 8,
            0 | 2 if tag >> 2 < SHORT as u16 => 1 + (tag >> 2),
            _ => 255,
        };
        tag += 1;
    }
    table
};

/// The progress of decompressing one input.
#[derive(Debug, Default)]
pub struct SnappyDecoder {
    /// The position in the input of the next element.
    read: usize,
    /// The length of the whole output.
    len: usize,
}

impl SnappyDecoder {
    /// Reads the length at the start of `input`.
    pub fn new(input: &[u8]) -> Result<Self, DamagedPage> {
        let (len, read) = varint(input, 0)?;
        // The densest element is a copy of three bytes.
        if len / MAX_COPY > input.len() / 3 {
            return Err(DamagedPage);
        }
        Ok(Self { read, len })
    }

    /// The length of the whole output.
    pub fn output_len(&self) -> usize {
        self.len
    }

    /// Extends `output` to at least `wanted` bytes, or to its whole length if that is less. Each
    /// call must pass the same `input`, and `output` as the last call left it.
    pub fn fill(
        &mut self,
        input: &[u8],
        output: &mut Vec<u8>,
        wanted: usize,
    ) -> Result<(), DamagedPage> {
        let wanted = wanted.min(self.len);
        output.reserve((self.len + MAX_COPY).saturating_sub(output.len()));
        while output.len() < wanted {
            #[cfg(target_arch = "x86_64")]
            if let Some(avx512) = crate::avx512::Avx512::detect() {
                self.read =
                    super::snappy_avx512::short_elements(avx512, input, self.read, output, wanted);
            }
            let mut stop = output.len() + PLAIN_STRETCH;
            while output.len() < stop.min(wanted) {
                self.short_elements(input, output, stop.min(wanted));
                if output.len() < stop.min(wanted) {
                    self.any_element(input, output)?;
                    stop = output.len() + PLAIN_STRETCH;
                }
            }
        }
        let is_at_end = output.len() >= self.len;
        if is_at_end && (output.len() > self.len || self.read != input.len()) {
            return Err(DamagedPage);
        }
        Ok(())
    }

    /// Decodes elements until `output` has `wanted` bytes, or one is long, overlaps its source, is
    /// invalid or is near the end of the input.
    #[inline(always)]
    fn short_elements(&mut self, input: &[u8], output: &mut Vec<u8>, wanted: usize) {
        let input_limit = input.len().saturating_sub(2 * MAX_COPY + 2);
        let output_limit = wanted.min(output.capacity().saturating_sub(SHORT));
        let source = input.as_ptr();
        let target = output.as_mut_ptr();
        let mut read = self.read;
        let mut written = output.len();
        if read >= input_limit {
            return;
        }
        let mut tag = usize::from(input[read]);
        while read < input_limit && written < output_limit {
            let kind = tag & 3;
            let is_literal = kind == 0;
            // SAFETY: more than `MAX_COPY + 2` bytes of the input follow `read`.
            let (after_literal, after_copy, trailer) = unsafe {
                (
                    *source.add(read + 2 + (tag >> 2)),
                    *source.add(read + 1 + kind),
                    source.add(read + 1).cast::<[u8; 2]>().read(),
                )
            };
            let element = usize::from(ELEMENTS[tag & 0xff]);
            let len = element & 0xff;
            let mask = (0x0000_ffff_00ff_0000_u64 >> (16 * kind)) as u16;
            let distance = usize::from(u16::from_le_bytes(trailer) & mask) | element & 0x700;
            let reach = select_unpredictable(is_literal, SHORT, distance);
            if len > reach.min(SHORT) || distance > written {
                break;
            }
            let from = select_unpredictable(
                is_literal,
                source.wrapping_add(read + 1),
                target.wrapping_add(written).wrapping_sub(distance),
            );
            // SAFETY: `SHORT` bytes follow a literal's start within the input, and a copy's start
            // and `written` within the output's capacity. The first `len` of a copy's bytes are
            // before `written`, and so are initialised.
            unsafe { target.add(written).copy_from(from, SHORT) };
            written += len;
            read += select_unpredictable(is_literal, 2 + (tag >> 2), 1 + kind);
            tag = select_unpredictable(is_literal, after_literal, after_copy).into();
        }
        self.read = read;
        // SAFETY: each element has initialised its `len` bytes, within the capacity.
        unsafe { output.set_len(written) };
    }

    /// Decodes one element of any kind.
    #[inline(always)]
    fn any_element(&mut self, input: &[u8], output: &mut Vec<u8>) -> Result<(), DamagedPage> {
        let mut take = |count: usize| {
            let bytes = input.get(self.read..).and_then(|rest| rest.get(..count));
            self.read += count;
            bytes.ok_or(DamagedPage)
        };
        let number = |bytes| little_endian(bytes) as usize;
        let tag = number(take(1)?);
        let (len, distance) = match tag & 3 {
            0 => {
                let len = match tag >> 2 {
                    short @ ..60 => short,
                    long => number(take(long - 59)?),
                };
                output.extend_from_slice(take(len.saturating_add(1))?);
                return Ok(());
            }
            1 => (4 + (tag >> 2 & 7), tag >> 5 << 8 | number(take(1)?)),
            2 => (1 + (tag >> 2), number(take(2)?)),
            _ => (1 + (tag >> 2), number(take(4)?)),
        };
        if distance == 0 || distance > output.len() {
            return Err(DamagedPage);
        }
        output.reserve(MAX_COPY);
        let end = output.len();
        // SAFETY: the source starts within the output, and there is room for the longest copy. Each
        // move reads only bytes that were there before, or that an earlier move has written.
        unsafe {
            let target = output.as_mut_ptr().add(end);
            let repeat = |step: usize| {
                for at in (0..len).step_by(step) {
                    target.add(at).copy_from(target.add(at).sub(distance), step);
                }
            };
            match distance {
                1 => target.write_bytes(*target.sub(1), MAX_COPY),
                ..4 => repeat(1),
                4..8 => repeat(4),
                8..32 => repeat(8),
                _ => repeat(32),
            }
            output.set_len(end + len);
        }
        Ok(())
    }
}

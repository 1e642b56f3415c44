//! Finds the delimiters and line ends of delimited text that are outside quotes, 64 bytes at a time.
//!
//! The parity of the quotes so far says whether a byte is inside a value. A quote in the middle of an unquoted value
//! (`5" nail`) would break that, so it is struck from the mask first. The result is exact for any input.

/// The separators of a text that starts at a record, and what else was seen on the way.
#[derive(Clone, Debug, Default)]
pub struct Separators {
    /// Longer than `count`, so that the kernel can write ahead without asking.
    slots: Vec<u32>,
    count: usize,
    /// How many of the separators end a record.
    pub records: usize,
    /// Whether some value is quoted.
    pub quoted: bool,
    /// Whether some quoted value holds a line end.
    pub multiline: bool,
    /// Whether some quoted value holds an escaped quote.
    pub escapes: bool,
    /// Whether some value goes on after its closing quote.
    pub overruns: bool,
}

impl Separators {
    /// The position of each delimiter and line end. That of CR LF is the LF's.
    pub fn positions(&self) -> &[u32] {
        &self.slots[..self.count]
    }

    /// Finds the separators of `text` with the best instructions that this processor has.
    pub fn find(&mut self, text: &[u8], delimiter: u8, quote: Option<u8>) {
        #[cfg(target_arch = "x86_64")]
        if avx2::find(self, text, delimiter, quote) {
            return;
        }
        self.find_portably(text, delimiter, quote);
    }

    /// Does as [`Self::find`] in code that the compiler vectorises for any processor.
    pub fn find_portably(&mut self, text: &[u8], delimiter: u8, quote: Option<u8>) {
        self.find_with(text, delimiter, quote, |chunk, byte| {
            let equal = chunk.map(|other| u8::from(other == byte));
            let gather = |lanes: &[u8; 8]| u64::from_le_bytes(*lanes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
            equal.as_chunks().0.iter().rev().fold(0, |mask, lanes| mask << 8 | gather(lanes))
        });
    }

    pub(crate) fn clear(&mut self) {
        *self = Self { slots: std::mem::take(&mut self.slots), ..Self::default() };
    }

    pub(crate) fn push(&mut self, position: usize) {
        self.slots.truncate(self.count);
        self.slots.push(position as u32);
        self.count += 1;
    }

    #[inline(always)]
    fn find_with(&mut self, text: &[u8], delimiter: u8, quote: Option<u8>, mask: impl Fn(&[u8; 64], u8) -> u64) {
        let (chunks, rest) = text.as_chunks::<64>();
        let mut last = [0xff; 64];
        last[..rest.len()].copy_from_slice(rest);

        let mut slots = std::mem::take(&mut self.slots);
        let (mut count, mut records) = (0, 0);
        let mut quoting = Quoting { may_open: 1, ..Quoting::default() };
        for index in 0..=chunks.len() {
            let chunk = chunks.get(index).unwrap_or(&last);
            let (feeds, returns) = (mask(chunk, b'\n'), mask(chunk, b'\r'));
            let mut ends = feeds;
            if returns != 0 {
                let next_is_feed = u64::from(text.get(index * 64 + 64) == Some(&b'\n'));
                ends |= returns & !(feeds >> 1 | next_is_feed << 63);
            }
            let mut separators = ends | mask(chunk, delimiter);
            let quotes = quote.map_or(0, |quote| mask(chunk, quote));
            if quotes | quoting.inside | quoting.just_closed == 0 {
                quoting.may_open = separators >> 63;
            } else {
                let inside = quoting.advance(quotes, separators | returns, ends);
                separators &= !inside;
                ends &= !inside;
            }
            if slots.len() < count + 64 {
                slots.resize(2 * count + 64, 0);
            }
            count += write_positions(separators, index as u32 * 64, &mut slots[count..count + 64]);
            records += ends.count_ones() as usize;
        }
        let Quoting { quoted, multiline, escapes, overruns, .. } = quoting;
        let [quoted, multiline, escapes, overruns] = [quoted, multiline, escapes, overruns].map(|seen| seen != 0);
        *self = Self { slots, count, records, quoted, multiline, escapes, overruns };
    }
}

/// What one chunk tells the next about quotes, and the masks of what has been seen.
#[derive(Default)]
struct Quoting {
    /// All ones if the chunk starts inside quotes.
    inside: u64,
    may_open: u64,
    just_closed: u64,
    quoted: u64,
    multiline: u64,
    escapes: u64,
    overruns: u64,
}

impl Quoting {
    /// The mask of the bytes inside quotes. `edges` are the bytes that may stand next to a quoted value.
    #[inline(always)]
    fn advance(&mut self, mut quotes: u64, edges: u64, line_ends: u64) -> u64 {
        let (inside, closers) = loop {
            let inside = running_parity(quotes) ^ self.inside;
            let closers = quotes & !inside;
            let strays = quotes & inside & !((edges | closers) << 1 | self.may_open);
            if strays == 0 {
                break (inside, closers);
            }
            // Only the first is certain, as it has upset the parity of the rest.
            quotes ^= strays & strays.wrapping_neg();
        };
        let after_closers = closers << 1 | self.just_closed;
        self.quoted |= quotes;
        self.multiline |= line_ends & inside;
        self.escapes |= after_closers & quotes;
        self.overruns |= after_closers & !(quotes | edges);
        self.inside = (inside >> 63).wrapping_neg();
        self.just_closed = closers >> 63;
        self.may_open = (edges | closers) >> 63;
        inside
    }
}

#[inline(always)]
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

/// Writes the position of each set bit, and returns how many there are.
///
/// It writes in runs, past the last bit, because a branch per bit would be mispredicted in every chunk.
#[inline(always)]
fn write_positions(mut bits: u64, base: u32, slots: &mut [u32]) -> usize {
    let count = bits.count_ones() as usize;
    let mut write = |slots: &mut [u32]| {
        for slot in slots {
            *slot = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
    };
    write(&mut slots[..12]);
    if count > 12 {
        write(&mut slots[12..20]);
        if count > 20 {
            write(&mut slots[20..count]);
        }
    }
    count
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2 {
    use std::arch::x86_64::{_mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_movemask_epi8, _mm256_set1_epi8};

    use super::Separators;

    /// Whether this processor could do it.
    pub(super) fn find(found: &mut Separators, text: &[u8], delimiter: u8, quote: Option<u8>) -> bool {
        let able =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt");
        if able {
            // SAFETY: the processor has the features, as just checked.
            unsafe { find_with_avx2(found, text, delimiter, quote) };
        }
        able
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    fn find_with_avx2(found: &mut Separators, text: &[u8], delimiter: u8, quote: Option<u8>) {
        found.find_with(text, delimiter, quote, |chunk, byte| {
            // SAFETY: the chunk has 64 bytes, and these loads need no alignment.
            let (low, high) =
                unsafe { (_mm256_loadu_si256(chunk.as_ptr().cast()), _mm256_loadu_si256(chunk[32..].as_ptr().cast())) };
            let wanted = _mm256_set1_epi8(byte as i8);
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(low, wanted)) as u32;
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(high, wanted)) as u32;
            u64::from(high) << 32 | u64::from(low)
        });
    }
}

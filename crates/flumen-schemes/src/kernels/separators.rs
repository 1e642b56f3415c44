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
    /// The separators of each 64 bytes.
    masks: Vec<u64>,
    /// How many of the separators end a record.
    pub records: usize,
    /// Whether the text may hold a CR.
    pub returns: bool,
    /// Whether the text is known to be ASCII.
    pub ascii: bool,
    /// Whether some value may be quoted.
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
        if let Some(avx2) = super::avx2::Avx2::detect() {
            return avx2.find_separators(self, text, delimiter, quote);
        }
        self.find_portably(text, delimiter, quote);
    }

    /// Does as [`Self::find`] in code that the compiler vectorises for any processor.
    pub fn find_portably(&mut self, text: &[u8], delimiter: u8, quote: Option<u8>) {
        let mask = |chunk: &[u8; 64], byte| {
            let equal = chunk.map(|other| u8::from(other == byte));
            let gather = |lanes: &[u8; 8]| {
                u64::from_le_bytes(*lanes).wrapping_mul(0x0102_0408_1020_4080) >> 56
            };
            equal
                .as_chunks()
                .0
                .iter()
                .rev()
                .fold(0, |mask, lanes| mask << 8 | gather(lanes))
        };
        let parity = |bits| {
            [1, 2, 4, 8, 16, 32]
                .iter()
                .fold(bits, |bits: u64, shift| bits ^ bits << shift)
        };
        let list = |masks: &[u64], slots: &mut [u32]| {
            let mut slots = slots.iter_mut();
            for (&(mut mask), base) in masks.iter().zip((0..).step_by(64)) {
                for slot in slots.by_ref().take(mask.count_ones() as usize) {
                    (*slot, mask) = (base + mask.trailing_zeros(), mask & (mask - 1));
                }
            }
        };
        self.find_with((text, delimiter, quote), mask, parity, list);
    }

    pub(crate) fn clear(&mut self) {
        (self.count, self.records, self.ascii) = (0, 0, false);
    }

    pub(crate) fn push(&mut self, position: usize) {
        self.slots.truncate(self.count);
        self.slots.push(position as u32);
        self.count += 1;
    }

    /// `mask` marks where a chunk has a byte, and `parity` sets each bit that has an odd number of bits up to it.
    /// `list` is given a mask of the separators for each chunk, and slots for their positions and [`SLACK`] more.
    #[inline(always)]
    pub(super) fn find_with(
        &mut self,
        (text, delimiter, quote): (&[u8], u8, Option<u8>),
        mask: impl Fn(&[u8; 64], u8) -> u64,
        parity: impl Fn(u64) -> u64,
        list: impl Fn(&[u64], &mut [u32]),
    ) {
        // What a text lacks is not looked for, and what it has is looked for everywhere: a branch would be mispredicted.
        let (has_quote, has_returns, is_ascii) = survey(text, quote.unwrap_or_default());
        let quote = quote.filter(|_| has_quote);
        (self.returns, self.quoted, self.ascii) = (has_returns, quote.is_some(), is_ascii);
        let seen = match (quote, self.returns) {
            (None, false) => self.mark(text, (delimiter, None, false), mask, parity),
            (Some(quote), false) => self.mark(text, (delimiter, Some(quote), false), mask, parity),
            (_, true) => self.mark(text, (delimiter, quote, true), mask, parity),
        };
        (self.multiline, self.escapes, self.overruns) =
            (seen.multiline, seen.escapes, seen.overruns);
        self.count = self
            .masks
            .iter()
            .map(|mask| mask.count_ones() as usize)
            .sum();
        self.slots
            .resize(self.slots.len().max(self.count + SLACK), 0);
        list(&self.masks, &mut self.slots);
    }

    /// Fills the masks, and counts the records. Each call is compiled for what is constant in it.
    #[inline(always)]
    fn mark(
        &mut self,
        text: &[u8],
        (delimiter, quote, has_returns): (u8, Option<u8>, bool),
        mask: impl Fn(&[u8; 64], u8) -> u64,
        parity: impl Fn(u64) -> u64,
    ) -> Quoting {
        let (chunks, rest) = text.as_chunks::<64>();
        let mut last = [0xff; 64];
        last[..rest.len()].copy_from_slice(rest);
        self.masks.resize(chunks.len() + 1, 0);
        let (masks, last_mask) = self.masks.split_at_mut(chunks.len());

        let (mut quoting, mut records) = (
            Quoting {
                may_open: 1,
                ..Quoting::default()
            },
            0,
        );
        for (chunks, masks, text) in [(chunks, masks, text), (&[last], last_mask, rest)] {
            for (index, (chunk, separators)) in chunks.iter().zip(masks).enumerate() {
                let mut ends = mask(chunk, b'\n');
                let mut edges = ends | mask(chunk, delimiter);
                let mut found = edges;
                if has_returns {
                    let returns = mask(chunk, b'\r');
                    let next_is_feed = u64::from(text.get(index * 64 + 64) == Some(&b'\n'));
                    ends |= returns & !(ends >> 1 | next_is_feed << 63);
                    (found, edges) = (edges | ends, edges | returns);
                }
                let outside = quote.map_or(!0, |quote| {
                    !quoting.advance(mask(chunk, quote), edges, ends, &parity)
                });
                *separators = found & outside;
                records += (ends & outside).count_ones() as usize;
            }
        }
        self.records = records;
        quoting
    }
}

/// Whether `text` has the quote, has a CR, and is all ASCII. The compiler vectorises it.
#[inline(always)]
fn survey(text: &[u8], quote: u8) -> (bool, bool, bool) {
    let (mut off_quote, mut off_return, mut bits) = (u8::MAX, u8::MAX, 0);
    for byte in text {
        (off_quote, off_return, bits) = (
            off_quote.min(byte ^ quote),
            off_return.min(byte ^ b'\r'),
            bits | byte,
        );
    }
    (off_quote == 0, off_return == 0, bits.is_ascii())
}

/// How far past the last position the slots may be written to.
pub(super) const SLACK: usize = 64;

/// What one chunk tells the next about quotes, and what has been seen.
#[derive(Default)]
struct Quoting {
    /// All ones if the chunk starts inside quotes.
    inside: u64,
    may_open: u64,
    just_closed: u64,
    multiline: bool,
    escapes: bool,
    overruns: bool,
}

impl Quoting {
    /// The mask of the bytes inside quotes. `edges` are the bytes that may stand next to a quoted value.
    #[inline(always)]
    fn advance(
        &mut self,
        mut quotes: u64,
        edges: u64,
        line_ends: u64,
        parity: impl Fn(u64) -> u64,
    ) -> u64 {
        loop {
            let inside = parity(quotes) ^ self.inside;
            let closers = quotes & !inside;
            let after_closers = closers << 1 | self.just_closed;
            let strays = quotes & inside & !(edges << 1 | self.may_open | after_closers);
            if strays | after_closers & !edges | line_ends & inside != 0 {
                std::hint::cold_path();
                if strays != 0 {
                    // Only the first is certain, as it has upset the parity of the rest.
                    quotes ^= strays & strays.wrapping_neg();
                    continue;
                }
                self.multiline |= line_ends & inside != 0;
                self.escapes |= after_closers & quotes != 0;
                self.overruns |= after_closers & !(quotes | edges) != 0;
            }
            (self.inside, self.just_closed, self.may_open) =
                ((inside >> 63).wrapping_neg(), closers >> 63, edges >> 63);
            return inside;
        }
    }
}

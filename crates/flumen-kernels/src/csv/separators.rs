//! Finds the delimiters and line ends that are outside quotes, 64 bytes at a time.
//!
//! Each chunk of 64 bytes is turned into bit masks of its quotes, delimiters and line ends. A byte
//! is inside a quoted value if an odd number of quotes come before it. A stray quote in the middle
//! of an unquoted value (`5" nail`) would upset that parity, so it is removed from the mask first.
//! The result is exact for any input.

/// The separators of a block of text, and facts about the block that let its reader skip work.
#[derive(Clone, Debug, Default)]
pub struct Separators {
    /// The positions. The vector is longer than `count`, so that the kernel can write past the
    /// last.
    slots: Vec<u32>,
    count: usize,
    /// For each chunk of 64 bytes, a bit for each separator.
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
    /// The position of each delimiter and line end. For CR LF it is that of the LF.
    #[inline]
    pub fn positions(&self) -> &[u32] {
        &self.slots[..self.count]
    }

    /// Forgets all separators, so that another parser can [`push`](Self::push) its own.
    #[inline]
    pub fn clear(&mut self) {
        self.count = 0;
        self.records = 0;
        self.ascii = false;
    }

    /// Adds a separator after the others.
    #[inline]
    pub fn push(&mut self, position: usize) {
        self.slots.truncate(self.count);
        self.slots.push(position as u32);
        self.count += 1;
    }

    /// Runs the search with the three operations that depend on the instruction set.
    ///
    /// `mask` sets a bit wherever a chunk has the given byte. `parity` sets each bit that has an
    /// odd number of set bits at or below it. `list` turns the masks of separators into positions,
    /// and is given [`SLACK`] more slots than there are positions.
    #[inline(always)]
    pub(super) fn find_with(
        &mut self,
        text: &[u8],
        delimiter: u8,
        quote: Option<u8>,
        mask: impl Fn(&[u8; 64], u8) -> u64,
        parity: impl Fn(u64) -> u64,
        list: impl Fn(&[u64], &mut [u32]),
    ) {
        // Quotes and CRs are looked for in every chunk or in none. A test for each chunk would
        // often be mispredicted.
        let survey = survey(text, quote.unwrap_or_default());
        let quote = if survey.has_quote { quote } else { None };
        self.returns = survey.has_return;
        self.quoted = quote.is_some();
        self.ascii = survey.is_ascii;
        let seen = match (quote, self.returns) {
            (None, false) => self.fill_masks(text, delimiter, None, false, mask, parity),
            (Some(quote), false) => {
                self.fill_masks(text, delimiter, Some(quote), false, mask, parity)
            }
            (_, true) => self.fill_masks(text, delimiter, quote, true, mask, parity),
        };
        self.multiline = seen.multiline;
        self.escapes = seen.escapes;
        self.overruns = seen.overruns;
        self.count = self
            .masks
            .iter()
            .map(|mask| mask.count_ones() as usize)
            .sum();
        self.slots
            .resize(self.slots.len().max(self.count + SLACK), 0);
        list(&self.masks, &mut self.slots);
    }

    /// Fills `self.masks`, and counts the records. The function is inlined at each call, so that
    /// the compiler removes the work for a `quote` or `has_returns` that is constant there.
    #[inline(always)]
    fn fill_masks(
        &mut self,
        text: &[u8],
        delimiter: u8,
        quote: Option<u8>,
        has_returns: bool,
        mask: impl Fn(&[u8; 64], u8) -> u64,
        parity: impl Fn(u64) -> u64,
    ) -> QuoteState {
        let (chunks, rest) = text.as_chunks::<64>();
        // The last chunk is padded with a byte that UTF-8 never has.
        let mut last = [0xff; 64];
        last[..rest.len()].copy_from_slice(rest);
        self.masks.resize(chunks.len() + 1, 0);
        let (masks, last_mask) = self.masks.split_at_mut(chunks.len());

        let mut quoting = QuoteState {
            may_open: 1,
            ..QuoteState::default()
        };
        let mut records = 0;
        for (chunks, masks, text) in [(chunks, masks, text), (&[last], last_mask, rest)] {
            for (index, (chunk, separators)) in chunks.iter().zip(masks).enumerate() {
                let mut ends = mask(chunk, b'\n');
                let mut edges = ends | mask(chunk, delimiter);
                let mut found = edges;
                if has_returns {
                    // A CR ends a line only if no LF follows it, which may be in the next chunk.
                    let returns = mask(chunk, b'\r');
                    let next_is_feed = u64::from(text.get(index * 64 + 64) == Some(&b'\n'));
                    ends |= returns & !(ends >> 1 | next_is_feed << 63);
                    found = edges | ends;
                    edges |= returns;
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

/// Looks at every byte, in a loop that the compiler vectorises.
#[inline(always)]
fn survey(text: &[u8], quote: u8) -> BlockSurvey {
    let mut off_quote = u8::MAX;
    let mut off_return = u8::MAX;
    let mut bits = 0;
    for byte in text {
        off_quote = off_quote.min(byte ^ quote);
        off_return = off_return.min(byte ^ b'\r');
        bits |= byte;
    }
    BlockSurvey {
        has_quote: off_quote == 0,
        has_return: off_return == 0,
        is_ascii: bits.is_ascii(),
    }
}

struct BlockSurvey {
    has_quote: bool,
    has_return: bool,
    is_ascii: bool,
}

/// How many slots past the last position a kernel may write to.
pub(super) const SLACK: usize = 64;

/// The state of quoting that passes from one chunk to the next, and what has been seen so far.
#[derive(Default)]
struct QuoteState {
    /// All ones if the chunk starts inside quotes.
    inside: u64,
    /// 1 if a quote at the start of the chunk would be the first byte of a value.
    may_open: u64,
    /// 1 if the previous chunk ended with a closing quote.
    just_closed: u64,
    multiline: bool,
    escapes: bool,
    overruns: bool,
}

impl QuoteState {
    /// Takes the next chunk, and returns the mask of its bytes that are inside quotes. `edges`
    /// marks the bytes that may stand next to a quoted value: delimiters, CRs and LFs.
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
            // An opening quote is a stray unless it starts a value or is the second of a pair.
            let strays = quotes & inside & !(edges << 1 | self.may_open | after_closers);
            if strays | after_closers & !edges | line_ends & inside != 0 {
                std::hint::cold_path();
                if strays != 0 {
                    // Only the first stray is certain, since it has upset the parity after it.
                    quotes ^= strays & strays.wrapping_neg();
                    continue;
                }
                self.multiline |= line_ends & inside != 0;
                self.escapes |= after_closers & quotes != 0;
                self.overruns |= after_closers & !(quotes | edges) != 0;
            }
            self.inside = (inside >> 63).wrapping_neg();
            self.just_closed = closers >> 63;
            self.may_open = edges >> 63;
            return inside;
        }
    }
}

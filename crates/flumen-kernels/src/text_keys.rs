//! Numbers the different texts that a group is keyed by.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use arrow::array::{Array, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

/// A text of up to this many bytes is compared as three words, whose last byte is its length.
const SHORT: usize = 23;
/// Last bytes that no length is.
const LONG: u64 = 0xFF << 56;
const NULL: Words = [0, 0, 0xFE << 56];
/// Stands for a text whose words are not known yet, and is in no slot.
const UNKNOWN: Words = [0, 0, 0xFD << 56];
const VACANT: Words = [0, 0, 0xFC << 56];
/// Texts are looked up in runs whose words stay in the first cache, and whose rows a byte can number.
const RUN: usize = 256;

/// Up to this size the table is a quarter full at most; past it, a miss of the cache costs more than a displaced text.
const CACHED_SLOTS: usize = 1 << 17;
/// So many slots are tried for a whole run before any text is searched for by itself.
const BLIND_PROBES: usize = 3;

type Words = [u64; 3];

/// A lookup touches one line of the cache.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Slot {
    words: Words,
    number: usize,
}

impl Slot {
    const EMPTY: Self = Self {
        words: VACANT,
        number: usize::MAX,
    };
}

/// Where a text lies among some bytes. A plain pair, so that it stays in registers.
#[derive(Clone, Copy, Debug)]
pub struct TextSpan {
    start: u32,
    /// One more than its length; 0 for null.
    form: u32,
}

impl TextSpan {
    /// So many bytes from `start`, or null unless it `is_present`.
    #[inline(always)]
    pub fn new(start: u32, length: u32, is_present: bool) -> Self {
        Self {
            start,
            form: (length + 1) * u32::from(is_present),
        }
    }

    fn text(self, all: &[u8]) -> Option<&[u8]> {
        self.form
            .checked_sub(1)
            .map(|length| &all[self.start as usize..][..length as usize])
    }

    /// The words of a short text. Any other, and one too near the end to be read as words, gets some that match nothing.
    #[inline(always)]
    fn words(self, all: &[u8]) -> Words {
        let start = self.start as usize;
        let Some(bytes) = all
            .get(start..start + SHORT + 1)
            .and_then(<[u8]>::first_chunk)
        else {
            return UNKNOWN;
        };
        let ([a, b, c], (filled, last)) = (
            words(bytes),
            &FORMS[(self.form as usize).min(FORMS.len() - 1)],
        );
        [a & filled[0], b & filled[1], c & filled[2] | last]
    }
}

/// For null, each short length, and all long ones: the bits of the words that such a text fills, and the last byte.
static FORMS: [(Words, u64); SHORT + 3] = {
    let (mut forms, mut length) = ([([0; 3], 0); SHORT + 3], 1);
    while length <= SHORT {
        forms[length + 1] = (forms[length].0, (length as u64) << 56);
        forms[length + 1].0[(length - 1) / 8] |= 0xFF << ((length - 1) % 8 * 8);
        length += 1;
    }
    (forms[0].1, forms[SHORT + 2].1) = (NULL[2], UNKNOWN[2]);
    forms
};

/// Gives each different text, and null, a number from 0 up.
///
/// A run of texts is first looked up with no branch on what is found, so that the loads overlap.
/// Only those that are new, long or far displaced then take the way of an ordinary hash table.
#[derive(Debug)]
pub struct TextKeys {
    /// By hash. The table is sparse, so that few texts are displaced.
    slots: Vec<Slot>,
    /// The number of null.
    null: Option<usize>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Random, so that no file can be made whose keys collide.
    seeds: [u64; 4],
}

impl Default for TextKeys {
    fn default() -> Self {
        let random = RandomState::new();
        Self {
            slots: vec![Slot::EMPTY; 2048],
            null: None,
            bytes: Vec::new(),
            ends: vec![0],
            seeds: [0, 1, 2, 3].map(|seed| random.hash_one(seed)),
        }
    }
}

impl TextKeys {
    /// How many different keys there are.
    pub fn count(&self) -> usize {
        self.ends.len() - 1
    }

    /// The length of their texts together. [`into_array`](Self::into_array) needs it to be under 2 GiB.
    pub fn text_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..]) + self.ends.capacity() * 8 + self.bytes.capacity()
    }

    /// Replaces `numbers` by the number of each text. New texts get theirs in the order in which they come.
    pub fn number(&mut self, texts: &StringArray, numbers: &mut Vec<usize>) {
        let (all, offsets, count) = (texts.value_data(), texts.value_offsets(), texts.len());
        let ends = |rows: Range<usize>| offsets[rows.start..=rows.end].array_windows().zip(rows);
        let span = |&[start, end]: &[i32; 2], is_present| {
            TextSpan::new(start as u32, (end - start) as u32, is_present)
        };
        match texts.nulls() {
            None => self.number_spans(
                all,
                count,
                |rows| ends(rows).map(move |(ends, _)| span(ends, true)),
                numbers,
            ),
            Some(nulls) => {
                let spans =
                    |rows| ends(rows).map(move |(ends, row)| span(ends, nulls.is_valid(row)));
                self.number_spans(all, count, spans, numbers);
            }
        }
    }

    /// Does as [`Self::number`] with `count` texts of UTF-8 where they lie in `all`, given the `spans` of any of them.
    pub fn number_spans<I: Iterator<Item = TextSpan>>(
        &mut self,
        all: &[u8],
        count: usize,
        spans: impl Fn(Range<usize>) -> I,
        numbers: &mut Vec<usize>,
    ) {
        numbers.resize(count, 0);
        let (mut words, mut slots, mut missed) = ([UNKNOWN; RUN], [0; RUN], [0; RUN]);
        for (numbers, first) in numbers.chunks_mut(RUN).zip((0..).step_by(RUN)) {
            self.aim(
                all,
                spans(first..first + numbers.len()),
                &mut words,
                &mut slots,
            );
            let mut misses = self.look(0..numbers.len(), 0, (&words, &slots), numbers, &mut missed);
            for step in 1..BLIND_PROBES {
                let before = missed;
                let rows = before[..misses].iter().map(|&row| usize::from(row));
                misses = self.look(rows, step, (&words, &slots), numbers, &mut missed);
            }
            for row in missed[..misses].iter().map(|&row| usize::from(row)) {
                let text = spans(first + row..first + row + 1)
                    .next()
                    .and_then(|span| span.text(all));
                let words = if words[row] == UNKNOWN {
                    text.map_or(NULL, |text| self.words_of(text))
                } else {
                    words[row]
                };
                numbers[row] = self.find_or_add(&words, text.unwrap_or_default());
            }
        }
    }

    /// Works out the words and the slot of each text, and has the slot fetched.
    #[inline(never)]
    fn aim(
        &self,
        all: &[u8],
        spans: impl Iterator<Item = TextSpan>,
        words: &mut [Words; RUN],
        slots: &mut [usize; RUN],
    ) {
        for ((words, slot), span) in words.iter_mut().zip(slots).zip(spans) {
            *words = span.words(all);
            *slot = self.slot_of(words);
            prefetch(self.slots.as_ptr().wrapping_add(*slot));
        }
    }

    /// Gives each row the number that is `step` past its slot. Lists the rows whose words are not there, and counts them.
    #[inline(never)]
    fn look(
        &self,
        rows: impl Iterator<Item = usize>,
        step: usize,
        (words, slots): (&[Words; RUN], &[usize; RUN]),
        numbers: &mut [usize],
        missed: &mut [u8; RUN],
    ) -> usize {
        let Some(last) = self.slots.len().checked_sub(1) else {
            return 0;
        };
        let (table, mut misses) = (&self.slots[..=last], 0);
        for row in rows.map(|row| row % RUN) {
            let (
                words,
                Slot {
                    words: known,
                    number,
                },
            ) = (&words[row], &table[(slots[row] + step) & last]);
            let differences = (known[0] ^ words[0]) | (known[1] ^ words[1]) | (known[2] ^ words[2]);
            (numbers[row], missed[misses % RUN]) = (*number, row as u8);
            misses += usize::from(differences != 0);
        }
        misses
    }

    /// The keys, by their numbers.
    pub fn into_array(self) -> StringArray {
        let nulls =
            NullBuffer::from_iter((0..self.count()).map(|number| Some(number) != self.null));
        let ends = OffsetBuffer::new(self.ends.iter().map(|&end| end as i32).collect());
        StringArray::new(
            ends,
            self.bytes.into(),
            (nulls.null_count() > 0).then_some(nulls),
        )
    }

    /// A short text itself; of a long one, a hash.
    fn words_of(&self, text: &[u8]) -> Words {
        let Some(last) = text.last_chunk() else {
            let mut padded = [0; SHORT + 1];
            padded[..text.len()].copy_from_slice(text);
            padded[SHORT] = text.len() as u8;
            return words(&padded);
        };
        let hash = text
            .as_chunks()
            .0
            .iter()
            .chain([last])
            .map(words)
            .fold(0, |hash, [a, b, c]| self.hash(&[a ^ hash, b, c]));
        [hash, text.len() as u64, LONG]
    }

    #[inline(always)]
    fn hash(&self, words: &Words) -> u64 {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        fold(
            fold(words[0] ^ self.seeds[0], words[1] ^ self.seeds[1]) ^ self.seeds[2],
            words[2] ^ self.seeds[3],
        )
    }

    #[inline(always)]
    fn slot_of(&self, words: &Words) -> usize {
        self.hash(words) as usize & (self.slots.len() - 1)
    }

    /// The first slot from that of `words` on that `stops` the search, or that is empty.
    fn probe(&self, words: &Words, stops: impl Fn(&Slot) -> bool) -> usize {
        let mut slot = self.slot_of(words);
        while self.slots[slot].number != Slot::EMPTY.number && !stops(&self.slots[slot]) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    fn find_or_add(&mut self, words: &Words, text: &[u8]) -> usize {
        let is_it = |slot: &Slot| {
            slot.words == *words
                && (words[2] < LONG
                    || self.bytes[self.ends[slot.number]..self.ends[slot.number + 1]] == *text)
        };
        let (slot, number) = (self.probe(words, is_it), self.count());
        if self.slots[slot].number != Slot::EMPTY.number {
            return self.slots[slot].number;
        }
        self.slots[slot] = Slot {
            words: *words,
            number,
        };
        self.null = self.null.or((*words == NULL).then_some(number));
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
        let sparseness = if self.slots.len() < CACHED_SLOTS {
            4
        } else {
            2
        };
        if self.count() * sparseness > self.slots.len() {
            let larger = vec![Slot::EMPTY; self.slots.len() * sparseness];
            for known in std::mem::replace(&mut self.slots, larger)
                .into_iter()
                .filter(|slot| slot.number != Slot::EMPTY.number)
            {
                let slot = self.probe(&known.words, |_| false);
                self.slots[slot] = known;
            }
        }
        number
    }
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch(slot: *const Slot) {
    #[cfg(target_arch = "x86_64")]
    #[expect(
        unsafe_code,
        reason = "the language has no other way to ask for a line of the cache"
    )]
    // SAFETY: every such processor has the instruction, and it faults on no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(slot.cast());
    }
}

#[inline(always)]
fn words(bytes: &[u8; SHORT + 1]) -> Words {
    let (words, _) = bytes.as_chunks();
    [0, 1, 2].map(|word| u64::from_le_bytes(words[word]))
}

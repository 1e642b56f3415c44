//! A hash table that assigns a dense group id to each distinct text.
//!
//! A slot holds a text of up to 23 bytes inline, as three words, so a lookup is one cache line and
//! three comparisons. For a longer text the words hold a hash and the length, and a match is
//! confirmed against the stored bytes. The last byte of the words is a tag: the length of a short
//! text, or one of the special values below.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use arrow::array::{Array, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

use crate::hash::folded_product;

/// The longest text that is stored inline.
const SHORT: usize = 23;
/// The tag of a text that is longer than [`SHORT`].
const LONG: u64 = 0xFF << 56;
/// The words of the null key.
const NULL: KeyWords = [0, 0, 0xFE << 56];
/// Stands in for words that the fast path could not compute. No slot has this value.
const UNKNOWN: KeyWords = [0, 0, 0xFD << 56];
/// The words of an empty slot.
const VACANT: KeyWords = [0, 0, 0xFC << 56];
/// How many texts are looked up together. Their words stay in the L1 cache, and a row fits in a
/// byte.
const BATCH: usize = 256;

/// Up to this many slots, the table is kept at most a quarter full. Beyond, it may be half full,
/// since a cache miss then costs more than a collision.
const CACHED_SLOTS: usize = 1 << 17;
/// How many slots are probed for a whole batch before the remaining texts are searched one by one.
const BATCH_PROBES: usize = 3;

type KeyWords = [u64; 3];

/// One entry of the table, aligned so that it lies within a cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct TextKeySlot {
    words: KeyWords,
    id: usize,
}

impl TextKeySlot {
    const EMPTY: Self = Self {
        words: VACANT,
        id: usize::MAX,
    };
}

/// The position of a text in a buffer, or null. It is two plain integers, so that it stays in
/// registers.
#[derive(Clone, Copy, Debug)]
pub struct TextSpan {
    start: u32,
    /// One more than the length, or 0 for null.
    form: u32,
}

impl TextSpan {
    /// The `length` bytes from `start`, or null if `is_present` is false.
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

    /// The words of a short text or of null, with no branch on the length. A long text, or one too
    /// near the end of `all` to be loaded as words, gets words that match no slot.
    #[inline(always)]
    fn words(self, all: &[u8]) -> KeyWords {
        let start = self.start as usize;
        let Some(bytes) = all
            .get(start..start + SHORT + 1)
            .and_then(<[u8]>::first_chunk)
        else {
            return UNKNOWN;
        };
        let [a, b, c] = words(bytes);
        let (filled, tag) = &FORMS[(self.form as usize).min(FORMS.len() - 1)];
        [a & filled[0], b & filled[1], c & filled[2] | tag]
    }
}

/// For each value of [`TextSpan::form`], a mask of the bytes that the text fills, and its tag. The
/// last entry serves all long texts.
static FORMS: [(KeyWords, u64); SHORT + 3] = {
    let mut forms = [([0; 3], 0); SHORT + 3];
    let mut length = 1;
    while length <= SHORT {
        forms[length + 1] = (forms[length].0, (length as u64) << 56);
        forms[length + 1].0[(length - 1) / 8] |= 0xFF << ((length - 1) % 8 * 8);
        length += 1;
    }
    forms[0].1 = NULL[2];
    forms[SHORT + 2].1 = UNKNOWN[2];
    forms
};

/// Assigns an id to each distinct text, and to null, counting up from 0.
///
/// A batch of texts is first looked up with no branch on the results, so that the loads overlap.
/// Only the texts that are new, long or far from their home slot then take an ordinary hash lookup.
#[derive(Debug)]
pub struct TextKeys {
    /// An open-addressing table with linear probing. Its length is a power of two.
    slots: Vec<TextKeySlot>,
    /// The id of null, once one has been seen.
    null: Option<usize>,
    /// The distinct texts, concatenated in the order of their ids.
    bytes: Vec<u8>,
    /// The offsets of those texts in `bytes`, starting with 0.
    ends: Vec<usize>,
    /// The hash is seeded at random, so that no file can be crafted whose keys collide.
    seeds: [u64; 4],
}

impl Default for TextKeys {
    fn default() -> Self {
        let random = RandomState::new();
        Self {
            slots: vec![TextKeySlot::EMPTY; 2048],
            null: None,
            bytes: Vec::new(),
            ends: vec![0],
            seeds: [0, 1, 2, 3].map(|seed| random.hash_one(seed)),
        }
    }
}

impl TextKeys {
    /// The number of distinct keys.
    pub fn count(&self) -> usize {
        self.ends.len() - 1
    }

    /// The memory that the table takes. [`into_array`](Self::into_array) needs it to be under 2 GiB.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..]) + self.ends.capacity() * 8 + self.bytes.capacity()
    }

    /// Replaces `ids` by the id of each text. New texts get ids in the order in which they occur.
    pub fn number(&mut self, texts: &StringArray, ids: &mut Vec<usize>) {
        let all = texts.value_data();
        let offsets = texts.value_offsets();
        let count = texts.len();
        let ends = |rows: Range<usize>| offsets[rows.start..=rows.end].array_windows().zip(rows);
        let span = |&[start, end]: &[i32; 2], is_present| {
            TextSpan::new(start as u32, (end - start) as u32, is_present)
        };
        match texts.nulls() {
            None => self.number_spans(
                all,
                count,
                |rows| ends(rows).map(move |(ends, _)| span(ends, true)),
                ids,
            ),
            Some(nulls) => {
                let spans =
                    |rows| ends(rows).map(move |(ends, row)| span(ends, nulls.is_valid(row)));
                self.number_spans(all, count, spans, ids);
            }
        }
    }

    /// [`Self::number`] for `count` texts that lie in `all`, which need not be copied into an array
    /// first. `spans` returns the spans of a range of rows. The texts must be UTF-8.
    pub fn number_spans<I: Iterator<Item = TextSpan>>(
        &mut self,
        all: &[u8],
        count: usize,
        spans: impl Fn(Range<usize>) -> I,
        ids: &mut Vec<usize>,
    ) {
        ids.resize(count, 0);
        let mut words = [UNKNOWN; BATCH];
        let mut slots = [0; BATCH];
        let mut missed = [0; BATCH];
        for (ids, first) in ids.chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
            self.hash_batch(all, spans(first..first + ids.len()), &mut words, &mut slots);
            let mut misses = self.probe_batch(0..ids.len(), 0, &words, &slots, ids, &mut missed);
            for step in 1..BATCH_PROBES {
                let before = missed;
                let rows = before[..misses].iter().map(|&row| usize::from(row));
                misses = self.probe_batch(rows, step, &words, &slots, ids, &mut missed);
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
                ids[row] = self.find_or_add(&words, text.unwrap_or_default());
            }
        }
    }

    /// Computes the words and the home slot of each text, and prefetches the slot.
    #[inline(never)]
    fn hash_batch(
        &self,
        all: &[u8],
        spans: impl Iterator<Item = TextSpan>,
        words: &mut [KeyWords; BATCH],
        slots: &mut [usize; BATCH],
    ) {
        for ((words, slot), span) in words.iter_mut().zip(slots).zip(spans) {
            *words = span.words(all);
            *slot = self.slot_of(words);
            prefetch(self.slots.as_ptr().wrapping_add(*slot));
        }
    }

    /// Gives each row the id in the slot that is `step` past its home slot. Rows whose words are
    /// not in that slot are listed in `missed`, and their count is returned.
    #[inline(never)]
    fn probe_batch(
        &self,
        rows: impl Iterator<Item = usize>,
        step: usize,
        words: &[KeyWords; BATCH],
        slots: &[usize; BATCH],
        ids: &mut [usize],
        missed: &mut [u8; BATCH],
    ) -> usize {
        // The slicing and the remainders below let the compiler drop the bounds checks.
        let Some(last) = self.slots.len().checked_sub(1) else {
            return 0;
        };
        let table = &self.slots[..=last];
        let mut misses = 0;
        for row in rows.map(|row| row % BATCH) {
            let words = &words[row];
            let slot = &table[(slots[row] + step) & last];
            let known = &slot.words;
            let differences = (known[0] ^ words[0]) | (known[1] ^ words[1]) | (known[2] ^ words[2]);
            ids[row] = slot.id;
            missed[misses % BATCH] = row as u8;
            misses += usize::from(differences != 0);
        }
        misses
    }

    /// The keys, in the order of their ids.
    pub fn into_array(self) -> StringArray {
        let nulls = NullBuffer::from_iter((0..self.count()).map(|id| Some(id) != self.null));
        let ends = OffsetBuffer::new(self.ends.iter().map(|&end| end as i32).collect());
        StringArray::new(
            ends,
            self.bytes.into(),
            (nulls.null_count() > 0).then_some(nulls),
        )
    }

    /// The words of any text: the text itself if it is short, and otherwise its hash and its
    /// length.
    fn words_of(&self, text: &[u8]) -> KeyWords {
        let Some(last) = text.last_chunk() else {
            let mut padded = [0; SHORT + 1];
            padded[..text.len()].copy_from_slice(text);
            padded[SHORT] = text.len() as u8;
            return words(&padded);
        };
        let (chunks, _) = text.as_chunks();
        let hash = chunks
            .iter()
            .chain([last])
            .map(words)
            .fold(0, |hash, [a, b, c]| self.hash(&[a ^ hash, b, c]));
        [hash, text.len() as u64, LONG]
    }

    #[inline(always)]
    fn hash(&self, words: &KeyWords) -> u64 {
        folded_product(
            folded_product(words[0] ^ self.seeds[0], words[1] ^ self.seeds[1]) ^ self.seeds[2],
            words[2] ^ self.seeds[3],
        )
    }

    #[inline(always)]
    fn slot_of(&self, words: &KeyWords) -> usize {
        self.hash(words) as usize & (self.slots.len() - 1)
    }

    /// The first slot, from the home slot of `words` on, that is empty or for which `stops` is
    /// true.
    fn probe(&self, words: &KeyWords, stops: impl Fn(&TextKeySlot) -> bool) -> usize {
        let mut slot = self.slot_of(words);
        while self.slots[slot].id != TextKeySlot::EMPTY.id && !stops(&self.slots[slot]) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    fn find_or_add(&mut self, words: &KeyWords, text: &[u8]) -> usize {
        let is_match = |slot: &TextKeySlot| {
            slot.words == *words
                && (words[2] < LONG
                    || self.bytes[self.ends[slot.id]..self.ends[slot.id + 1]] == *text)
        };
        let slot = self.probe(words, is_match);
        let id = self.count();
        if self.slots[slot].id != TextKeySlot::EMPTY.id {
            return self.slots[slot].id;
        }
        self.slots[slot] = TextKeySlot { words: *words, id };
        if *words == NULL {
            self.null = Some(id);
        }
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
        self.grow_if_crowded();
        id
    }

    fn grow_if_crowded(&mut self) {
        let slots_per_key = if self.slots.len() < CACHED_SLOTS {
            4
        } else {
            2
        };
        if self.count() * slots_per_key <= self.slots.len() {
            return;
        }
        let larger = vec![TextKeySlot::EMPTY; self.slots.len() * slots_per_key];
        for known in std::mem::replace(&mut self.slots, larger) {
            if known.id != TextKeySlot::EMPTY.id {
                let slot = self.probe(&known.words, |_| false);
                self.slots[slot] = known;
            }
        }
    }
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch(slot: *const TextKeySlot) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "Rust has no safe way to prefetch")]
    // SAFETY: every x86-64 processor has the instruction, and it faults on no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(slot.cast());
    }
}

#[inline(always)]
fn words(bytes: &[u8; SHORT + 1]) -> KeyWords {
    let (words, _) = bytes.as_chunks();
    [0, 1, 2].map(|word| u64::from_le_bytes(words[word]))
}

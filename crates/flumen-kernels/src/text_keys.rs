//! Numbers the different texts that a group is keyed by.

use std::hash::{BuildHasher, RandomState};

use arrow::array::{Array, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

/// A text of up to this many bytes is compared as three words, whose last byte is its length.
const SHORT: usize = 23;
/// Last bytes that no length is.
const LONG: u64 = 0xFF << 56;
const NULL: Words = [0, 0, 0xFE << 56];
/// Stands at number 0, which an empty slot holds, and equals no text.
const NOBODY: Words = [0, 0, 0xFD << 56];
/// Texts are looked up in runs whose words stay in the first cache.
const RUN: usize = 256;

/// Up to this size the table is kept very sparse; past it, a miss of the cache costs more than a displaced text.
const CACHED_SLOTS: usize = 1 << 17;

type Words = [u64; 3];

/// For each length, the bits of a short text's words that it fills.
static FILLED: [Words; SHORT + 1] = {
    let (mut filled, mut byte) = ([[0; 3]; SHORT + 1], 0);
    while byte < SHORT {
        filled[byte + 1] = filled[byte];
        filled[byte + 1][byte / 8] |= 0xFF << (byte % 8 * 8);
        byte += 1;
    }
    filled
};

/// Gives each different text, and null, a number from 0 up.
///
/// A run of texts is first looked up at one slot each, with no branch on what is found, so that the loads overlap.
/// Only those that are new, long or displaced then take the way of an ordinary hash table.
#[derive(Debug)]
pub struct TextKeys {
    /// Numbers from 1, by hash. The table is sparse, so that few texts are displaced.
    slots: Vec<u32>,
    words: Vec<Words>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Random, so that no file can be made whose keys collide.
    seeds: [u64; 4],
}

impl Default for TextKeys {
    fn default() -> Self {
        let random = RandomState::new();
        Self {
            slots: vec![0; 1024],
            words: vec![NOBODY],
            bytes: Vec::new(),
            ends: vec![0],
            seeds: [0, 1, 2, 3].map(|seed| random.hash_one(seed)),
        }
    }
}

impl TextKeys {
    /// How many different keys there are.
    pub fn count(&self) -> usize {
        self.words.len() - 1
    }

    /// The length of their texts together. [`into_array`](Self::into_array) needs it to be under 2 GiB.
    pub fn text_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
            + self.words.capacity() * size_of::<Words>()
            + self.ends.capacity() * 8
            + self.bytes.capacity()
    }

    /// Replaces `numbers` by the number of each text. New texts get theirs in the order in which they come.
    pub fn number(&mut self, texts: &StringArray, numbers: &mut Vec<usize>) {
        numbers.resize(texts.len(), 0);
        let (all, offsets) = (texts.value_data(), texts.value_offsets());
        let (mut words, mut missed) = ([NOBODY; RUN], [0; RUN]);
        for (numbers, first) in numbers.chunks_mut(RUN).zip((0..).step_by(RUN)) {
            for ((number, words), &[start, end]) in
                numbers.iter_mut().zip(&mut words).zip(offsets[first..].array_windows())
            {
                *words = short_words(all, start as usize, (end - start) as usize);
                *number = self.slot_of(words);
            }
            if let Some(nulls) = texts.nulls() {
                (0..numbers.len()).filter(|row| nulls.is_null(first + row)).for_each(|row| words[row] = NOBODY);
            }
            // Loops that only load keep the most loads in flight.
            numbers.iter_mut().for_each(|number| *number = self.slots[*number] as usize);
            std::hint::black_box(numbers.iter().fold(0, |touched, &number| touched ^ self.words[number][1]));

            let mut misses = 0;
            for (row, (number, words)) in numbers.iter_mut().zip(&words).enumerate() {
                let known = &self.words[*number];
                let differences = (known[0] ^ words[0]) | (known[1] ^ words[1]) | (known[2] ^ words[2]);
                missed[misses % RUN] = row;
                misses += usize::from((differences != 0) | (*number == 0));
                *number = number.wrapping_sub(1);
            }
            for &row in &missed[..misses] {
                let text = texts.is_valid(first + row).then(|| texts.value(first + row).as_bytes());
                let words =
                    if words[row] == NOBODY { text.map_or(NULL, |text| self.words_of(text)) } else { words[row] };
                numbers[row] = self.find_or_add(&words, text.unwrap_or_default()) - 1;
            }
        }
    }

    /// The keys, by their numbers.
    pub fn into_array(self) -> StringArray {
        let nulls = NullBuffer::from_iter(self.words[1..].iter().map(|words| *words != NULL));
        let ends = OffsetBuffer::new(self.ends.iter().map(|&end| end as i32).collect());
        StringArray::new(ends, self.bytes.into(), (nulls.null_count() > 0).then_some(nulls))
    }

    /// A short text itself; of a long one, a hash.
    fn words_of(&self, text: &[u8]) -> Words {
        let Some(last) = text.last_chunk() else {
            let mut padded = [0; SHORT + 1];
            padded[..text.len()].copy_from_slice(text);
            padded[SHORT] = text.len() as u8;
            return words(&padded);
        };
        let hash =
            text.as_chunks().0.iter().chain([last]).map(words).fold(0, |hash, [a, b, c]| self.hash(&[a ^ hash, b, c]));
        [hash, text.len() as u64, LONG]
    }

    #[inline(always)]
    fn hash(&self, words: &Words) -> u64 {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        fold(fold(words[0] ^ self.seeds[0], words[1] ^ self.seeds[1]) ^ self.seeds[2], words[2] ^ self.seeds[3])
    }

    #[inline(always)]
    fn slot_of(&self, words: &Words) -> usize {
        self.hash(words) as usize & (self.slots.len() - 1)
    }

    /// The first slot from that of `words` on whose number `stops` the search, or that is empty.
    fn probe(&self, words: &Words, stops: impl Fn(usize) -> bool) -> usize {
        let mut slot = self.slot_of(words);
        while self.slots[slot] != 0 && !stops(self.slots[slot] as usize) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    fn find_or_add(&mut self, words: &Words, text: &[u8]) -> usize {
        let is_it = |number: usize| {
            self.words[number] == *words
                && (words[2] < LONG || self.bytes[self.ends[number - 1]..self.ends[number]] == *text)
        };
        let slot = self.probe(words, is_it);
        if self.slots[slot] != 0 {
            return self.slots[slot] as usize;
        }
        self.slots[slot] = self.words.len() as u32;
        self.words.push(*words);
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
        if self.words.len() * if self.slots.len() < CACHED_SLOTS { 8 } else { 3 } > self.slots.len() {
            self.slots = vec![0; self.slots.len() * 2];
            for number in 1..self.words.len() {
                let slot = self.probe(&self.words[number], |_| false);
                self.slots[slot] = number as u32;
            }
        }
        self.count()
    }
}

/// The words of a short text. Any other, and one too near the end to be read as words, gets some that match nothing.
#[inline(always)]
fn short_words(all: &[u8], start: usize, length: usize) -> Words {
    let (Some(filled), Some(bytes)) = (FILLED.get(length), all.get(start..).and_then(<[u8]>::first_chunk)) else {
        return NOBODY;
    };
    let [a, b, c] = words(bytes);
    [a & filled[0], b & filled[1], c & filled[2] | (length as u64) << 56]
}

#[inline(always)]
fn words(bytes: &[u8; SHORT + 1]) -> Words {
    let (words, _) = bytes.as_chunks();
    [0, 1, 2].map(|word| u64::from_le_bytes(words[word]))
}

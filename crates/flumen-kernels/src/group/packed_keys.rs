//! A table that assigns a dense group id to each distinct tuple of integers.
//!
//! A tuple is packed into as few words as its values need: each *part* of it is stored as its
//! distance from a base, in a field of bits. If a value does not fit its field, the field is
//! widened and all keys are packed anew. Most tuples then take one word, and if that word has few
//! bits it is itself the index of the key's slot, with no hash and no comparison.

use std::hash::{BuildHasher, RandomState};

use crate::bounds::bounds;
use crate::hash::{GOLDEN_RATIO, folded_product};

/// A slot that holds no id.
const VACANT: u32 = u32::MAX;
/// A table of this many slots is cheap to make, and stays in the L1 cache.
const MIN_SLOTS: usize = 1 << 12;
/// A hashed table grows once it has fewer slots than this for each key.
const MIN_SLOTS_PER_KEY: usize = 3;
/// Keys index their slots directly if that takes up to this many times the slots of a hashed table.
const MAX_DIRECT_EXCESS: usize = 8;

/// Where one part of a key is stored. The default holds only zero, in no bits.
#[derive(Clone, Copy, Debug, Default)]
struct BitField {
    base: u64,
    bits: u32,
    word: usize,
    shift: u32,
}

impl BitField {
    fn mask(&self) -> u64 {
        !u64::MAX.unbounded_shl(self.bits)
    }

    fn holds(&self, values: &[u64]) -> bool {
        let distances = values.iter().map(|value| value.wrapping_sub(self.base));
        distances.fold(0, |all, distance| all | distance) <= self.mask()
    }

    /// Makes room for all values from `min` to `max`, with what is spare on both sides.
    fn cover(&mut self, min: i64, max: i64) {
        let span = max.abs_diff(min);
        // A field that grows by at least a bit is widened at most 64 times.
        let at_least = self.bits + u32::from(self.bits > 0);
        self.bits = (u64::BITS - span.leading_zeros()).max(at_least);
        self.base = (min as u64).wrapping_sub((self.mask() - span) / 2);
    }
}

/// How tuples are packed.
#[derive(Clone, Debug)]
struct KeyLayout {
    fields: Vec<BitField>,
    /// The number of words in a key.
    width: usize,
}

impl KeyLayout {
    /// Gives each field its place. No field straddles two words.
    fn place_fields(&mut self) {
        let mut word = 0;
        let mut used_bits = 0;
        for field in self.fields.iter_mut().filter(|field| field.bits > 0) {
            if used_bits + field.bits > u64::BITS {
                word += 1;
                used_bits = 0;
            }
            field.word = word;
            field.shift = used_bits;
            used_bits += field.bits;
        }
        self.width = word + 1;
    }

    /// The number of different keys that there can be, if that is small enough to count.
    fn capacity(&self) -> Option<usize> {
        1_usize.checked_shl(self.fields.iter().map(|field| field.bits).sum())
    }

    /// Replaces `keys` by the packed tuples. Returns whether all values fitted their fields.
    fn pack(&self, parts: &[impl AsRef<[u64]>], rows: usize, keys: &mut Vec<u64>) -> bool {
        keys.clear();
        keys.resize(rows * self.width, 0);
        self.fields.iter().zip(parts).all(|(field, values)| {
            let BitField { base, shift, .. } = *field;
            let mut all_distances = 0;
            let add = |(word, value): (&mut u64, &u64)| {
                let distance = value.wrapping_sub(base);
                all_distances |= distance;
                *word |= distance << shift;
            };
            // The loop over adjacent words is vectorised.
            match self.width {
                1 => keys.iter_mut().zip(values.as_ref()).for_each(add),
                width => {
                    let words = keys.chunks_exact_mut(width).map(|key| &mut key[field.word]);
                    words.zip(values.as_ref()).for_each(add);
                }
            }
            all_distances <= field.mask()
        })
    }

    /// The values of each part of the packed `keys`.
    fn unpack(&self, keys: &[u64]) -> Vec<Vec<u64>> {
        let part = |field: &BitField| {
            let mask = field.mask();
            let words = keys.chunks_exact(self.width).map(|key| key[field.word]);
            words
                .map(|word| field.base.wrapping_add(word >> field.shift & mask))
                .collect()
        };
        self.fields.iter().map(part).collect()
    }
}

/// Assigns an id to each distinct tuple, counting up from 0. There must be fewer than 2³² of them.
///
/// A batch is first looked up in its home slots with no branch on the results, so that the loads
/// overlap. Only the keys that are new or displaced then take an ordinary hash lookup.
#[derive(Debug)]
pub(super) struct PackedKeys {
    layout: KeyLayout,
    /// The distinct keys, in the order of their ids.
    keys: Vec<u64>,
    /// An open-addressing table of ids, with linear probing. Its length is a power of two.
    slots: Vec<u32>,
    /// Whether a key is the index of its own slot.
    is_direct: bool,
    /// The hash is seeded at random, so that no file can be crafted whose keys collide.
    seed: u64,
    /// The keys of the present batch, and its rows that the first pass missed. They are fields only
    /// so that their buffers are reused.
    batch: Vec<u64>,
    missed: Vec<u32>,
}

impl Default for PackedKeys {
    fn default() -> Self {
        Self {
            layout: KeyLayout {
                fields: Vec::new(),
                width: 1,
            },
            keys: Vec::new(),
            slots: vec![VACANT],
            is_direct: true,
            seed: RandomState::new().hash_one(0),
            batch: Vec::new(),
            missed: Vec::new(),
        }
    }
}

impl PackedKeys {
    /// The number of distinct keys.
    pub(super) fn count(&self) -> usize {
        self.keys.len() / self.layout.width
    }

    /// The memory that grows with the keys.
    pub(super) fn bytes(&self) -> usize {
        self.keys.capacity() * size_of::<u64>() + size_of_val(&self.slots[..])
    }

    /// Replaces `ids` by the id of each tuple. New tuples get ids in the order in which they occur.
    ///
    /// Each of `parts` has a value for each row. There may be more parts than before: the earlier
    /// tuples are then taken to have zero in those.
    pub(super) fn number(
        &mut self,
        parts: &[impl AsRef<[u64]>],
        rows: usize,
        ids: &mut Vec<usize>,
    ) {
        self.layout.fields.resize(parts.len(), BitField::default());
        let mut batch = std::mem::take(&mut self.batch);
        if !self.layout.pack(parts, rows, &mut batch) {
            self.widen(parts, rows);
            self.layout.pack(parts, rows, &mut batch);
        }
        ids.resize(rows, 0);
        // With a constant width, the loops over a key's words are unrolled.
        match self.layout.width {
            1 => self.look_up(&batch, 1, ids),
            2 => self.look_up(&batch, 2, ids),
            width => self.look_up(&batch, width, ids),
        }
        self.batch = batch;
    }

    /// For each part, its value in each key, in the order of their ids.
    pub(super) fn into_parts(self) -> Vec<Vec<u64>> {
        self.layout.unpack(&self.keys)
    }

    /// Changes the layout so that it holds `parts` too.
    fn widen(&mut self, parts: &[impl AsRef<[u64]>], rows: usize) {
        let count = self.count();
        let known = self.layout.unpack(&self.keys);
        for ((field, new), known) in self.layout.fields.iter_mut().zip(parts).zip(&known) {
            let values = new.as_ref().iter().chain(known);
            // As signed numbers, small negative values lie beside small positive ones.
            if !field.holds(new.as_ref())
                && let Some((min, max)) = bounds(values.map(|&value| value as i64))
            {
                field.cover(min, max);
            }
        }
        self.layout.place_fields();
        self.layout.pack(&known, count, &mut self.keys);
        self.rebuild_slots(count + rows);
    }

    /// Makes a table of slots with room for `count` keys, and enters the known ones.
    fn rebuild_slots(&mut self, count: usize) {
        let hashed = (count * (MIN_SLOTS_PER_KEY + 1)).max(MIN_SLOTS);
        let capacity = self.layout.capacity();
        let direct = capacity.filter(|&slots| slots <= hashed * MAX_DIRECT_EXCESS);
        self.is_direct = direct.is_some();
        self.slots.clear();
        self.slots
            .resize(direct.unwrap_or(hashed.next_power_of_two()), VACANT);
        for (key, id) in self.keys.chunks_exact(self.layout.width).zip(0..) {
            let slot = self.probe(key, |_| false);
            self.slots[slot] = id;
        }
    }

    #[inline(always)]
    fn look_up(&mut self, batch: &[u64], width: usize, ids: &mut [usize]) {
        let mut missed = std::mem::take(&mut self.missed);
        self.find_in_home_slots(batch, width, ids, &mut missed);
        let most_keys = self.count() + missed.len();
        if !self.is_direct && most_keys * MIN_SLOTS_PER_KEY > self.slots.len() {
            self.rebuild_slots(most_keys);
        }
        let mut count = self.count() as u32;
        for &row in &missed {
            let key = &batch[row as usize * width..][..width];
            let is_match = |id: usize| is_equal(&self.keys[id * width..][..width], key);
            let slot = self.probe(key, is_match);
            if self.slots[slot] == VACANT {
                self.slots[slot] = count;
                self.keys.extend_from_slice(key);
                count += 1;
            }
            ids[row as usize] = self.slots[slot] as usize;
        }
        self.missed = missed;
    }

    /// Gives each row the id in its home slot, and lists in `missed` the rows for which that is not
    /// their own.
    #[inline(always)]
    fn find_in_home_slots(
        &self,
        batch: &[u64],
        width: usize,
        ids: &mut [usize],
        missed: &mut Vec<u32>,
    ) {
        missed.clear();
        let Some(last_id) = self.count().checked_sub(1) else {
            missed.extend(0..ids.len() as u32);
            return;
        };
        let slots = &self.slots[..];
        if self.is_direct {
            let mut highest = 0;
            for (id, &key) in ids.iter_mut().zip(batch) {
                let found = slots[key as usize];
                highest = highest.max(found);
                *id = found as usize;
            }
            if highest == VACANT {
                list_rows(ids.iter().map(|&id| id == VACANT as usize), missed);
            }
            return;
        }
        for (id, key) in ids.iter_mut().zip(batch.chunks_exact(width)) {
            let slot = hash(key, self.seed) as usize & (slots.len() - 1);
            // For a vacant slot any id will do, since the keys are compared next.
            *id = (slots[slot] as usize).min(last_id);
        }
        let found = ids.iter().map(|id| &self.keys[id * width..][..width]);
        let pairs = found.zip(batch.chunks_exact(width));
        list_rows(pairs.map(|(found, key)| !is_equal(found, key)), missed);
    }

    /// The first slot, from the home slot of `key` on, that is vacant or has an id for which
    /// `stops` is true.
    #[inline(always)]
    fn probe(&self, key: &[u64], stops: impl Fn(usize) -> bool) -> usize {
        if self.is_direct {
            return key[0] as usize;
        }
        let last = self.slots.len() - 1;
        let mut slot = hash(key, self.seed) as usize & last;
        while self.slots[slot] != VACANT && !stops(self.slots[slot] as usize) {
            slot = (slot + 1) & last;
        }
        slot
    }
}

/// Replaces `rows` by the indices of the true flags, with no branch on them.
#[inline(always)]
fn list_rows(flags: impl ExactSizeIterator<Item = bool>, rows: &mut Vec<u32>) {
    rows.resize(flags.len(), 0);
    let mut count = 0;
    for (flag, row) in flags.zip(0..) {
        rows[count] = row;
        count += usize::from(flag);
    }
    rows.truncate(count);
}

/// `==`, without a branch or a call of `memcmp`.
#[inline(always)]
fn is_equal(a: &[u64], b: &[u64]) -> bool {
    a.iter().zip(b).fold(0, |all, (a, b)| all | a ^ b) == 0
}

#[inline(always)]
fn hash(key: &[u64], seed: u64) -> u64 {
    let mix = |hash: u64, word: &u64| folded_product(hash ^ word, GOLDEN_RATIO);
    key.iter().fold(seed, mix)
}

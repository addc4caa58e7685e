//! A hash table whose keys are a few integers each, and which takes them a column at a time.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use freshet_value::{Error, Result, SqlState};

use crate::ABSENT;

/// A larger table is not in the processor's cache.
const CACHED_SLOTS: usize = 1 << 15;

/// Values lie close together if they span no more than this for each key that the table has, and for each in a batch.
const SPAN_PER_KEY: u64 = 16;
const SPAN_PER_ROW: u64 = 256;

/// Numbers distinct keys from zero, in the order in which they first come.
#[derive(Default)]
pub(crate) struct WordTable {
    /// Open addressing, at most half full. A slot is zero, or a key's hash above its number plus one.
    slots: Vec<u64>,
    /// For each part of the key, its value in every key.
    pub(crate) parts: Vec<Vec<i64>>,
    /// In place of the slots, while the key is one integer whose values lie close together: the least that there is a
    /// place for, and for each value its number plus one. Keys that come in order then cause no cache misses.
    dense: Option<(i64, Vec<u32>)>,
    len: usize,
    seeds: RandomState,
}

/// The number for what follows `count` others.
#[inline]
pub(crate) fn next_number(count: usize) -> Result<u32> {
    let number = i32::try_from(count).map(i32::cast_unsigned);
    number.map_err(|_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "a hash table has too many rows"))
}

impl WordTable {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn bytes(&self) -> usize {
        (self.slots.len() + self.parts.len() * self.len) * size_of::<u64>()
            + self.dense.as_ref().map_or(0, |(_, numbers)| size_of_val(&numbers[..]))
    }

    /// Gives every key a further part, of zero, and returns its place.
    pub(crate) fn add_part(&mut self) -> usize {
        self.hash_all();
        self.parts.push(vec![0; self.len]);
        self.parts.len() - 1
    }

    /// A zero adds nothing to a hash, so that a part can be added without hashing again.
    fn hashes(&self, keys: &[&[i64]], len: usize) -> Vec<u32> {
        let mut hashes = vec![0; len];
        for (place, part) in keys.iter().enumerate() {
            let seed = u128::from(self.seeds.hash_one(place) | 1);
            for (hash, value) in hashes.iter_mut().zip(*part) {
                let product = u128::from(value.cast_unsigned()) * seed;
                *hash ^= ((product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
            }
        }
        hashes
    }

    /// The first slot to try. It follows the hash's highest bits, so that growing writes in order.
    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    /// A loop that only reads has many cache misses under way at once.
    fn prefetch(&self, hashes: &[u32]) {
        if self.slots.len() > CACHED_SLOTS {
            std::hint::black_box(hashes.iter().fold(0, |all, hash| all | self.slots[self.home(*hash)]));
        }
    }

    /// The number of the key at `row`, or the empty slot where it belongs.
    #[inline(always)]
    fn probe(&self, hash: u32, keys: &[&[i64]], row: usize) -> Result<u32, usize> {
        let mut place = self.home(hash);
        loop {
            let slot = self.slots[place];
            let Some(number) = (slot as u32).checked_sub(1) else { return Err(place) };
            if (slot >> 32) as u32 == hash
                && self.parts.iter().zip(keys).all(|(known, part)| known[number as usize] == part[row])
            {
                return Ok(number);
            }
            place = (place + 1) & (self.slots.len() - 1);
        }
    }

    /// The number of each of `len` keys, or [`ABSENT`].
    pub(crate) fn find(&self, keys: &[&[i64]], len: usize) -> Vec<u32> {
        if self.len == 0 {
            return vec![ABSENT; len];
        }
        if let Some((least, numbers)) = &self.dense {
            let number =
                |value: &i64| numbers.get(value.wrapping_sub(*least) as usize).map_or(0, |it| *it).wrapping_sub(1);
            return keys[0].iter().map(number).collect();
        }
        let mut found = self.hashes(keys, len);
        self.prefetch(&found);
        found.iter_mut().enumerate().for_each(|(row, it)| *it = self.probe(*it, keys, row).unwrap_or(ABSENT));
        found
    }

    pub(crate) fn insert(&mut self, keys: &[&[i64]], len: usize) -> Result<Vec<u32>> {
        next_number(self.len + len)?;
        if let [values] = keys
            && self.slots.is_empty()
            && let Some(found) = self.insert_densely(values)
        {
            return Ok(found);
        }
        self.hash_all();
        self.reserve(1);
        let mut found = self.hashes(keys, len);
        self.prefetch(&found);
        for (row, it) in found.iter_mut().enumerate() {
            *it = self.probe(*it, keys, row).unwrap_or_else(|place| {
                self.len += 1;
                self.slots[place] = u64::from(*it) << 32 | self.len as u64;
                self.parts.iter_mut().zip(keys).for_each(|(known, part)| known.push(part[row]));
                self.reserve(1);
                self.len as u32 - 1
            });
        }
        Ok(found)
    }

    /// Nothing if the values are too far apart.
    fn insert_densely(&mut self, values: &[i64]) -> Option<Vec<u32>> {
        let (least, numbers) = self.dense.get_or_insert((*values.first()?, Vec::new()));
        let (low, high) = values.iter().fold((*least, *least), |(low, high), it| (low.min(*it), high.max(*it)));
        let span = high.abs_diff(low).max(least.abs_diff(low).saturating_add(numbers.len() as u64));
        if low < *least || high.abs_diff(low) >= numbers.len() as u64 {
            if span > SPAN_PER_KEY * self.len as u64 + SPAN_PER_ROW * values.len() as u64 {
                return None;
            }
            if low < *least {
                // With room to spare, so that keys that descend do not move the rest each time.
                let lower = low.saturating_sub_unsigned(numbers.len() as u64 / 2);
                numbers.splice(..0, std::iter::repeat_n(0, least.abs_diff(lower) as usize));
                *least = lower;
            }
            numbers.resize(numbers.len().max(high.abs_diff(*least) as usize + 1), 0);
        }
        let (known, mut len, least) = (&mut self.parts[0], self.len, *least);
        known.resize(len + values.len(), 0);
        // No branch depends on whether a value is new.
        let number = |value: &i64| {
            let slot = &mut numbers[value.wrapping_sub(least) as usize];
            known[len] = *value;
            len += usize::from(*slot == 0);
            *slot = std::hint::select_unpredictable(*slot == 0, len as u32, *slot);
            *slot - 1
        };
        let found = values.iter().map(number).collect();
        known.truncate(len);
        self.len = len;
        Some(found)
    }

    /// Moves the keys to the slots, if they are not there.
    fn hash_all(&mut self) {
        if self.dense.take().is_some() {
            self.reserve(1);
            for (hash, number) in self.hashes(&[&self.parts[0]], self.len).into_iter().zip(1..) {
                self.place(u64::from(hash) << 32 | number);
            }
        }
    }

    fn place(&mut self, slot: u64) {
        let mut place = self.home((slot >> 32) as u32);
        while self.slots[place] != 0 {
            place = (place + 1) & (self.slots.len() - 1);
        }
        self.slots[place] = slot;
    }

    #[inline]
    pub(crate) fn reserve(&mut self, more: usize) {
        if self.dense.is_none() && 2 * (self.len + more) > self.slots.len() {
            // A table of a few keys is kept sparse, since a collision costs a mispredicted branch.
            self.grow((2 * (self.len + more)).next_power_of_two().max(64));
        }
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        for slot in std::mem::replace(&mut self.slots, vec![0; count]).into_iter().filter(|slot| *slot != 0) {
            self.place(slot);
        }
    }
}

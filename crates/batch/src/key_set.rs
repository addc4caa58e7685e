//! A hash table of byte strings, in a few contiguous buffers.

use std::hash::{BuildHasher, Hasher};

use arrow_buffer::OffsetBuffer;
use foldhash::fast::RandomState;
use freshet_value::Result;
use hashbrown::HashTable;

use crate::Packed;
use crate::rows::append;
use crate::word_table::next_number;

/// Numbers distinct keys from zero, in the order in which they first come.
pub struct KeySet {
    /// A part of each key's hash, so that growing reads no key, and the key's number.
    slots: HashTable<(u32, u32)>,
    data: Vec<u8>,
    /// Key `n` is between offsets `n` and `n + 1`.
    offsets: Vec<i64>,
    hasher: RandomState,
}

impl Default for KeySet {
    fn default() -> Self {
        Self { slots: HashTable::new(), data: Vec::new(), offsets: vec![0], hasher: RandomState::default() }
    }
}

impl KeySet {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        &self.data[self.offsets[number] as usize..self.offsets[number + 1] as usize]
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.find_hashed(self.hash(key), key)
    }

    /// The key's number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8]) -> Result<(usize, bool)> {
        let hash = self.hash(key);
        if let Some(number) = self.find_hashed(hash, key) {
            return Ok((number, false));
        }
        let number = self.len();
        self.slots.insert_unique(spread(hash), (hash, next_number(number)?), |(hash, _)| spread(*hash));
        append(&mut self.data, key);
        self.offsets.push(self.data.len() as i64);
        Ok((number, true))
    }

    pub fn bytes(&self) -> usize {
        self.slots.allocation_size() + self.data.len() + self.len() * size_of::<i64>()
    }

    /// The keys, which must each be a packed datum.
    pub fn into_packed(self) -> Packed {
        Packed::new(OffsetBuffer::new(self.offsets.into()), self.data.into(), None)
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        let hash = hasher.finish();
        (hash ^ (hash >> 32)) as u32
    }

    #[inline]
    fn find_hashed(&self, hash: u32, key: &[u8]) -> Option<usize> {
        let is_it = |&(other, number): &(u32, u32)| other == hash && self.get(number as usize) == key;
        self.slots.find(spread(hash), is_it).map(|slot| slot.1 as usize)
    }
}

/// The table takes a slot from the low bits of a hash, and a tag from the high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

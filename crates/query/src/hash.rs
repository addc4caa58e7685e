//! Hash tables over bytes, each in a few contiguous buffers and within the memory budget.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use freshet_value::{Diff, Error, Result, SqlState};
use hashbrown::HashTable;

use crate::flow::Buffer;
use crate::runtime::{Reservation, Runtime};

/// Numbers distinct keys from zero, in the order in which they first come.
pub(crate) struct KeySet<'a> {
    /// A part of each key's hash, so that growing reads no key, and the key's number.
    slots: HashTable<(u32, u32)>,
    bytes: Vec<u8>,
    /// Key `n` is between offsets `n` and `n + 1`.
    offsets: Vec<usize>,
    hasher: RandomState,
    memory: Reservation<'a>,
}

impl<'a> KeySet<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        let (slots, hasher) = Default::default();
        Self { slots, bytes: Vec::new(), offsets: vec![0], hasher, memory: runtime.reserve() }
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
        let number = self.slots.len();
        self.slots.insert_unique(spread(hash), (hash, narrow(number)?), |(hash, _)| spread(*hash));
        self.bytes.extend_from_slice(key);
        self.offsets.push(self.bytes.len());
        self.memory.resize(self.slots.allocation_size() + self.bytes.len() + size_of_val(&self.offsets[..]))?;
        Ok((number, true))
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
        let key_of = |number: usize| &self.bytes[self.offsets[number]..self.offsets[number + 1]];
        let slot = self.slots.find(spread(hash), |&(other, number)| other == hash && key_of(number as usize) == key)?;
        Some(slot.1 as usize)
    }
}

/// The table takes a slot from the low bits of a hash, and a tag from the high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[inline]
fn narrow(position: usize) -> Result<u32> {
    u32::try_from(position).map_err(|_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "a hash table has too many rows"))
}

/// Rows by key. Each key's rows are a chain, in the order in which they came.
pub(crate) struct RowsByKey<'a> {
    keys: KeySet<'a>,
    buffer: Buffer<'a>,
    /// For each key, the positions of its first and its last row.
    chains: Vec<(u32, u32)>,
    /// For each row, the position of the next in its chain; zero, which follows none, at the end.
    links: Vec<u32>,
    memory: Reservation<'a>,
}

impl<'a> RowsByKey<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        let (keys, buffer) = (KeySet::new(runtime), Buffer::new(runtime));
        Self { keys, buffer, chains: Vec::new(), links: Vec::new(), memory: runtime.reserve() }
    }

    #[inline]
    pub fn insert(&mut self, key: &[u8], row: &[u8], count: Diff) -> Result<()> {
        let position = narrow(self.links.len())?;
        match self.keys.insert(key)? {
            (_, true) => self.chains.push((position, position)),
            (group, false) => {
                let previous = std::mem::replace(&mut self.chains[group].1, position);
                self.links[previous as usize] = position;
            }
        }
        self.links.push(0);
        self.buffer.push(row, count)?;
        self.memory.resize(size_of_val(&self.chains[..]) + size_of_val(&self.links[..]))
    }

    /// The number of the group of rows that have `key`.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.keys.find(key)
    }

    pub fn group_count(&self) -> usize {
        self.chains.len()
    }

    pub fn row_count(&self) -> usize {
        self.links.len()
    }

    /// The positions of a group's rows.
    #[inline]
    pub fn positions(&self, group: usize) -> impl Iterator<Item = usize> {
        let next = |&position: &usize| Some(self.links[position] as usize).filter(|&next| next != 0);
        std::iter::successors(Some(self.chains[group].0 as usize), next)
    }

    #[inline]
    pub fn row(&self, position: usize) -> (&[u8], Diff) {
        self.buffer.rows.get(position)
    }
}

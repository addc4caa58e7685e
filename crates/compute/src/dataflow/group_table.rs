//! Groups by key. A group has a position, at which it and its accumulators lie in two dense arrays.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use freshet_expr::Accumulator;
use freshet_value::Diff;
use hashbrown::HashTable;
use smallvec::SmallVec;

const INLINE_BYTES: usize = 16;
const INLINE_OUTPUT_BYTES: usize = 32;

type Bytes = SmallVec<[u8; INLINE_BYTES]>;

#[derive(Default)]
pub struct Group {
    pub key: Bytes,
    pub has_changed: bool,
    /// Whether the arrangement of groups has it too, as it is.
    pub is_stored: bool,
    /// The ways in which the group's rows display its columns (1.0, 1.00), with their counts. None is zero.
    pub spellings: SmallVec<[(Bytes, Diff); 1]>,
    /// The row or packed error last emitted. Neither is ever empty.
    pub output: SmallVec<[u8; INLINE_OUTPUT_BYTES]>,
}

impl Group {
    /// Roughly what it holds outside the table. Its spelling is about as long as its key.
    pub fn outside_bytes(&self) -> usize {
        let output_bytes = if self.output.spilled() { self.output.capacity() } else { 0 };
        output_bytes + if self.key.spilled() { 2 * self.key.len() } else { 0 }
    }
}

#[derive(Default)]
pub struct GroupTable {
    hasher: RandomState,
    positions: HashTable<Position>,
    groups: Vec<Group>,
    /// `width` for each group.
    accumulators: Vec<Accumulator>,
    pub width: usize,
}

/// Half of the key's hash is kept, so that the table grows without a visit to each group.
#[derive(Clone, Copy)]
struct Position {
    position: u32,
    hash: u32,
}

/// The table takes its bucket from the lowest bits, and a tag from the highest.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl GroupTable {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// Without what the groups hold outside it.
    pub fn bytes(&self) -> usize {
        let accumulator_bytes = self.accumulators.capacity() * size_of::<Accumulator>();
        self.positions.allocation_size() + self.groups.capacity() * size_of::<Group>() + accumulator_bytes
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        let hash = self.hash(key);
        let is_it = |it: &Position| it.hash == hash && self.groups[it.position as usize].key[..] == *key;
        self.positions.find(spread(hash), is_it).map(|it| it.position as usize)
    }

    /// Brings groups into the processor's cache. A loop that only reads has many misses under way at once.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let found = keys.filter_map(|key| self.positions.find(spread(self.hash(key)), |_| true));
        let positions: Vec<usize> = found.map(|it| it.position as usize).collect();
        let read = |position: usize| {
            let (group, totals) = (&self.groups[position], &self.accumulators[position * self.width..][..self.width]);
            let zeros: usize = totals.iter().map(|total| usize::from(total.is_zero())).sum();
            zeros + group.key.capacity() + group.spellings.capacity() + group.output.capacity()
        };
        std::hint::black_box(positions.into_iter().map(read).sum::<usize>());
    }

    #[inline]
    pub fn group(&self, position: usize) -> &Group {
        &self.groups[position]
    }

    #[inline]
    pub fn at(&mut self, position: usize) -> (&mut Group, &mut [Accumulator]) {
        (&mut self.groups[position], &mut self.accumulators[position * self.width..][..self.width])
    }

    /// Adds a group whose key is new, and returns its position. Accumulators that are not given are zero.
    pub fn insert(&mut self, group: Group, accumulators: Vec<Accumulator>) -> usize {
        let (position, hash) = (self.groups.len(), self.hash(&group.key));
        let entry = Position { position: position.try_into().expect("a table is evicted long before"), hash };
        self.positions.insert_unique(spread(hash), entry, |it| spread(it.hash));
        if position == self.groups.capacity() {
            // Doubling would leave up to half of a large table unused.
            let more = 1 + position / 2;
            self.groups.reserve_exact(more);
            self.accumulators.reserve_exact(more * self.width);
        }
        self.groups.push(group);
        self.accumulators.extend(accumulators);
        self.accumulators.resize(self.groups.len() * self.width, Accumulator::default());
        position
    }

    /// The last group takes its position.
    pub fn remove(&mut self, position: usize) {
        let last = self.groups.len() - 1;
        let [removed, moved] = [position, last].map(|position| spread(self.hash(&self.groups[position].key)));
        if let Ok(entry) = self.positions.find_entry(removed, |it| it.position as usize == position) {
            entry.remove();
        }
        if let Some(entry) = self.positions.find_mut(moved, |it| it.position as usize == last) {
            entry.position = position as u32;
        }
        self.groups.swap_remove(position);
        (0..self.width).rev().for_each(|slot| _ = self.accumulators.swap_remove(position * self.width + slot));
    }

    pub fn shrink_if_sparse(&mut self) {
        if self.groups.len() < self.groups.capacity() / 4 {
            self.groups.shrink_to_fit();
            self.accumulators.shrink_to_fit();
            self.positions.shrink_to_fit(|it| spread(it.hash));
        }
    }
}

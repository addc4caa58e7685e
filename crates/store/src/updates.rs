//! Updates in two contiguous buffers: the form they take in memory, in messages and in the log.

use freshet_value::{Diff, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_bytes::{ByteBuf, Bytes};

/// One change to a collection. `key` is the encoded primary key, or empty. Order: key, row, time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Update<'a> {
    pub key: &'a [u8],
    pub row: &'a [u8],
    pub time: Timestamp,
    pub diff: Diff,
}

impl Update<'_> {
    /// The memory that this takes in an [`Updates`].
    pub(crate) fn bytes(&self) -> usize {
        self.key.len() + self.row.len() + size_of::<Entry>()
    }

    /// An integer that never decreases along (key, row) order, and so decides most comparisons.
    #[inline]
    pub(crate) fn rank(&self) -> u128 {
        rank(self.key, self.row)
    }
}

/// How much of a key or a row a [`Slot`] keeps.
pub(crate) const RANKED_BYTES: usize = (u128::BITS - 1 - Slot::INDEX_BITS).div_ceil(8) as usize;

#[inline]
pub(crate) fn rank(key: &[u8], row: &[u8]) -> u128 {
    let (has_key, bytes) = if key.is_empty() { (0, row) } else { (1 << 127, key) };
    has_key | leading_bytes(bytes) >> 1
}

/// The first 16 bytes, padded with zeros, as a big-endian integer.
#[inline]
fn leading_bytes(bytes: &[u8]) -> u128 {
    if let Some(first) = bytes.first_chunk() {
        u128::from_be_bytes(*first)
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        // Two loads that overlap are much quicker than a copy of variable length.
        u128::from(u64::from_be_bytes(*first)) << 64 | u128::from(u64::from_be_bytes(*last)) << (8 * (16 - bytes.len()))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let (first, last) = (u64::from(u32::from_be_bytes(*first)), u64::from(u32::from_be_bytes(*last)));
        u128::from(first << 32 | last << (8 * (8 - bytes.len()))) << 64
    } else {
        u128::from(bytes.iter().rev().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56)) << 64
    }
}

/// An update's key starts where the row before it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry {
    key_end: usize,
    row_end: usize,
    time: Timestamp,
    diff: Diff,
}

/// A list of updates, in the order pushed until it is consolidated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Updates {
    entries: Vec<Entry>,
    data: Vec<u8>,
}

impl Updates {
    pub fn new() -> Self {
        Self::default()
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8], row: &[u8], time: Timestamp, diff: Diff) {
        self.push_with(key, time, diff, |data| data.extend_from_slice(row));
    }

    /// Adds an update whose row is what `write` appends.
    #[inline(always)]
    pub(crate) fn push_with(&mut self, key: &[u8], time: Timestamp, diff: Diff, write: impl FnOnce(&mut Vec<u8>)) {
        if !key.is_empty() {
            self.data.extend_from_slice(key);
        }
        let key_end = self.data.len();
        write(&mut self.data);
        self.entries.push(Entry { key_end, row_end: self.data.len(), time, diff });
    }

    pub(crate) fn with_capacity(count: usize, bytes: usize) -> Self {
        Self { entries: Vec::with_capacity(count), data: Vec::with_capacity(bytes) }
    }

    /// The parts one after another, with the times of each changed by its function.
    pub(crate) fn joined(parts: &[(&Updates, impl Fn(Timestamp) -> Timestamp)]) -> Self {
        let total = |size: fn(&Updates) -> usize| parts.iter().map(|(part, _)| size(part)).sum();
        let (mut entries, mut data) =
            (Vec::with_capacity(total(Self::len)), Vec::with_capacity(total(|it| it.data.len())));
        for (part, retime) in parts {
            let base = data.len();
            data.extend_from_slice(&part.data);
            entries.extend(part.entries.iter().map(|&Entry { key_end, row_end, time, diff }| Entry {
                key_end: base + key_end,
                row_end: base + row_end,
                time: retime(time),
                diff,
            }));
        }
        Self { entries, data }
    }

    /// Panics unless `index` is below `len()`.
    #[inline]
    pub fn get(&self, index: usize) -> Update<'_> {
        let Entry { key_end, row_end, time, diff } = self.entries[index];
        let start = index.checked_sub(1).map_or(0, |previous| self.entries[previous].row_end);
        Update { key: &self.data[start..key_end], row: &self.data[key_end..row_end], time, diff }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Update<'_>> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The memory that the updates take.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.data.len() + self.len() * size_of::<Entry>()
    }

    /// Whether any key or row is not empty.
    pub(crate) fn has_bytes(&self) -> bool {
        !self.data.is_empty()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.data.clear();
    }

    /// Sorts, sums the diffs of equal (key, row, time), and removes zeros.
    pub fn consolidate(&mut self) {
        if self.is_consolidated() {
            return;
        }
        let mut sorted = Self { entries: Vec::with_capacity(self.len()), data: Vec::with_capacity(self.data.len()) };
        for update in self.consolidated() {
            sorted.push(update.key, update.row, update.time, update.diff);
        }
        *self = sorted;
    }

    /// What [`Self::consolidate`] would leave, without copying it.
    pub(crate) fn consolidated(&self) -> impl Iterator<Item = Update<'_>> {
        self.consolidated_positions().map(|(index, diff)| Update { diff, ..self.get(index) })
    }

    /// The same, as the position of each update and its sum.
    pub(crate) fn consolidated_positions(&self) -> impl Iterator<Item = (usize, Diff)> {
        let mut sorted = self.sorted_slots().into_iter().peekable();
        std::iter::from_fn(move || {
            loop {
                let slot = sorted.next()?;
                let mut diff = self.entries[slot.index()].diff;
                let is_same = |next: &Slot| {
                    next.rank() == slot.rank() && self.identity(next.index()) == self.identity(slot.index())
                };
                while let Some(same) = sorted.next_if(is_same) {
                    diff = diff.wrapping_add(self.entries[same.index()].diff);
                }
                if diff != 0 {
                    return Some((slot.index(), diff));
                }
            }
        })
    }

    fn sorted_slots(&self) -> Vec<Slot> {
        let mut slots: Vec<Slot> =
            self.iter().enumerate().map(|(index, update)| Slot::new(update.rank(), index)).collect();
        // Unlike the unstable sort, this one only merges what comes as a few sorted stretches.
        slots.sort();
        for tied in slots.chunk_by_mut(|left, right| left.rank() == right.rank()) {
            tied.sort_unstable_by_key(|slot| self.identity(slot.index()));
        }
        slots
    }

    #[inline]
    fn identity(&self, index: usize) -> (&[u8], &[u8], Timestamp) {
        let update = self.get(index);
        (update.key, update.row, update.time)
    }

    fn is_consolidated(&self) -> bool {
        let mut previous = None;
        self.iter().enumerate().all(|(index, update)| {
            let order = previous.replace(update.rank()).cmp(&previous);
            update.diff != 0 && order.then_with(|| self.identity(index - 1).cmp(&self.identity(index))).is_lt()
        })
    }

    /// In sorted updates, the first index from `start` on whose (key, row) is at least the given, or `len()`.
    pub(crate) fn search(&self, start: usize, key: &[u8], row: &[u8]) -> usize {
        let (mut low, mut high, sought) = (start, self.len(), rank(key, row));
        while low < high {
            let middle = low.midpoint(high);
            let update = self.get(middle);
            let order = update.rank().cmp(&sought).then_with(|| (update.key, update.row).cmp(&(key, row)));
            if order.is_lt() { low = middle + 1 } else { high = middle }
        }
        low
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.entries.shrink_to_fit();
        self.data.shrink_to_fit();
    }
}

/// An update's rank with its index in the low bits, so that most of a sort compares and moves plain integers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot(u128);

impl Slot {
    const INDEX_BITS: u32 = 39;
    const INDEX_MASK: u128 = (1 << Self::INDEX_BITS) - 1;

    pub(crate) fn new(rank: u128, index: usize) -> Self {
        Self(rank & !Self::INDEX_MASK | index as u128)
    }

    pub(crate) fn rank(self) -> u128 {
        self.0 >> Self::INDEX_BITS
    }

    pub(crate) fn index(self) -> usize {
        (self.0 & Self::INDEX_MASK) as usize
    }
}

/// An entry as serialized: key length, row length, time less the previous time, diff. Each is usually one byte.
type Header = (usize, usize, i64, Diff);

struct Headers<'a>(&'a [Entry]);

impl Serialize for Headers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut start, mut time) = (0, 0);
        serializer.collect_seq(self.0.iter().map(|entry| -> Header {
            let step = entry.time.0.wrapping_sub(time).cast_signed();
            let header = (entry.key_end - start, entry.row_end - entry.key_end, step, entry.diff);
            (start, time) = (entry.row_end, entry.time.0);
            header
        }))
    }
}

impl Serialize for Updates {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (Headers(&self.entries), Bytes::new(&self.data)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Updates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (headers, data) = <(Vec<Header>, ByteBuf)>::deserialize(deserializer)?;
        let (mut row_end, mut time) = (0_usize, 0_u64);
        let entry = |(key_length, row_length, step, diff): Header| {
            let key_end = row_end.saturating_add(key_length);
            row_end = key_end.saturating_add(row_length);
            time = time.wrapping_add_signed(step);
            Entry { key_end, row_end, time: Timestamp(time), diff }
        };
        let entries = headers.into_iter().map(entry).collect();
        if row_end != data.len() {
            return Err(de::Error::custom("the lengths of the updates do not add up to their data"));
        }
        Ok(Self { entries, data: data.into_vec() })
    }
}

//! An immutable, sorted, consolidated list of updates.

use std::ops::{Deref, Range};
use std::sync::Arc;

use freshet_value::{Diff, Timestamp};
use serde::{Deserialize, Serialize};

use super::numbers::Numbers;
use super::order::{compare, sorted};
use crate::chunk::Chunk;
use crate::memory::Buffer;

/// Updates in the order of key, value and time, none with a diff of zero. Cheap to clone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch(Arc<Columns>);

/// A collection: the sum of some batches.
pub type Batches = Arc<[Batch]>;

/// The buffers of a [`Batch`]. Keys and updates are each known by their position.
#[derive(Debug, Serialize, Deserialize)]
pub struct Columns {
    /// Each key once.
    keys: Strings,
    /// Where each key's updates start, then their number.
    starts: Numbers,
    values: Strings,
    times: Numbers,
    diffs: Numbers,
    pub earliest: Timestamp,
    pub latest: Timestamp,
    /// How many updates have a negative diff.
    pub retractions: usize,
    /// What the batch takes, in memory and on the scratch disk together.
    pub bytes: usize,
}

impl Deref for Batch {
    type Target = Columns;

    fn deref(&self) -> &Columns {
        &self.0
    }
}

impl Batch {
    /// Sorts and consolidates changes that happen at `time`. No key may be a proper prefix of another.
    pub fn sort(chunks: &[Chunk], time: Timestamp) -> Self {
        let mut changes = Vec::with_capacity(chunks.iter().map(Chunk::len).sum());
        chunks.iter().for_each(|chunk| changes.extend(chunk.iter()));
        let key_bytes = changes.iter().map(|change| change.key_len).sum();
        let value_bytes = changes.iter().map(|change| change.value().len()).sum();
        let mut builder = Builder::with_capacity(changes.len(), key_bytes, value_bytes);
        let mut changes = sorted(&changes).peekable();
        while let Some(change) = changes.next() {
            let mut diff = change.diff;
            while let Some(equal) = changes.next_if(|next| compare(next.bytes, change.bytes).is_eq()) {
                diff = diff.wrapping_add(equal.diff);
            }
            builder.push(change.value(), time, diff);
            if changes.peek().is_none_or(|next| compare(next.key(), change.key()).is_ne()) {
                builder.finish_key(change.key());
            }
        }
        builder.finish()
    }

    pub fn empty() -> Self {
        Builder::with_capacity(0, 0, 0).finish()
    }

    /// Where this very batch is in `batches`.
    pub fn place_among(&self, batches: &[Self]) -> Option<usize> {
        batches.iter().position(|other| Arc::ptr_eq(&self.0, &other.0))
    }
}

impl Columns {
    /// The number of updates.
    pub fn len(&self) -> usize {
        self.diffs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn key_count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether all updates have the same time, so that no value occurs twice under a key.
    #[inline]
    pub fn has_one_time(&self) -> bool {
        self.earliest == self.latest
    }

    #[inline(always)]
    pub fn key(&self, key: usize) -> &[u8] {
        self.keys.get(key)
    }

    #[inline(always)]
    pub fn updates(&self, key: usize) -> Range<usize> {
        self.starts.get(key) as usize..self.starts.get(key + 1) as usize
    }

    #[inline(always)]
    pub fn value(&self, update: usize) -> &[u8] {
        self.values.get(update)
    }

    #[inline(always)]
    pub fn time(&self, update: usize) -> Timestamp {
        Timestamp(self.times.get(update) as u64)
    }

    #[inline(always)]
    pub fn diff(&self, update: usize) -> Diff {
        self.diffs.get(update)
    }

    /// The first position in `within` whose key is at least `key`, or else the end of `within`.
    #[inline]
    pub fn search(&self, within: Range<usize>, key: &[u8]) -> usize {
        self.keys.search(within, key)
    }

    /// As [`Self::search`], for a value among the updates of one key.
    pub fn search_values(&self, within: Range<usize>, value: &[u8]) -> usize {
        self.values.search(within, value)
    }

    /// As [`Self::search`] in all that follows `start`, at a cost that follows the distance gone.
    #[inline]
    pub fn gallop(&self, mut start: usize, key: &[u8]) -> usize {
        let (count, mut step) = (self.key_count(), 1);
        while start + step <= count && compare(self.key(start + step - 1), key).is_lt() {
            start += step;
            step *= 4;
        }
        self.search(start..count.min(start + step - 1), key)
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Strings {
    bytes: Buffer<u8>,
    /// Where each string starts, then where the last one ends.
    offsets: Numbers,
}

impl Strings {
    fn with_capacity(count: usize, bytes: usize) -> Self {
        Self { bytes: Buffer::with_capacity(bytes), offsets: offsets(count) }
    }

    #[inline(always)]
    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets.get(index) as usize..self.offsets.get(index + 1) as usize]
    }

    #[inline]
    fn search(&self, within: Range<usize>, string: &[u8]) -> usize {
        let Range { mut start, mut end } = within;
        while start < end {
            let middle = start + (end - start) / 2;
            if compare(self.get(middle), string).is_lt() { start = middle + 1 } else { end = middle }
        }
        start
    }

    #[inline(always)]
    fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.offsets.push(self.bytes.len() as i64);
    }

    fn shrink(&mut self) -> usize {
        self.bytes.shrink() + self.offsets.shrink()
    }
}

fn offsets(count: usize) -> Numbers {
    let mut offsets = Numbers::with_capacity(count + 1);
    offsets.push(0);
    offsets
}

/// Makes a batch of updates that come in order: those of a key, then the key.
pub struct Builder {
    columns: Columns,
    /// How many updates the finished keys have.
    finished: usize,
}

impl Builder {
    fn with_capacity(updates: usize, key_bytes: usize, value_bytes: usize) -> Self {
        let columns = Columns {
            keys: Strings::with_capacity(updates, key_bytes),
            starts: offsets(updates),
            values: Strings::with_capacity(updates, value_bytes),
            times: Numbers::with_capacity(updates),
            diffs: Numbers::with_capacity(updates),
            earliest: Timestamp::MAX,
            latest: Timestamp::MIN,
            retractions: 0,
            bytes: 0,
        };
        Self { columns, finished: 0 }
    }

    pub fn with_room_for(one: &Batch, other: &Batch) -> Self {
        let key_bytes = one.keys.bytes.len() + other.keys.bytes.len();
        Self::with_capacity(one.len() + other.len(), key_bytes, one.values.bytes.len() + other.values.bytes.len())
    }

    /// Ignores a diff of zero.
    #[inline(always)]
    pub fn push(&mut self, value: &[u8], time: Timestamp, diff: Diff) {
        if diff != 0 {
            let columns = &mut self.columns;
            columns.values.push(value);
            columns.times.push(time.0 as i64);
            columns.diffs.push(diff);
            columns.earliest = columns.earliest.min(time);
            columns.latest = columns.latest.max(time);
            columns.retractions += usize::from(diff < 0);
        }
    }

    /// Gives a key to the updates pushed since the previous call, if there are any.
    #[inline(always)]
    pub fn finish_key(&mut self, key: &[u8]) {
        if self.columns.len() > self.finished {
            self.finished = self.columns.len();
            self.columns.keys.push(key);
            self.columns.starts.push(self.finished as i64);
        }
    }

    pub fn finish(mut self) -> Batch {
        let Columns { keys, starts, values, times, diffs, bytes, .. } = &mut self.columns;
        let buffers = keys.shrink() + starts.shrink() + values.shrink() + times.shrink() + diffs.shrink();
        *bytes = size_of::<Columns>() + buffers;
        Batch(Arc::new(self.columns))
    }
}

//! An immutable, sorted, consolidated list of updates.

use std::ops::{Deref, Range};
use std::sync::Arc;

use freshet_value::{Diff, Timestamp};
use serde::{Deserialize, Serialize};

use super::numbers::Numbers;
use super::order::{Slice, Sought};
use crate::memory::Buffer;

/// A string no longer than this is copied as one word.
const WORD_BYTES: usize = 32;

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
        self.first_update(key)..self.first_update(key + 1)
    }

    /// For the position after the last key, the number of updates.
    #[inline(always)]
    pub(super) fn first_update(&self, key: usize) -> usize {
        self.starts.get(key) as usize
    }

    #[inline(always)]
    pub(super) fn key_slice(&self, key: usize) -> Slice<'_> {
        self.keys.slice(key)
    }

    #[inline(always)]
    pub(super) fn value_slice(&self, update: usize) -> Slice<'_> {
        self.values.slice(update)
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
        self.keys.search(within, Sought::new(key))
    }

    /// As [`Self::search`], for a value among the updates of one key.
    pub fn search_values(&self, within: Range<usize>, value: &[u8]) -> usize {
        self.values.search(within, Sought::new(value))
    }

    /// As [`Self::search`] in all that follows `start`, at a cost that follows the distance gone.
    #[inline]
    pub fn gallop(&self, mut start: usize, key: &[u8]) -> usize {
        let (count, key, mut step) = (self.key_count(), Sought::new(key), 1);
        while start + step <= count && key.is_above(self.keys.slice(start + step - 1)) {
            start += step;
            step *= 4;
        }
        self.keys.search(start..count.min(start + step - 1), key)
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
        Self { bytes: Buffer::with_capacity(bytes + WORD_BYTES), offsets: offsets(count) }
    }

    #[inline(always)]
    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets.get(index) as usize..self.offsets.get(index + 1) as usize]
    }

    #[inline(always)]
    fn slice(&self, index: usize) -> Slice<'_> {
        let start = self.offsets.get(index) as usize;
        Slice { onwards: &self.bytes[start..], len: self.offsets.get(index + 1) as usize - start }
    }

    #[inline(always)]
    fn search(&self, within: Range<usize>, sought: Sought) -> usize {
        let Range { mut start, mut end } = within;
        while start < end {
            let middle = start + (end - start) / 2;
            if sought.is_above(self.slice(middle)) { start = middle + 1 } else { end = middle }
        }
        start
    }

    #[inline(always)]
    fn push(&mut self, string: Slice) {
        append(&mut self.bytes, string);
        self.offsets.push(self.bytes.len() as i64);
    }

    fn finish(&mut self) -> usize {
        self.bytes.shrink() + self.offsets.finish()
    }
}

#[inline(always)]
fn append(bytes: &mut Buffer<u8>, string: Slice) {
    match string.onwards.first_chunk::<WORD_BYTES>() {
        Some(word) if string.len <= WORD_BYTES => bytes.extend_from_word(word, string.len),
        _ => bytes.extend_from_slice(string.bytes()),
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

    pub fn with_room_for(batches: &[Batch]) -> Self {
        let total = |size: fn(&Batch) -> usize| batches.iter().map(size).sum();
        Self::with_capacity(total(|it| it.len()), total(|it| it.keys.bytes.len()), total(|it| it.values.bytes.len()))
    }

    /// Ignores a diff of zero.
    #[inline(always)]
    pub fn push(&mut self, value: Slice, time: Timestamp, diff: Diff) {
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
    pub fn finish_key(&mut self, key: Slice) {
        if self.columns.len() > self.finished {
            self.finished = self.columns.len();
            self.columns.keys.push(key);
            self.columns.starts.push(self.finished as i64);
        }
    }

    pub fn finish(self) -> Batch {
        self.columns.finish()
    }
}

impl Columns {
    fn finish(mut self) -> Batch {
        let Self { keys, starts, values, times, diffs, bytes, .. } = &mut self;
        let buffers = keys.finish() + starts.finish() + values.finish() + times.finish() + diffs.finish();
        *bytes = size_of::<Self>() + buffers;
        Batch(Arc::new(self))
    }
}

/// Makes a batch of updates that are at one time, and come in order. It is for one bunch, so its numbers can wait in full
/// width, and be narrowed all at once.
pub struct OneTimeBuilder<'a> {
    keys: Buffer<u8>,
    values: Buffer<u8>,
    last_key: Option<Slice<'a>>,
    /// For each key, where it starts and where its updates do. They have room for a key for each update.
    key_offsets: Vec<i64>,
    starts: Vec<i64>,
    key_count: usize,
    value_offsets: Vec<i64>,
    diffs: Vec<Diff>,
}

impl<'a> OneTimeBuilder<'a> {
    pub fn new(updates: usize, key_bytes: usize, value_bytes: usize) -> Self {
        let [keys, values] = [key_bytes, value_bytes].map(|bytes| Buffer::with_capacity(bytes + WORD_BYTES));
        let [key_offsets, starts] = [(); 2].map(|()| vec![0; updates + 1]);
        let [value_offsets, diffs] = [(); 2].map(|()| Vec::with_capacity(updates + 1));
        Self { keys, values, last_key: None, key_offsets, starts, key_count: 0, value_offsets, diffs }
    }

    /// Adds keys with their values, and diffs that are not zero.
    #[inline(always)]
    pub fn extend(&mut self, updates: impl Iterator<Item = ((Slice<'a>, Slice<'a>), Diff)>) {
        let (mut last_key, mut key_count) = (self.last_key, self.key_count);
        for ((key, value), diff) in updates {
            // Whether a key is new cannot be predicted, so it is always written, and then kept or not.
            let is_new = usize::from(last_key.replace(key).is_none_or(|last| last != key));
            (self.key_offsets[key_count], self.starts[key_count]) = (self.keys.len() as i64, self.diffs.len() as i64);
            append(&mut self.keys, Slice { len: key.len * is_new, ..key });
            key_count += is_new;
            self.value_offsets.push(self.values.len() as i64);
            append(&mut self.values, value);
            self.diffs.push(diff);
        }
        (self.last_key, self.key_count) = (last_key, key_count);
    }

    pub fn finish(mut self, time: Timestamp) -> Batch {
        let (keys, len) = (self.key_count, self.diffs.len());
        (self.key_offsets[keys], self.starts[keys]) = (self.keys.len() as i64, len as i64);
        self.value_offsets.push(self.values.len() as i64);
        let (earliest, latest) = if len == 0 { (Timestamp::MAX, Timestamp::MIN) } else { (time, time) };
        let columns = Columns {
            keys: Strings { bytes: self.keys, offsets: Numbers::of(&self.key_offsets[..=keys]) },
            starts: Numbers::of(&self.starts[..=keys]),
            values: Strings { bytes: self.values, offsets: Numbers::of(&self.value_offsets) },
            times: Numbers::repeating(time.0 as i64, len),
            diffs: Numbers::of(&self.diffs),
            earliest,
            latest,
            retractions: self.diffs.iter().filter(|diff| **diff < 0).count(),
            bytes: 0,
        };
        columns.finish()
    }
}

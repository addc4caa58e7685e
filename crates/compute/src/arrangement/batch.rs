//! An immutable, sorted, consolidated list of updates.

use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock, Weak};

use freshet_value::{Diff, Timestamp};

use super::file::{Layout, Pages, SavedFile};
use super::numbers::Numbers;
use super::order::{Slice, Sought};
use super::probes::Probes;
use crate::memory::{Buffer, Room};

/// A string no longer than this is copied as one word.
const WORD_BYTES: usize = 32;
/// How many a batch has.
pub(super) const BUFFERS: usize = 7;

/// Updates in the order of key, value and time, none with a diff of zero. Cheap to clone.
#[derive(Clone)]
pub struct Batch(Arc<Columns>);

pub struct WeakBatch(Weak<Columns>);

/// A collection: the sum of some batches.
pub type Batches = Arc<[Batch]>;

/// The buffers of a [`Batch`]. Keys and updates are each known by their position.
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
    pub disk_bytes: usize,
    /// Its blob, once it has one.
    pub saved: OnceLock<SavedFile>,
    /// Present if it was read back. A key must then be fetched before it is read, and with it its updates.
    pages: Option<Box<Pages>>,
    probes: Probes,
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

    pub fn downgrade(&self) -> WeakBatch {
        WeakBatch(Arc::downgrade(&self.0))
    }

    pub(super) fn assemble(layout: &Layout, buffers: [Buffer; BUFFERS], pages: Option<Pages>) -> Self {
        let [keys, key_offsets, starts, values, value_offsets, times, diffs] = buffers;
        let numbers = |form: usize, excesses| Numbers::assemble(layout.forms[form], excesses);
        let columns = Columns {
            retractions: layout.retractions,
            pages: pages.map(Box::new),
            ..Columns::new(
                [(keys, numbers(0, key_offsets)), (values, numbers(2, value_offsets))]
                    .map(|(bytes, offsets)| Strings { bytes, offsets }),
                [numbers(1, starts), numbers(3, times), numbers(4, diffs)],
                layout.times,
            )
        };
        columns.measured()
    }

    /// A copy with only some of its keys.
    pub fn filtered(&self, is_kept: impl Fn(&[u8]) -> bool) -> Self {
        self.fetch_all();
        let mut builder = Builder::with_room_for(std::slice::from_ref(self));
        for key in (0..self.key_count()).filter(|key| is_kept(self.key(*key))) {
            self.updates(key).for_each(|it| builder.push(self.value_slice(it), self.time(it), self.diff(it)));
            builder.finish_key(self.key_slice(key));
        }
        builder.finish()
    }
}

impl WeakBatch {
    pub fn upgrade(&self) -> Option<Batch> {
        self.0.upgrade().map(Batch)
    }
}

/// The batch as a file.
impl Columns {
    fn unfetched_buffers(&self) -> [&Buffer; BUFFERS] {
        let Self { keys, starts, values, times, diffs, .. } = self;
        let numbers = [&keys.offsets, starts, &values.offsets, times, diffs].map(|numbers| &numbers.excesses);
        [&keys.bytes, numbers[0], numbers[1], &values.bytes, numbers[2], numbers[3], numbers[4]]
    }

    pub(super) fn buffers(&self) -> [&Buffer; BUFFERS] {
        self.fetch_all();
        self.unfetched_buffers()
    }

    pub(super) fn layout(&self) -> Layout {
        Layout {
            lengths: self.unfetched_buffers().map(Buffer::len),
            forms: [&self.keys.offsets, &self.starts, &self.values.offsets, &self.times, &self.diffs]
                .map(Numbers::form),
            times: (self.earliest, self.latest),
            retractions: self.retractions,
        }
    }

    pub fn fetch_all(&self) {
        self.pages.iter().for_each(|pages| pages.need_all());
    }

    #[inline(always)]
    fn missing_pages(&self) -> Option<&Pages> {
        self.pages.as_deref().filter(|pages| !pages.are_all_present())
    }

    #[cold]
    fn fetch_key(&self, pages: &Pages, key: usize) {
        self.keys.fetch(pages, 0, key..key + 1);
    }

    #[cold]
    fn fetch_updates(&self, pages: &Pages, key: usize) {
        pages.need(2, self.starts.bytes_of(key..key + 2));
        let updates = self.first_update(key)..self.first_update(key + 1);
        self.values.fetch(pages, 3, updates.clone());
        pages.need(5, self.times.bytes_of(updates.clone()));
        pages.need(6, self.diffs.bytes_of(updates));
    }

    #[cold]
    fn search_fetching(&self, Range { mut start, mut end }: Range<usize>, key: Sought) -> usize {
        while start < end {
            let middle = start + (end - start) / 2;
            if key.is_above(self.key_slice(middle)) { start = middle + 1 } else { end = middle }
        }
        start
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
        self.key_slice(key).bytes()
    }

    #[inline(always)]
    pub fn updates(&self, key: usize) -> Range<usize> {
        self.missing_pages().inspect(|pages| self.fetch_updates(pages, key));
        self.first_update(key)..self.first_update(key + 1)
    }

    /// For the position after the last key, the number of updates.
    #[inline(always)]
    pub(super) fn first_update(&self, key: usize) -> usize {
        self.starts.get(key) as usize
    }

    #[inline(always)]
    pub(super) fn key_slice(&self, key: usize) -> Slice<'_> {
        self.missing_pages().inspect(|pages| self.fetch_key(pages, key));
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
        if self.missing_pages().is_some() {
            return self.search_fetching(within, Sought::new(key));
        }
        self.keys.search(within, Sought::new(key))
    }

    /// As [`Self::search`], in all the keys.
    #[inline]
    pub fn search_all(&self, key: &[u8]) -> usize {
        let near = self.probes.narrow(self.key_count(), Sought::new(key), |key| self.key_slice(key));
        self.search(near, key)
    }

    /// As [`Self::search`], for a value among the updates of one key.
    pub fn search_values(&self, within: Range<usize>, value: &[u8]) -> usize {
        self.values.search(within, Sought::new(value))
    }

    /// As [`Self::search`] in all that follows `start`, at a cost that follows the distance gone.
    #[inline]
    pub fn gallop(&self, mut start: usize, key: &[u8]) -> usize {
        let (count, key, mut step) = (self.key_count(), Sought::new(key), 1);
        if self.missing_pages().is_some() {
            return self.search_fetching(start.min(count)..count, key);
        }
        while start + step <= count && key.is_above(self.keys.slice(start + step - 1)) {
            start += step;
            step *= 4;
        }
        self.keys.search(start..count.min(start + step - 1), key)
    }
}

const OFFSETS: &str = "offsets are within their strings";

struct Strings {
    bytes: Buffer,
    /// Where each string starts, then where the last one ends.
    offsets: Numbers,
}

impl Strings {
    fn with_capacity(count: usize, bytes: usize) -> Self {
        Self { bytes: Buffer::with_capacity(bytes + WORD_BYTES), offsets: offsets(count) }
    }

    #[inline(always)]
    fn get(&self, index: usize) -> &[u8] {
        self.bytes.get(self.offsets.get(index) as usize..self.offsets.get(index + 1) as usize).expect(OFFSETS)
    }

    #[inline(always)]
    fn slice(&self, index: usize) -> Slice<'_> {
        let (start, end) = (self.offsets.get(index) as usize, self.offsets.get(index + 1) as usize);
        Slice {
            onwards: self.bytes.get(start..self.bytes.len().min(end + WORD_BYTES)).expect(OFFSETS),
            len: end - start,
        }
    }

    /// Its bytes are the `buffer` of that number, and its offsets the next.
    fn fetch(&self, pages: &Pages, buffer: usize, Range { start, end }: Range<usize>) {
        pages.need(buffer + 1, self.offsets.bytes_of(start..end + 1));
        pages.need(buffer, self.offsets.get(start) as usize..self.offsets.get(end) as usize + WORD_BYTES);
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
        self.bytes.write_with(|room| append(room, string));
        self.offsets.push(self.bytes.len() as i64);
    }

    fn finish(&mut self) {
        self.bytes.shrink();
        self.offsets.finish();
    }
}

#[inline(always)]
fn append(bytes: &mut Room, string: Slice) {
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
        let strings = [key_bytes, value_bytes].map(|bytes| Strings::with_capacity(updates, bytes));
        let numbers = [offsets(updates), Numbers::with_capacity(updates), Numbers::with_capacity(updates)];
        let columns = Columns::new(strings, numbers, (Timestamp::MAX, Timestamp::MIN));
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
    fn new([keys, values]: [Strings; 2], [starts, times, diffs]: [Numbers; 3], bounds: (Timestamp, Timestamp)) -> Self {
        let ((earliest, latest), saved) = (bounds, OnceLock::new());
        let (retractions, bytes, disk_bytes) = (0, 0, 0);
        Self {
            keys,
            starts,
            values,
            times,
            diffs,
            earliest,
            latest,
            retractions,
            bytes,
            disk_bytes,
            saved,
            pages: None,
            probes: Probes::default(),
        }
    }

    fn finish(mut self) -> Batch {
        [&mut self.keys, &mut self.values].into_iter().for_each(Strings::finish);
        [&mut self.starts, &mut self.times, &mut self.diffs].into_iter().for_each(Numbers::finish);
        self.measured()
    }

    fn measured(mut self) -> Batch {
        self.bytes = size_of::<Self>() + self.unfetched_buffers().map(Buffer::len).iter().sum::<usize>();
        self.disk_bytes = self.unfetched_buffers().map(Buffer::disk_bytes).iter().sum();
        Batch(Arc::new(self))
    }
}

/// Makes a batch of updates that are at one time, and come in order. It is for one bunch, so its numbers can wait in full
/// width, and be narrowed all at once.
pub struct OneTimeBuilder<'a> {
    keys: Buffer,
    values: Buffer,
    last_key: Option<Slice<'a>>,
    key_offsets: Vec<i64>,
    starts: Vec<i64>,
    value_offsets: Vec<i64>,
    /// It ends with the last block that has a diff other than 1.
    diffs: Vec<Diff>,
}

/// An update on its way into a batch.
#[derive(Clone, Copy)]
pub struct Unsorted<'a> {
    /// The key, then the value.
    pub bytes: Slice<'a>,
    pub key_len: usize,
    pub diff: Diff,
}

impl<'a> OneTimeBuilder<'a> {
    /// The most updates that it takes at once.
    pub const BLOCK: usize = 128;

    pub fn new(updates: usize, key_bytes: usize, value_bytes: usize) -> Self {
        let [keys, values] = [key_bytes, value_bytes].map(|bytes| Buffer::with_capacity(bytes + WORD_BYTES));
        let [key_offsets, starts, value_offsets] = [(); 3].map(|()| Vec::with_capacity(updates + 1));
        Self { keys, values, last_key: None, key_offsets, starts, value_offsets, diffs: Vec::new() }
    }

    /// Adds updates whose diffs are not zero. Each buffer has a loop of its own, which leaves that enough registers.
    #[inline(always)]
    pub fn extend(&mut self, updates: &[Unsorted<'a>]) {
        let (first, mut last_key) = (self.value_offsets.len(), self.last_key);
        let (mut openers, mut count) = ([0_u8; Self::BLOCK], 0);
        for (at, update) in updates.iter().enumerate() {
            // Whether a key is new cannot be predicted, so it is always noted, and then counted or not.
            let key = Slice { len: update.key_len, ..update.bytes };
            openers[count % Self::BLOCK] = at as u8;
            count += usize::from(last_key.replace(key).is_none_or(|last| last != key));
        }
        self.last_key = last_key;
        let openers = openers[..count].iter().map(|at| usize::from(*at));
        self.starts.extend(openers.clone().map(|at| (first + at) as i64));
        let keys = openers.map(|at| Slice { len: updates[at].key_len, ..updates[at].bytes });
        append_all(&mut self.keys, &mut self.key_offsets, keys);
        append_all(&mut self.values, &mut self.value_offsets, updates.iter().map(|it| it.bytes.split_at(it.key_len).1));
        if updates.iter().any(|update| update.diff != 1) {
            self.diffs.resize(first, 1);
            self.diffs.extend(updates.iter().map(|update| update.diff));
        }
    }

    pub fn finish(mut self, time: Timestamp) -> Batch {
        let len = self.value_offsets.len();
        self.key_offsets.push(self.keys.len() as i64);
        self.starts.push(len as i64);
        self.value_offsets.push(self.values.len() as i64);
        let bounds = if len == 0 { (Timestamp::MAX, Timestamp::MIN) } else { (time, time) };
        let strings = [(self.keys, self.key_offsets), (self.values, self.value_offsets)]
            .map(|(bytes, offsets)| Strings { bytes, offsets: Numbers::ascending(&offsets) });
        let retractions = self.diffs.iter().filter(|diff| **diff < 0).count();
        let diffs = if self.diffs.is_empty() {
            Numbers::repeating(1, len)
        } else {
            self.diffs.resize(len, 1);
            Numbers::of(&self.diffs)
        };
        let numbers = [Numbers::ascending(&self.starts), Numbers::repeating(time.0 as i64, len), diffs];
        Columns { retractions, ..Columns::new(strings, numbers, bounds) }.finish()
    }
}

/// Also adds where each of them starts to `offsets`.
#[inline(always)]
fn append_all<'a>(bytes: &mut Buffer, offsets: &mut Vec<i64>, strings: impl ExactSizeIterator<Item = Slice<'a>>) {
    let first = offsets.len();
    offsets.resize(first + strings.len(), 0);
    bytes.write_with(|room| {
        for (offset, string) in offsets[first..].iter_mut().zip(strings) {
            *offset = room.len() as i64;
            append(room, string);
        }
    });
}

//! Reading a list of batches as one collection at one time. Cursors own what they read, so they outlast a yield.

use std::cell::Cell;
use std::ops::Range;

use freshet_value::{Diff, KeyRange, Timestamp};
use smallvec::SmallVec;

use super::batch::{Batch, Batches};
use super::order::{compare, prefix};

/// Some positions in one batch.
struct Stretch {
    batch: usize,
    range: Range<usize>,
}

/// The values under one key, in order, each with its count.
pub struct Values {
    batches: Batches,
    time: Timestamp,
    /// The key's unread updates. None is empty.
    stretches: SmallVec<[Stretch; 4]>,
    /// How many values were passed over because their updates add up to nothing.
    pub skipped: usize,
    /// The same, for the readers that only borrow it.
    pub walked_over: Cell<usize>,
}

impl Values {
    fn new(batches: Batches, time: Timestamp) -> Self {
        Self { batches, time, stretches: SmallVec::new(), skipped: 0, walked_over: Cell::new(0) }
    }

    /// The next value whose count is not zero.
    #[inline]
    pub fn next_value(&mut self) -> Option<(&[u8], Diff)> {
        let (batch, update, count) = self.advance()?;
        Some((self.batches[batch].value(update), count))
    }

    /// Whether no update is left to read.
    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.stretches.is_empty()
    }

    pub fn exhaust(&mut self) {
        self.stretches.clear();
    }

    /// The next value whose count is positive.
    pub fn next_present(&mut self) -> Option<(&[u8], Diff)> {
        let (batch, update, count) = std::iter::from_fn(|| self.advance()).find(|(_, _, count)| *count > 0)?;
        Some((self.batches[batch].value(update), count))
    }

    /// The unread values from `from` on whose count is not zero. They stay unread.
    pub fn onwards<'a>(&'a self, from: &'a [u8]) -> impl Iterator<Item = (&'a [u8], Diff)> {
        self.walk(from, false)
    }

    /// As [`Self::onwards`], for the values before `from`, the nearest first.
    pub fn backwards<'a>(&'a self, from: &'a [u8]) -> impl Iterator<Item = (&'a [u8], Diff)> {
        self.walk(from, true)
    }

    fn walk<'a>(&'a self, from: &'a [u8], reverse: bool) -> impl Iterator<Item = (&'a [u8], Diff)> {
        let side = |Stretch { batch, range }: &Stretch| {
            let split = self.batches[*batch].search_values(range.clone(), from);
            Stretch { batch: *batch, range: if reverse { range.start..split } else { split..range.end } }
        };
        let mut stretches: SmallVec<[Stretch; 4]> = self.stretches.iter().map(side).collect();
        let next = move |stretch: &Stretch| {
            (!stretch.range.is_empty()).then(|| self.batches[stretch.batch].value(head(stretch, reverse)))
        };
        let sums = std::iter::from_fn(move || {
            let heads = stretches.iter().filter_map(next);
            let (value, mut count): (_, Diff) = (if reverse { heads.max() } else { heads.min() }?, 0);
            for stretch in &mut stretches {
                while next(stretch) == Some(value) {
                    let batch = &self.batches[stretch.batch];
                    let update = if reverse { stretch.range.next_back() } else { stretch.range.next() }?;
                    if batch.time(update) <= self.time {
                        count = count.wrapping_add(batch.diff(update));
                    }
                }
            }
            self.walked_over.set(self.walked_over.get() + usize::from(count == 0));
            Some((value, count))
        });
        sums.filter(|(_, count)| *count != 0)
    }

    /// The batch, position and count of the next value whose count is not zero.
    #[inline]
    fn advance(&mut self) -> Option<(usize, usize, Diff)> {
        match &mut self.stretches[..] {
            [] => None,
            [only] if self.batches[only.batch].has_one_time() => {
                let (batch, update) = (only.batch, only.range.start);
                only.range.start += 1;
                if only.range.is_empty() {
                    self.stretches.clear();
                }
                Some((batch, update, self.batches[batch].diff(update)))
            }
            _ => self.advance_merging(),
        }
    }

    fn advance_merging(&mut self) -> Option<(usize, usize, Diff)> {
        loop {
            let heads = self.stretches.iter().map(|stretch| (stretch.batch, stretch.range.start));
            let heads = heads.map(|(batch, update)| (self.batches[batch].value(update), batch, update));
            let (value, first_batch, first_update) = heads.min_by(|one, other| compare(one.0, other.0))?;
            let mut count: Diff = 0;
            self.stretches.retain(|Stretch { batch, range }| {
                let batch = &self.batches[*batch];
                while range.start < range.end && compare(batch.value(range.start), value).is_eq() {
                    if batch.time(range.start) <= self.time {
                        count = count.wrapping_add(batch.diff(range.start));
                    }
                    range.start += 1;
                }
                range.start < range.end
            });
            if count != 0 {
                return Some((first_batch, first_update, count));
            }
            self.skipped += 1;
        }
    }
}

/// The batches that hold anything at `time`, with their positions.
fn begun(batches: &[Batch], time: Timestamp) -> impl Iterator<Item = (usize, &Batch)> {
    batches.iter().enumerate().filter(move |(_, batch)| batch.earliest <= time)
}

/// Finds keys, in ascending order.
pub struct Lookup {
    /// Of the key found last.
    pub values: Values,
    /// How many keys it was asked for.
    pub sought: usize,
    ahead: Vec<Ahead>,
}

/// The keys of one batch that a lookup has not yet passed.
struct Ahead {
    batch: usize,
    start: usize,
    /// That of the first, or zero. A batch that has nothing near a key costs only a comparison with this.
    prefix: u64,
}

impl Lookup {
    pub fn new(batches: Batches, time: Timestamp) -> Self {
        let ahead = begun(&batches, time).map(|(batch, _)| Ahead { batch, start: 0, prefix: 0 });
        Self { ahead: ahead.collect(), sought: 0, values: Values::new(batches, time) }
    }

    /// The first position from `start` on whose key in `sought` it may have. Those keys are at least the previous one.
    #[inline]
    pub fn skip(&self, sought: &Batch, start: usize) -> usize {
        let least = self.ahead.iter().map(|ahead| ahead.prefix).min().unwrap_or(u64::MAX);
        if start == sought.key_count() || sought.key_slice(start).prefix() >= least {
            return start;
        }
        sought.gallop(start, &least.to_be_bytes()[..8 - least.trailing_zeros() as usize / 8])
    }

    /// `key` is at least the previous one.
    #[inline]
    pub fn find(&mut self, key: &[u8]) -> &mut Values {
        self.sought += 1;
        self.values.stretches.clear();
        let sought = prefix(key);
        for Ahead { batch: index, start, prefix } in self.ahead.iter_mut().filter(|ahead| ahead.prefix <= sought) {
            let batch = &self.values.batches[*index];
            *start = match *prefix {
                0 => batch.search(*start..batch.key_count(), key),
                // Where most keys are sought, the next one is found by a single comparison.
                passed => batch.gallop(*start + usize::from(passed < sought), key),
            };
            let found = (*start < batch.key_count()).then(|| batch.key_slice(*start));
            *prefix = found.map_or(u64::MAX, |found| found.prefix());
            if found.is_some_and(|found| *prefix == sought && compare(found.bytes(), key).is_eq()) {
                self.values.stretches.push(Stretch { batch: *index, range: batch.updates(*start) });
            }
        }
        &mut self.values
    }
}

/// Visits a range of keys, forwards or backwards.
pub struct Scan {
    /// Of the current key.
    pub values: Values,
    reverse: bool,
    /// The keys not yet visited. None is empty, and the last one has the key that comes next.
    ahead: Vec<Stretch>,
    /// The batch and position of the current key.
    current: (usize, usize),
}

impl Scan {
    pub fn new(batches: Batches, time: Timestamp, range: &KeyRange, reverse: bool) -> Self {
        let mut scan = Self { values: Values::new(batches, time), reverse, ahead: Vec::new(), current: (0, 0) };
        for (index, batch) in begun(&scan.values.batches, time) {
            let start = if range.start.is_empty() { 0 } else { batch.search_all(&range.start) };
            let end = range.end.as_ref().map_or(batch.key_count(), |end| batch.gallop(start, end));
            enqueue(&mut scan.ahead, Stretch { batch: index, range: start..end }, &scan.values.batches, reverse);
        }
        scan
    }

    pub fn all(batches: Batches, time: Timestamp) -> Self {
        Self::new(batches, time, &KeyRange::all(), false)
    }

    /// Moves to the next key that has updates, even if they add up to nothing.
    pub fn next_key(&mut self) -> Option<&[u8]> {
        let Values { batches, stretches, .. } = &mut self.values;
        stretches.clear();
        let first = self.ahead.last()?;
        self.current = (first.batch, head(first, self.reverse));
        let key = batches[first.batch].key(self.current.1);
        let is_current = |next: &mut Stretch| compare(batches[next.batch].key(head(next, self.reverse)), key).is_eq();
        while let Some(mut next) = self.ahead.pop_if(is_current) {
            stretches
                .push(Stretch { batch: next.batch, range: batches[next.batch].updates(head(&next, self.reverse)) });
            if self.reverse {
                next.range.end -= 1
            } else {
                next.range.start += 1
            }
            enqueue(&mut self.ahead, next, batches, self.reverse);
        }
        Some(key)
    }

    /// The next key, value and count whose count is not zero.
    #[inline]
    pub fn next_row(&mut self) -> Option<(&[u8], &[u8], Diff)> {
        self.next_row_if(|_| true)
    }

    /// As [`Self::next_row`], but it gives up at a key unless `may_read` the number of updates that the key has.
    #[inline]
    pub fn next_row_if(&mut self, may_read: impl Fn(usize) -> bool) -> Option<(&[u8], &[u8], Diff)> {
        loop {
            if let Some((batch, update, count)) = self.values.advance() {
                let batches = &self.values.batches;
                return Some((batches[self.current.0].key(self.current.1), batches[batch].value(update), count));
            }
            self.next_key()?;
            if !may_read(self.values.stretches.iter().map(|updates| updates.range.len()).sum()) {
                return None;
            }
        }
    }
}

/// The position of the key that a scan meets first.
#[inline]
fn head(keys: &Stretch, reverse: bool) -> usize {
    if reverse { keys.range.end - 1 } else { keys.range.start }
}

/// Puts `keys` in their place in a scan's queue. That is usually near the end: most keys are in the largest batches.
#[inline]
fn enqueue(ahead: &mut Vec<Stretch>, keys: Stretch, batches: &[Batch], reverse: bool) {
    if !keys.range.is_empty() {
        let key = |keys: &Stretch| batches[keys.batch].key(head(keys, reverse));
        let own = key(&keys);
        let comes_later = |other: &Stretch| compare(key(other), own).is_lt() == reverse;
        let place = ahead.iter().rposition(comes_later).map_or(0, |later| later + 1);
        ahead.insert(place, keys);
    }
}

//! Merging two batches, a little at a time.

use std::cmp::Ordering;
use std::ops::Range;

use differential_dataflow::trace::implementations::spine_fueled::{Merger, SpineBatch};
use freshet_value::{Diff, Timestamp};
use timely::progress::frontier::AntichainRef;

use super::batch::{Batch, Builder};
use super::order::compare;

impl SpineBatch for Batch {
    type Time = u64;
    type Merger = Merge;

    fn len(&self) -> usize {
        (**self).len()
    }
}

/// A merge in progress. Times before `since` become `since`, which lets their updates cancel.
pub struct Merge {
    since: Timestamp,
    places: [Place; 2],
    /// Boxed, because a spine moves its merges about.
    builder: Box<Builder>,
}

/// How far one of the two batches has been read.
#[derive(Default)]
struct Place {
    /// The number of keys begun.
    keys: usize,
    /// What is left of the key being merged.
    updates: Range<usize>,
}

impl Place {
    #[inline(always)]
    fn next_key<'a>(&self, batch: &'a Batch) -> Option<&'a [u8]> {
        (self.keys < batch.key_count()).then(|| batch.key(self.keys))
    }

    #[inline(always)]
    fn begin_key(&mut self, batch: &Batch) {
        self.updates = batch.updates(self.keys);
        self.keys += 1;
    }

    #[inline(always)]
    fn next_update<'a>(&self, batch: &'a Batch, since: Timestamp) -> Option<(&'a [u8], Timestamp)> {
        let update = self.updates.start;
        (update < self.updates.end).then(|| (batch.value(update), batch.time(update).max(since)))
    }

    /// Passes the next update and those that have become equal to it, and returns their sum.
    #[inline(always)]
    fn take(&mut self, batch: &Batch, since: Timestamp) -> Diff {
        let first = self.updates.start;
        let mut diff = batch.diff(first);
        self.updates.start += 1;
        while !batch.has_one_time() && self.next_update(batch, since) == Some((batch.value(first), since)) {
            diff = diff.wrapping_add(batch.diff(self.updates.start));
            self.updates.start += 1;
        }
        diff
    }
}

impl Merge {
    /// Merges what is left of the current key, until `fuel` runs out. Returns whether the key is done.
    #[inline(always)]
    fn merge_values(&mut self, left: &Batch, right: &Batch, fuel: &mut isize) -> bool {
        let (since, [in_left, in_right]) = (self.since, &mut self.places);
        while *fuel > 0 {
            let ((value, time), diff) = match (in_left.next_update(left, since), in_right.next_update(right, since)) {
                (None, None) => return true,
                (Some(update), None) => (update, in_left.take(left, since)),
                (None, Some(update)) => (update, in_right.take(right, since)),
                (Some(one), Some(other)) => match compare(one.0, other.0).then(one.1.cmp(&other.1)) {
                    Ordering::Less => (one, in_left.take(left, since)),
                    Ordering::Greater => (other, in_right.take(right, since)),
                    Ordering::Equal => (one, in_left.take(left, since).wrapping_add(in_right.take(right, since))),
                },
            };
            self.builder.push(value, time, diff);
            *fuel -= 1;
        }
        false
    }
}

impl Merger<Batch> for Merge {
    fn new(left: &Batch, right: &Batch, since: AntichainRef<u64>) -> Self {
        let since = since.first().map_or(Timestamp::MAX, |since| Timestamp(*since));
        Self { since, places: Default::default(), builder: Box::new(Builder::with_room_for(left, right)) }
    }

    fn work(&mut self, left: &Batch, right: &Batch, fuel: &mut isize) {
        // Keys are begun in order, so the current one is the greater of the two begun last.
        let begun = [left, right].into_iter().zip(&self.places);
        let begun = begun.filter_map(|(batch, place)| Some(batch.key(place.keys.checked_sub(1)?)));
        let mut key = begun.max().unwrap_or_default();
        while self.merge_values(left, right, fuel) {
            self.builder.finish_key(key);
            let [in_left, in_right] = &mut self.places;
            let order;
            (key, order) = match (in_left.next_key(left), in_right.next_key(right)) {
                (None, None) => return,
                (Some(key), None) => (key, Ordering::Less),
                (None, Some(key)) => (key, Ordering::Greater),
                (Some(one), Some(other)) => match compare(one, other) {
                    Ordering::Greater => (other, Ordering::Greater),
                    order => (one, order),
                },
            };
            if order.is_le() {
                in_left.begin_key(left);
            }
            if order.is_ge() {
                in_right.begin_key(right);
            }
        }
    }

    fn done(self) -> Option<Batch> {
        Some(self.builder.finish()).filter(|batch| !batch.is_empty())
    }
}

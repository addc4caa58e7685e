//! Merging two batches, a little at a time.

use std::cmp::Ordering;
use std::ops::Range;

use differential_dataflow::trace::implementations::spine_fueled::{Merger, SpineBatch};
use freshet_value::{Diff, Timestamp};
use timely::progress::frontier::AntichainRef;

use super::batch::{Batch, Builder, Columns};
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
#[derive(Clone, Default)]
struct Place {
    /// The number of keys begun.
    keys: usize,
    /// What is left of the key being merged.
    updates: Range<usize>,
}

/// A [`Place`] with what comes next already fetched, so that each key and value is located once.
struct Reader<'a> {
    batch: &'a Columns,
    since: Timestamp,
    place: Place,
    /// The first key not begun.
    key: Option<&'a [u8]>,
    /// The first of `place.updates`.
    update: Option<(&'a [u8], Timestamp)>,
}

impl<'a> Reader<'a> {
    fn new(batch: &'a Columns, since: Timestamp, place: Place) -> Self {
        let mut reader = Self { batch, since, place, key: None, update: None };
        reader.fetch_key();
        reader.fetch_update();
        reader
    }

    #[inline(always)]
    fn fetch_key(&mut self) {
        self.key = if self.place.keys < self.batch.key_count() { Some(self.batch.key(self.place.keys)) } else { None };
    }

    #[inline(always)]
    fn fetch_update(&mut self) {
        let Range { start, end } = self.place.updates;
        self.update =
            if start < end { Some((self.batch.value(start), self.batch.time(start).max(self.since))) } else { None };
    }

    /// The key before must have no updates left.
    #[inline(always)]
    fn begin_key(&mut self) {
        self.place.keys += 1;
        self.place.updates.end = self.batch.updates(self.place.keys - 1).end;
        self.fetch_key();
        self.fetch_update();
    }

    /// Passes the next update, which has `value`, and those that have become equal to it. Returns their sum.
    #[inline(always)]
    fn take(&mut self, value: &[u8]) -> Diff {
        let mut diff: Diff = 0;
        loop {
            diff = diff.wrapping_add(self.batch.diff(self.place.updates.start));
            self.place.updates.start += 1;
            self.fetch_update();
            match self.update {
                Some((next, time))
                    if !self.batch.has_one_time() && time == self.since && compare(next, value).is_eq() => {}
                _ => return diff,
            }
        }
    }
}

/// Merges what is left of the current key, until `fuel` runs out. Returns whether the key is done.
#[inline(always)]
fn merge_values(left: &mut Reader, right: &mut Reader, builder: &mut Builder, fuel: &mut isize) -> bool {
    while *fuel > 0 {
        let ((value, time), order) = match (left.update, right.update) {
            (None, None) => return true,
            (Some(update), None) => (update, Ordering::Less),
            (None, Some(update)) => (update, Ordering::Greater),
            (Some(one), Some(other)) => match compare(one.0, other.0).then(one.1.cmp(&other.1)) {
                Ordering::Greater => (other, Ordering::Greater),
                order => (one, order),
            },
        };
        let in_left = if order.is_le() { left.take(value) } else { 0 };
        let in_right = if order.is_ge() { right.take(value) } else { 0 };
        builder.push(value, time, in_left.wrapping_add(in_right));
        *fuel -= 1;
    }
    false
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
        let [in_left, in_right] = self.places.clone();
        let (mut left, mut right) = (Reader::new(left, self.since, in_left), Reader::new(right, self.since, in_right));
        while merge_values(&mut left, &mut right, &mut self.builder, fuel) {
            self.builder.finish_key(key);
            let order;
            (key, order) = match (left.key, right.key) {
                (None, None) => break,
                (Some(key), None) => (key, Ordering::Less),
                (None, Some(key)) => (key, Ordering::Greater),
                (Some(one), Some(other)) => match compare(one, other) {
                    Ordering::Greater => (other, Ordering::Greater),
                    order => (one, order),
                },
            };
            if order.is_le() {
                left.begin_key();
            }
            if order.is_ge() {
                right.begin_key();
            }
        }
        self.places = [left.place, right.place];
    }

    fn done(self) -> Option<Batch> {
        Some(self.builder.finish()).filter(|batch| !batch.is_empty())
    }
}

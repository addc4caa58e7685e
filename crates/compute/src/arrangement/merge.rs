//! Merging several batches in one pass, a little at a time.

use std::ops::Range;

use freshet_value::{Diff, Timestamp};

use super::batch::{Batch, Builder, Columns};
use super::order::Slice;

/// The most batches that one merge reads.
pub const WIDEST_MERGE: usize = 16;

/// A merge in progress. Times before `since` become `since`, which lets their updates cancel.
pub struct Merge {
    batches: Vec<Batch>,
    since: Timestamp,
    /// For each batch, the number of keys begun.
    keys: [usize; WIDEST_MERGE],
    /// For each batch, what is left of the key being merged.
    updates: [Range<usize>; WIDEST_MERGE],
    builder: Builder,
}

/// The next key, or the next value, of each batch that has one. So few are kept in order faster than in a heap.
#[derive(Default)]
struct Heads<'a> {
    /// The least last. Each is a string's prefix, with the number of its batch in place of the lowest bits.
    queue: [u64; WIDEST_MERGE],
    len: usize,
    strings: [Slice<'a>; WIDEST_MERGE],
}

const MEMBER_MASK: u64 = WIDEST_MERGE as u64 - 1;

impl<'a> Heads<'a> {
    #[inline(always)]
    fn insert(&mut self, member: usize, string: Slice<'a>) {
        let entry = string.prefix() & !MEMBER_MASK | member as u64;
        let mut place = self.len;
        while let Some(&other) = self.queue.get(place.wrapping_sub(1)) {
            let is_less = match (other ^ entry) > MEMBER_MASK {
                true => other < entry,
                false => self.strings[(other & MEMBER_MASK) as usize] < string,
            };
            if !is_less {
                break;
            }
            self.queue[place % WIDEST_MERGE] = other;
            place -= 1;
        }
        (self.queue[place], self.strings[member], self.len) = (entry, string, self.len + 1);
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<(usize, Slice<'a>)> {
        self.len = self.len.checked_sub(1)?;
        let member = (self.queue[self.len] & MEMBER_MASK) as usize;
        Some((member, self.strings[member]))
    }

    /// Whether a head is `string`, which is less than or equal to every head.
    #[inline(always)]
    fn has_equal(&self, string: Slice) -> bool {
        let Some(&least) = self.queue.get(self.len.wrapping_sub(1)) else { return false };
        (least ^ string.prefix()) <= MEMBER_MASK && self.strings[(least & MEMBER_MASK) as usize] == string
    }

    /// A batch that has such a head.
    #[inline(always)]
    fn pop_equal(&mut self, string: Slice) -> Option<usize> {
        self.has_equal(string).then(|| self.pop()).flatten().map(|(member, _)| member)
    }
}

impl Merge {
    /// Takes at most [`WIDEST_MERGE`] batches.
    pub fn new(batches: Vec<Batch>, since: Timestamp) -> Self {
        batches.iter().for_each(|batch| batch.fetch_all());
        let builder = Builder::with_room_for(&batches);
        Self { batches, since, keys: Default::default(), updates: Default::default(), builder }
    }

    /// Spends one of `fuel` on each value. If any fuel is left, the merge is done.
    pub fn work(&mut self, fuel: &mut isize) {
        let Self { keys: begun, updates, builder, .. } = self;
        let (batches, since): (Vec<&Columns>, _) = (self.batches.iter().map(|batch| &**batch).collect(), self.since);
        let (mut keys, mut values, mut key) = (Heads::default(), Heads::default(), Slice::default());
        for (member, batch) in batches.iter().enumerate() {
            if begun[member] < batch.key_count() {
                keys.insert(member, batch.key_slice(begun[member]));
            }
            if !updates[member].is_empty() {
                values.insert(member, batch.value_slice(updates[member].start));
            }
            // Keys are begun in order, so the current one is the greatest of those begun last.
            if let Some(last) = begun[member].checked_sub(1).filter(|last| batch.key(*last) > key.bytes()) {
                key = batch.key_slice(last);
            }
        }
        let mut history = Vec::new();
        while *fuel > 0 {
            let Some((first, value)) = values.pop() else {
                builder.finish_key(key);
                let Some((first, least)) = keys.pop() else { return };
                key = least;
                let (batch, rest) = (batches[first], begun[first] + 1);
                let end = batch.first_update(rest);
                // Most keys are in one batch, with values that are in order and cannot cancel.
                if batch.has_one_time() && end - updates[first].start <= *fuel as usize && !keys.has_equal(key) {
                    let time = batch.latest.max(since);
                    (updates[first].start..end)
                        .for_each(|it| builder.push(batch.value_slice(it), time, batch.diff(it)));
                    *fuel -= (end - updates[first].start).cast_signed();
                    (begun[first], updates[first]) = (rest, end..end);
                    if end < batch.len() {
                        keys.insert(first, batch.key_slice(rest));
                    }
                    continue;
                }
                let mut next = Some(first);
                while let Some(member) = next {
                    next = keys.pop_equal(key);
                    let (batch, begun, updates) = (batches[member], &mut begun[member], &mut updates[member]);
                    *begun += 1;
                    updates.end = batch.first_update(*begun);
                    values.insert(member, batch.value_slice(updates.start));
                    if updates.end < batch.len() {
                        keys.insert(member, batch.key_slice(*begun));
                    }
                }
                continue;
            };
            let (mut next, mut settled): (_, Diff) = (Some(first), 0);
            while let Some(member) = next {
                let (batch, updates) = (batches[member], &mut updates[member]);
                let diff = batch.diff(updates.start);
                match if batch.latest <= since { since } else { batch.time(updates.start) } {
                    time if time <= since => settled = settled.wrapping_add(diff),
                    time => history.push((time, diff)),
                }
                updates.start += 1;
                if updates.start < updates.end {
                    values.insert(member, batch.value_slice(updates.start));
                }
                next = values.pop_equal(value);
            }
            builder.push(value, since, settled);
            if !history.is_empty() {
                push_history(builder, value, &mut history);
            }
            *fuel -= 1;
        }
    }

    pub fn finish(self) -> Batch {
        self.builder.finish()
    }
}

/// Pushes a value's updates in order of time, and empties `history`.
#[inline]
fn push_history(builder: &mut Builder, value: Slice, history: &mut Vec<(Timestamp, Diff)>) {
    history.sort_unstable();
    for same_time in history.chunk_by(|one, other| one.0 == other.0) {
        builder.push(value, same_time[0].0, same_time.iter().fold(0, |sum: Diff, (_, diff)| sum.wrapping_add(*diff)));
    }
    history.clear();
}

//! Letting a transaction commit although what it read has changed, where no one can tell.
//!
//! A report that is saved from a busy table would never commit otherwise. It takes its place in the serial order at the
//! time of its reads, which is right if no one has looked at what it writes since then, or ever will at such a time.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use freshet_plan::Source;
use freshet_value::{Id, Timestamp};

use crate::State;

#[derive(Default)]
pub struct Backdating {
    /// For each collection, no earlier than the place in the serial order of any transaction that has read it.
    last_reads: HashMap<Id, Timestamp>,
    /// The same, of the views and indexes that have been dropped or redefined since: their inputs are no longer known.
    last_lost_read: Timestamp,
    /// The times at which a collection lacks a write that the serial order puts before them.
    gaps: HashMap<Id, Range<Timestamp>>,
    /// The collections that such a commit is on its way to.
    awaited: BTreeSet<Id>,
}

impl Backdating {
    pub fn note_read(&mut self, id: Id, place: Timestamp) {
        self.last_reads.entry(id).and_modify(|last| *last = place.max(*last)).or_insert(place);
    }

    /// To be called when a view or an index stops being computed from the inputs that it had.
    pub fn lose_inputs(&mut self, time: Timestamp) {
        self.last_lost_read = time;
    }

    pub fn forget(&mut self, id: Id) {
        self.last_reads.remove(&id);
        self.gaps.remove(&id);
    }

    pub fn is_awaited(&self, id: Id) -> bool {
        self.awaited.contains(&id)
    }

    /// The first time from `time` on at which the collection can be read.
    pub fn skip_gap(&self, id: Id, time: Timestamp) -> Timestamp {
        self.gaps.get(&id).filter(|gap| gap.contains(&time)).map_or(time, |gap| gap.end)
    }

    /// Whether a read at `time` would miss a write that the serial order puts before it.
    pub fn is_missing(&self, id: Id, time: Timestamp) -> bool {
        if time == Timestamp::MAX { self.is_awaited(id) } else { self.skip_gap(id, time) != time }
    }

    /// The commits under way are visible, or have failed.
    pub fn settle(&mut self) {
        self.awaited.clear();
    }
}

impl State {
    /// Whether a commit at `time`, to the `written` collections, can count as made at `read_time`. If so, it does.
    pub(crate) fn backdate(&mut self, written: &[Id], read_time: Timestamp, time: Timestamp) -> bool {
        let affected = self.catalog.with_users(written.iter().copied());
        let is_unseen = |id: &Id| {
            self.backdating.last_reads.get(id).is_none_or(|read| *read <= read_time)
                && !self.controller.retention.is_retained(*id)
        };
        let is_followed = self.controller.dataflows().any(|(id, _, dataflow, _)| {
            !self.catalog.contains(id)
                && dataflow.plan.sources().into_iter().any(|it| affected.contains(&Source::id(it)))
        });
        let is_allowed = written.iter().all(|id| self.controller.changed(*id) <= read_time)
            && affected.iter().all(is_unseen)
            && !is_followed
            && self.backdating.last_lost_read <= read_time
            && self.controller.holds.transactions_from(read_time.next()).next().is_none();
        for id in affected.into_iter().filter(|_| is_allowed) {
            let start = self.backdating.gaps.get(&id).map_or(read_time.next(), |earlier| earlier.start);
            let start = if self.controller.since(id) > start { read_time.next() } else { start };
            self.backdating.gaps.insert(id, start..time);
            self.backdating.awaited.insert(id);
        }
        is_allowed
    }
}

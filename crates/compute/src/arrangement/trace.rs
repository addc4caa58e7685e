//! One worker's share of an arrangement: differential's spine over our batches, and its upkeep.
//!
//! The spine merges batches of like size as new ones arrive. That alone leaves a retraction in a small batch for as
//! long as its row sits in a large one. So a trace also sweeps, merging everything into one batch, when much of it has
//! been retracted or when readers have spent a sweep's worth of work on stepping over cancelled rows, or
//! on searching batches whose merge was put off. An index does the merges that it put off once its changes pause.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use differential_dataflow::trace::implementations::spine_fueled::Spine;
use differential_dataflow::trace::{Description, Span, Trace as _, TraceReader};
use freshet_protocol::Held;
use freshet_value::Timestamp;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::Antichain;
use timely::progress::frontier::AntichainRef;

use super::batch::{Batch, Batches};
use super::cursor::Lookup;
use super::merge::{Merge, WIDEST_MERGE};
use super::tier::Tier;
use crate::accounting::Gauge;

/// The updates that one chore merges.
const CHORE_FUEL: usize = 4096;
/// Less waste than this is not worth a sweep, however small the trace.
const TOLERATED_WASTE: usize = 256;
/// A trace is swept when one update in this many is a retraction that could cancel.
const UPDATES_PER_RETRACTION: usize = 4;
/// A smaller batch is merged as soon as the spine wants: that costs little, and keeps lookups short.
const SMALLEST_DEFERRED: usize = 128;
/// The room in a tier of a trace that is being read.
const ROOM_WHILE_READ: usize = 2;
/// A trace is being read if it is asked for a key as often as it takes this many updates.
const UPDATES_PER_KEY_SOUGHT: usize = 8;

/// A batch of so many updates costs little more on its own than as part of a larger one, until it is searched.
const SMALLEST_SET_ASIDE: usize = 1 << 15;
/// The first reader has to search them all.
const MOST_SET_ASIDE: usize = 64;

/// The traces of one worker that have merging left to do.
#[derive(Clone, Default)]
pub struct Chores(Rc<RefCell<VecDeque<Weak<RefCell<State>>>>>);

impl Chores {
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Does a bounded amount of merging for the trace that has waited longest.
    pub fn work(&self) {
        let next = self.0.borrow_mut().pop_front();
        if let Some(trace) = next.and_then(|state| state.upgrade()).map(Trace) {
            trace.update(|state| {
                state.is_queued = false;
                let began = Instant::now();
                state.work(CHORE_FUEL);
                state.gauge.meter.charge(began, 0);
            });
        }
    }
}

/// A collection that grows by batches, in any order of times.
pub struct Trace(Rc<RefCell<State>>);

pub struct WeakTrace(Weak<RefCell<State>>);

impl WeakTrace {
    pub fn upgrade(&self) -> Option<Trace> {
        self.0.upgrade().map(Trace)
    }
}

struct State {
    spine: Spine<Tier>,
    /// How many batches the spine was given. Its spans count batches rather than time, since a time may have many.
    spans: u64,
    /// Set by the spine, whenever it asks whether to exert itself.
    is_merging: Arc<AtomicBool>,
    sweep: Option<Sweep>,
    /// Batches that only a sweep merges.
    aside: Vec<Batch>,
    /// How many copies of rows have been retracted while there were such batches.
    retracted_copies: usize,
    since: Timestamp,
    batches: Batches,
    /// How many of `batches` are there only because a merge was put off.
    deferred: usize,
    /// The keys that were looked up since the last insertion.
    sought: usize,
    /// The steps that a sweep would have spared readers since the last one.
    skipped: usize,
    /// The retractions that the last sweep could not cancel.
    unmatched: usize,
    chores: Chores,
    is_queued: bool,
    gauge: Gauge,
    watcher: Option<Box<dyn Fn(Batches)>>,
}

/// Batches that were taken out of the spine to become one.
struct Sweep {
    /// Largest first.
    batches: Vec<Batch>,
    /// Of the last few.
    merge: Option<Merge>,
    /// Whether it took all the batches that there were.
    is_whole: bool,
}

impl Trace {
    pub fn new(chores: Chores, gauge: Gauge) -> Self {
        let is_merging = Arc::default();
        Self(Rc::new(RefCell::new(State {
            spine: new_spine(&is_merging, Timestamp::MIN),
            spans: 0,
            is_merging,
            sweep: None,
            aside: Vec::new(),
            retracted_copies: 0,
            since: Timestamp::MIN,
            batches: Batches::default(),
            deferred: 0,
            sought: 0,
            skipped: 0,
            unmatched: 0,
            chores,
            is_queued: false,
            gauge,
            watcher: None,
        })))
    }

    pub fn downgrade(&self) -> WeakTrace {
        WeakTrace(Rc::downgrade(&self.0))
    }

    /// Fills an empty trace with batches that were saved. Those that have files are not merged until that pays.
    pub fn restore(&self, batches: Vec<Batch>) {
        self.update(|state| {
            let (large, small) =
                batches.into_iter().partition(|it| it.saved.get().is_some() || it.len() >= SMALLEST_SET_ASIDE);
            state.aside = large;
            small.into_iter().filter(|batch| !batch.is_empty()).for_each(|batch| state.insert(batch, 1));
            state.list_batches();
            state.unmatched = state.batches.iter().map(|batch| batch.retractions).sum();
        });
    }

    /// Has `watcher` told of its list of batches, and of every new one.
    pub fn watch(&self, watcher: impl Fn(Batches) + 'static) {
        watcher(self.batches());
        self.0.borrow_mut().watcher = Some(Box::new(watcher));
    }

    /// A snapshot of everything inserted so far.
    pub fn batches(&self) -> Batches {
        self.0.borrow().batches.clone()
    }

    /// The number of updates.
    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn insert(&self, batch: Batch) {
        if !batch.is_empty() {
            self.update(|state| {
                state.count_retracted(&batch);
                let room = state.room_for(&batch);
                state.insert(batch, room);
                state.list_batches();
            });
        }
    }

    /// As [`Self::insert`], for a trace that may never be read. A large batch then need never be merged.
    pub fn insert_lazily(&self, batch: Batch) {
        let state = self.0.borrow();
        let may_wait = batch.len() >= SMALLEST_SET_ASIDE && state.sought == 0 && state.aside.len() < MOST_SET_ASIDE;
        drop(state);
        if !may_wait {
            return self.insert(batch);
        }
        self.update(|state| {
            state.count_retracted(&batch);
            state.aside.push(batch);
            state.list_batches();
        });
    }

    /// Promises that later snapshots are not read before `since`.
    pub fn compact(&self, since: Timestamp) {
        if since > self.0.borrow().since {
            self.update(|state| {
                state.since = since;
                state.spine.set_logical_compaction(AntichainRef::new(&[since.0]));
            });
        }
    }

    /// Notes that a reader stepped over so many cancelled values.
    pub fn charge(&self, skipped: usize) {
        if skipped > 0 {
            self.update(|state| state.skipped = state.skipped.saturating_add(skipped));
        }
    }

    /// Notes what a lookup has cost.
    pub fn charge_for(&self, lookup: &Lookup) {
        let deferred = self.0.borrow().deferred;
        self.0.borrow_mut().sought += lookup.sought;
        self.charge(lookup.values.skipped + lookup.values.walked_over.get() + lookup.sought * deferred);
    }

    /// Has all batches merged into one, if the trace is large enough to gain by it.
    pub fn sweep(&self) {
        self.charge(self.len());
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.borrow_mut();
        change(&mut state);
        if !state.is_queued
            && (state.is_merging.load(Relaxed) || state.sweep.is_some() || state.needs_sweep() || state.needs_tidying())
        {
            state.is_queued = true;
            state.chores.0.borrow_mut().push_back(Rc::downgrade(&self.0));
        }
    }
}

fn new_spine(is_merging: &Arc<AtomicBool>, since: Timestamp) -> Spine<Tier> {
    let mut spine = Spine::new(OperatorInfo::new(0, 0, Rc::default()), None, None);
    let is_merging = is_merging.clone();
    spine.set_exert_logic(Arc::new(move |levels| {
        let any = levels.iter().any(|&(_, batches, _)| batches > 1);
        is_merging.store(any, Relaxed);
        any.then_some(CHORE_FUEL)
    }));
    spine.set_logical_compaction(AntichainRef::new(&[since.0]));
    // Readers hold snapshots, so no boundary between batches needs keeping.
    spine.set_physical_compaction(AntichainRef::new(&[]));
    spine
}

impl State {
    fn len(&self) -> usize {
        self.batches.iter().map(|batch| batch.len()).sum()
    }

    fn count_retracted(&mut self, batch: &Batch) {
        if batch.retractions > 0 && !self.aside.is_empty() {
            let copies = (0..batch.len()).map(|update| batch.diff(update).min(0).unsigned_abs() as usize);
            self.retracted_copies = copies.fold(self.retracted_copies, usize::saturating_add);
        }
    }

    /// How many batches may wait to be merged with a new one.
    fn room_for(&mut self, batch: &Batch) -> usize {
        let is_read = std::mem::take(&mut self.sought) * UPDATES_PER_KEY_SOUGHT > batch.len();
        match batch.len() {
            ..SMALLEST_DEFERRED => 1,
            _ if is_read => ROOM_WHILE_READ,
            _ => WIDEST_MERGE / 2,
        }
    }

    fn insert(&mut self, batch: Batch, room: usize) {
        let [lower, upper, since] = [self.spans, self.spans + 1, 0].map(Antichain::from_elem);
        self.spans += 1;
        let tier = Tier { batches: [batch].into(), room };
        self.spine.insert(Span::new(Description::new(lower, upper, since), Some(tier)));
    }

    fn list_batches(&mut self) {
        let mut batches = self.sweep.as_ref().map_or_else(Vec::new, |sweep| sweep.batches.clone());
        batches.extend_from_slice(&self.aside);
        self.deferred = self.aside.len().saturating_sub(ROOM_WHILE_READ);
        self.spine.map_spans(|span| {
            let bound = span.inner.as_ref().map_or(&[][..], |tier| &tier.batches);
            self.deferred += bound.len().saturating_sub(ROOM_WHILE_READ);
            batches.extend_from_slice(bound);
        });
        batches.retain(|batch| !batch.is_empty());
        let total = |size: fn(&Batch) -> usize| batches.iter().map(size).sum::<usize>() as u64;
        let (bytes, disk_bytes) = (total(|it| it.bytes), total(|it| it.disk_bytes));
        self.gauge.set(Held { bytes, disk_bytes, records: total(|it| it.len()), batches: batches.len() as u64 });
        self.batches = batches.into();
        if let Some(watcher) = &self.watcher {
            watcher(self.batches.clone());
        }
    }

    fn cancellable(&self, batch: &Batch) -> usize {
        if batch.latest <= self.since { batch.retractions } else { 0 }
    }

    fn needs_sweep(&self) -> bool {
        let retractions: usize = self.batches.iter().map(|batch| self.cancellable(batch)).sum();
        let fresh = retractions.saturating_sub(self.unmatched);
        // The batches set aside may all have the same rows, and one retraction then cancels an update in each.
        let aside_len: usize = self.aside.iter().map(|batch| batch.len()).sum();
        let cancellable =
            if fresh > 0 && aside_len > self.len() / 2 { fresh.max(self.retracted_copies) } else { fresh };
        cancellable.saturating_mul(UPDATES_PER_RETRACTION).max(self.skipped) >= self.len().max(TOLERATED_WASTE)
    }

    /// The queries that read an index do not say what its batches cost them.
    fn needs_tidying(&self) -> bool {
        self.watcher.is_some() && self.deferred > 0 && self.batches.iter().all(|batch| batch.latest <= self.since)
    }

    /// Unless it is to be whole, it leaves out each batch that is larger than all the smaller ones together.
    fn begin_sweep(&mut self, is_whole: bool) {
        let (mut batches, mut smaller) = (self.batches.to_vec(), self.len());
        batches.sort_by_key(|batch| std::cmp::Reverse(batch.len()));
        let is_left_out = |batch: &&Batch| {
            smaller -= batch.len();
            !is_whole && smaller > 0 && batch.len() > smaller
        };
        let left_out = batches.iter().take_while(is_left_out).count();
        self.sweep = Some(Sweep { batches: batches.split_off(left_out), merge: None, is_whole: left_out == 0 });
        (self.spine, self.spans) = (new_spine(&self.is_merging, self.since), 0);
        (self.aside, self.retracted_copies) = (Vec::new(), 0);
        batches.into_iter().for_each(|batch| self.insert(batch, 1));
    }

    fn work(&mut self, fuel: usize) {
        if self.sweep.is_none() && (self.needs_sweep() || self.needs_tidying()) {
            self.begin_sweep(self.needs_sweep());
        }
        self.spine.exert();
        if let Some(swept) = self.sweep.as_mut().and_then(|sweep| sweep.work(self.since, fuel as isize)) {
            if self.sweep.take().is_some_and(|sweep| sweep.is_whole) {
                (self.skipped, self.unmatched) = (0, self.cancellable(&swept));
            }
            self.insert(swept, 1);
        }
        self.list_batches();
    }
}

impl Sweep {
    /// The result, once there is one. Even a lone batch passes through a merge, for its times to be compacted.
    fn work(&mut self, since: Timestamp, mut fuel: isize) -> Option<Batch> {
        loop {
            let first = self.batches.len().saturating_sub(WIDEST_MERGE);
            self.merge.get_or_insert_with(|| Merge::new(self.batches[first..].to_vec(), since)).work(&mut fuel);
            let merged = self.merge.take_if(|_| fuel > 0)?.finish();
            if first == 0 {
                return Some(merged);
            }
            self.batches.truncate(first);
            self.batches.push(merged);
        }
    }
}

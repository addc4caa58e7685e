//! One worker's share of an arrangement: differential's spine over our batches, and its upkeep.
//!
//! The spine merges batches of like size as new ones arrive. That alone leaves a retraction in a small batch for as
//! long as its row sits in a large one. So a trace also sweeps, merging everything into one batch, when much of it has
//! been retracted or when readers have spent a sweep's worth of work on stepping over cancelled rows.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use differential_dataflow::trace::implementations::spine_fueled::{Merger, Spine};
use differential_dataflow::trace::{Description, Span, Trace as _, TraceReader};
use freshet_value::Timestamp;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::Antichain;
use timely::progress::frontier::AntichainRef;

use super::batch::{Batch, Batches};
use super::merge::Merge;
use crate::accounting::Gauge;

/// The updates that one chore merges.
const CHORE_FUEL: usize = 4096;
/// Less waste than this is not worth a sweep, however small the trace.
const TOLERATED_WASTE: usize = 256;
/// A trace is swept when one update in this many is a retraction that could cancel.
const UPDATES_PER_RETRACTION: usize = 4;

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

struct State {
    spine: Spine<Batch>,
    /// How many batches the spine was given. Its spans count batches rather than time, since a time may have many.
    spans: u64,
    /// Set by the spine, whenever it asks whether to exert itself.
    is_merging: Arc<AtomicBool>,
    sweep: Option<Sweep>,
    since: Timestamp,
    batches: Batches,
    /// The cancelled values that readers have stepped over since the last sweep.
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
    /// Largest first; at least two.
    batches: Vec<Batch>,
    /// Of the last two.
    merge: Option<Merge>,
}

impl Trace {
    pub fn new(chores: Chores, gauge: Gauge) -> Self {
        let is_merging = Arc::default();
        Self(Rc::new(RefCell::new(State {
            spine: new_spine(&is_merging, Timestamp::MIN),
            spans: 0,
            is_merging,
            sweep: None,
            since: Timestamp::MIN,
            batches: Batches::default(),
            skipped: 0,
            unmatched: 0,
            chores,
            is_queued: false,
            gauge,
            watcher: None,
        })))
    }

    /// Has `watcher` told of every new list of batches.
    pub fn watch(&self, watcher: impl Fn(Batches) + 'static) {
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
                state.insert(batch);
                state.list_batches();
            });
        }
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

    /// Has all batches merged into one, if the trace is large enough to gain by it.
    pub fn sweep(&self) {
        self.charge(self.len());
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.borrow_mut();
        change(&mut state);
        if !state.is_queued && (state.is_merging.load(Relaxed) || state.sweep.is_some() || state.needs_sweep()) {
            state.is_queued = true;
            state.chores.0.borrow_mut().push_back(Rc::downgrade(&self.0));
        }
    }
}

fn new_spine(is_merging: &Arc<AtomicBool>, since: Timestamp) -> Spine<Batch> {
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

    fn insert(&mut self, batch: Batch) {
        let [lower, upper, since] = [self.spans, self.spans + 1, 0].map(Antichain::from_elem);
        self.spans += 1;
        self.spine.insert(Span::new(Description::new(lower, upper, since), Some(batch)));
    }

    fn list_batches(&mut self) {
        let mut batches = self.sweep.as_ref().map_or_else(Vec::new, |sweep| sweep.batches.clone());
        self.spine.map_spans(|span| batches.extend(span.inner.clone()));
        batches.retain(|batch| !batch.is_empty());
        let records = batches.iter().map(|batch| batch.len()).sum();
        self.gauge.set(batches.iter().map(|batch| batch.bytes).sum(), records, batches.len());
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
        let waste = (retractions.saturating_sub(self.unmatched) * UPDATES_PER_RETRACTION).max(self.skipped);
        waste >= self.len().max(TOLERATED_WASTE)
    }

    fn work(&mut self, fuel: usize) {
        if self.sweep.is_none() && self.needs_sweep() {
            let mut batches = self.batches.to_vec();
            batches.sort_by_key(|batch| std::cmp::Reverse(batch.len()));
            // Even a lone batch has to pass through a merge, for its times to be compacted.
            batches.resize_with(batches.len().max(2), Batch::empty);
            self.sweep = Some(Sweep { batches, merge: None });
            (self.spine, self.spans) = (new_spine(&self.is_merging, self.since), 0);
        }
        self.spine.exert();
        if let Some(swept) = self.sweep.as_mut().and_then(|sweep| sweep.work(self.since, fuel as isize)) {
            (self.sweep, self.skipped, self.unmatched) = (None, 0, self.cancellable(&swept));
            self.insert(swept);
        }
        self.list_batches();
    }
}

impl Sweep {
    /// The result, once there is one.
    fn work(&mut self, since: Timestamp, mut fuel: isize) -> Option<Batch> {
        while let [.., left, right] = &self.batches[..] {
            let start = || Merge::new(left, right, AntichainRef::new(&[since.0]));
            self.merge.get_or_insert_with(start).work(left, right, &mut fuel);
            let merged = self.merge.take_if(|_| fuel > 0)?.done();
            self.batches.truncate(self.batches.len() - 2);
            self.batches.push(merged.unwrap_or_else(Batch::empty));
        }
        self.batches.pop()
    }
}

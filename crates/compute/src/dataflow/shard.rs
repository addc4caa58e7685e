//! One worker's share of one dataflow: what its operators have in common, and how far they may go.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use freshet_protocol::Dataflow;
use freshet_store::BlobStore;
use freshet_value::Timestamp;
use timely::scheduling::Activator;

use super::barrier::Barriers;
use super::index::Index;
use super::subscription_limits::SubscriptionLimits;
use super::supply::{Backlog, Share};
use super::time::Time;
use crate::accounting::{Gauge, Meter};
use crate::arrangement::{Chores, Trace, WeakTrace};
use crate::ledger::Ledger;
use crate::saved::{Background, Partition, Restore};

pub struct Shard {
    pub dataflow: Arc<Dataflow>,
    /// Its first time. If it was restored, its operators have that time already.
    pub as_of: Timestamp,
    /// The first time of its output. It is later only if it was restored: it then catches up in one step, at this time.
    pub first_output: Timestamp,
    pub is_restored: bool,
    /// What it is restored from, while it is being built.
    pub restore: RefCell<Option<Restore>>,
    pub background: Background,
    /// In the order in which they were made, which is the same for every dataflow of its plan.
    pub traces: RefCell<Vec<WeakTrace>>,
    pub worker: usize,
    pub workers: usize,
    pub ledger: Arc<Ledger>,
    pub blobs: BlobStore,
    pub chores: Chores,
    pub clock: Clock,
    /// How many operators have been installed.
    pub installed: Cell<usize>,
}

/// What keeps a dataflow's sources from reading on, and what wakes them.
#[derive(Default)]
pub struct Clock {
    /// Every change to a stored input before this time has been fed.
    advanced: Cell<Timestamp>,
    imports: RefCell<Vec<Rc<Index>>>,
    /// The sources that wait for [`Shard::upper`] to move.
    idle: RefCell<Vec<Activator>>,
    /// The frontier of the dataflow's output.
    absorbed: Cell<Time>,
    /// The sources that wait for `absorbed` to move.
    stalled: RefCell<Vec<Activator>>,
    backlogs: RefCell<Vec<Rc<Backlog>>>,
    pub(super) barriers: Barriers,
    pub(super) limits: SubscriptionLimits,
    /// For each temporal filter, no later than the next time at which it has something to emit.
    expiries: RefCell<Vec<Rc<Cell<Option<Timestamp>>>>>,
}

impl Shard {
    /// The meter of the next operator to be installed. New gauges and traces count towards it.
    pub fn next_meter(&self) -> Arc<Meter> {
        self.ledger.tally.meter(self.installed.get())
    }

    pub fn new_gauge(&self) -> Gauge {
        Gauge::new(self.next_meter())
    }

    /// With what it held when the dataflow was saved.
    pub fn new_trace(&self, partition: Partition) -> Trace {
        let (trace, mut traces) = (Trace::new(self.chores.clone(), self.new_gauge()), self.traces.borrow_mut());
        self.restore.borrow().iter().for_each(|restore| trace.restore(restore.batches(traces.len(), partition)));
        traces.push(trace.downgrade());
        trace
    }

    pub fn new_backlog(&self) -> Rc<Backlog> {
        let share = Share { blobs: self.blobs.clone(), worker: self.worker, workers: self.workers };
        let backlog = Rc::new(Backlog::new(self.as_of, self.first_output, share));
        self.clock.backlogs.borrow_mut().push(backlog.clone());
        backlog
    }

    pub fn new_expiry(&self) -> Rc<Cell<Option<Timestamp>>> {
        let expiry = Rc::new(Cell::new(None));
        self.clock.expiries.borrow_mut().push(expiry.clone());
        expiry
    }

    /// Keeps `index` readable at the times that this dataflow has yet to finish, and the dataflow from passing it.
    pub fn import(&self, index: &Rc<Index>) {
        let mut imports = self.clock.imports.borrow_mut();
        if !imports.iter().any(|imported| Rc::ptr_eq(imported, index)) {
            index.hold(self.dataflow.id, self.as_of);
            imports.push(index.clone());
        }
    }

    /// Lets go of the imported indexes.
    pub fn release(&self) {
        self.clock.imports.take().iter().for_each(|index| index.release(self.dataflow.id));
    }

    /// The first time at which some input is not complete. No source reads it yet.
    pub fn upper(&self) -> Timestamp {
        let imports = self.clock.imports.borrow();
        let allowed = self.clock.advanced.get().min(self.clock.barriers.limit());
        imports.iter().map(|index| index.upper()).fold(allowed, Timestamp::min)
    }

    pub fn advance(self: &Rc<Self>, upper: Timestamp) {
        if upper > self.clock.advanced.get() {
            self.clock.advanced.set(upper);
            self.wake();
        }
    }

    /// To be called when [`Self::upper`] may have moved.
    pub fn wake(self: &Rc<Self>) {
        self.clock.idle.borrow().iter().for_each(Activator::activate);
        for index in self.clock.imports.borrow().iter().filter(|index| index.upper() < self.clock.advanced.get()) {
            index.wake_on_progress(self);
        }
    }

    /// Gives a source a turn whenever [`Self::upper`] may have moved.
    pub fn wake_on_advance(&self, source: &Activator) {
        self.clock.idle.borrow_mut().push(source.clone());
    }

    /// Whether the output has reached `time`. If not, `source` gets a turn when it next moves.
    pub fn has_absorbed(&self, time: Time, source: &Activator) -> bool {
        let has_absorbed = self.clock.absorbed.get() >= time;
        if !has_absorbed {
            self.clock.stalled.borrow_mut().push(source.clone());
        }
        has_absorbed
    }

    pub fn set_absorbed(&self, frontier: Time) {
        let former = self.clock.absorbed.replace(frontier);
        if frontier > former {
            self.clock.stalled.take().iter().for_each(Activator::activate);
        }
        if frontier.timestamp > former.timestamp {
            self.clock.limits.finish_time();
            // A join may look at an index as it was just before the time that it works on.
            let since = frontier.timestamp.previous().max(self.as_of);
            self.clock.imports.borrow().iter().for_each(|index| index.hold(self.dataflow.id, since));
        }
    }

    /// Whether the passing of time alone can change the output.
    pub fn is_temporal(&self) -> bool {
        !self.clock.expiries.borrow().is_empty() || self.clock.imports.borrow().iter().any(|index| index.is_temporal)
    }

    /// No later than the first time, from `finished` on, at which time alone changes this worker's part.
    pub fn next_expiry(&self, finished: Timestamp) -> Option<Timestamp> {
        if !self.is_temporal() {
            return None;
        }
        if self.upper() > finished {
            // Rows that have expired may be on their way, where nothing counts them.
            return Some(finished);
        }
        let Clock { expiries, imports, backlogs, .. } = &self.clock;
        let own = expiries.borrow().iter().filter_map(|expiry| expiry.get()).min();
        let imported = imports.borrow().iter().filter_map(|index| index.next_expiry()).min();
        // An index that is ahead has already turned some of its expiries into changes.
        let waiting = backlogs.borrow().iter().filter_map(|backlog| backlog.earliest_from_index()).min();
        [own, imported, waiting].into_iter().flatten().min().map(|expiry| expiry.max(finished))
    }
}

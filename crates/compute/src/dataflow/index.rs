//! One worker's part of an index: the arrangement that queries and other dataflows share, and the sink that fills it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use foldhash::HashMap;
use freshet_value::{Id, Result, Timestamp};

use super::operator::{Operator, Role, Turn};
use super::shard::Shard;
use super::supply::{Backlog, Followers, Supply};
use crate::arrangement::{Batch, Trace};
use crate::memory::bunch_bytes;
use crate::saved::Partition;
use crate::shelf::Shelf;

pub struct Index {
    pub rows: Trace,
    /// As rows with empty keys. The first worker has them all.
    pub errors: Trace,
    pub is_temporal: bool,
    upper: Cell<Timestamp>,
    next_expiry: Cell<Option<Timestamp>>,
    holds: RefCell<Holds>,
    followers: RefCell<Followers>,
    /// The dataflows that were advanced past `upper`. The others are left alone when it moves.
    waiting: RefCell<HashMap<Id, Weak<Shard>>>,
}

/// The times at which the index must stay readable.
#[derive(Default)]
struct Holds {
    /// For queries, and for dataflows yet to come.
    allowed: Timestamp,
    by_dataflow: HashMap<Id, Timestamp>,
    by_time: BTreeSet<(Timestamp, Id)>,
}

impl Index {
    /// The rest of the shard's dataflow must have been built.
    pub fn new(shard: &Shard, shelf: &Arc<Shelf>) -> Self {
        let (rows, errors, worker) =
            (shard.new_trace(Partition::BY_KEY), shard.new_trace(Partition::First), shard.worker);
        let (for_rows, for_errors) = (shelf.clone(), shelf.clone());
        rows.watch(move |batches| for_rows.update(worker, |part| part.rows = batches));
        errors.watch(move |batches| for_errors.update(worker, |part| part.errors = batches));
        Self {
            rows,
            errors,
            is_temporal: shard.is_temporal(),
            upper: Cell::default(),
            next_expiry: Cell::default(),
            holds: RefCell::default(),
            followers: RefCell::default(),
            waiting: RefCell::default(),
        }
    }

    /// The first time that is not complete.
    pub fn upper(&self) -> Timestamp {
        self.upper.get()
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.next_expiry.get()
    }

    /// Gives `backlog` the errors at the shard's `as_of`, unless it has them, and every later change to rows and errors.
    pub fn follow(self: &Rc<Self>, shard: &Shard, backlog: &Rc<Backlog>) {
        if !shard.is_restored {
            backlog.start_with(Supply::IndexErrors(self.clone()));
        }
        for trace in [&self.rows, &self.errors] {
            for batch in trace.batches().iter().filter(|batch| batch.latest > shard.as_of) {
                if batch.has_one_time() {
                    backlog.push(batch.latest, Supply::Batch(batch.clone()));
                } else {
                    backlog.push_first(Supply::BatchHistory(batch.clone()));
                }
            }
        }
        self.followers.borrow_mut().add(shard.dataflow.id, backlog.clone());
    }

    pub fn wake_on_progress(&self, shard: &Rc<Shard>) {
        self.waiting.borrow_mut().insert(shard.dataflow.id, Rc::downgrade(shard));
    }

    pub fn allow_compaction(&self, since: Timestamp) {
        self.change_holds(|holds| holds.allowed = holds.allowed.max(since));
    }

    /// Replaces the dataflow's hold.
    pub fn hold(&self, dataflow: Id, since: Timestamp) {
        self.change_holds(|holds| {
            holds.remove(dataflow);
            holds.by_dataflow.insert(dataflow, since);
            holds.by_time.insert((since, dataflow));
        });
    }

    /// Forgets a dataflow that has ended.
    pub fn release(&self, dataflow: Id) {
        self.followers.borrow_mut().remove(dataflow);
        self.waiting.borrow_mut().remove(&dataflow);
        self.change_holds(|holds| holds.remove(dataflow));
    }

    fn change_holds(&self, change: impl FnOnce(&mut Holds)) {
        let mut holds = self.holds.borrow_mut();
        change(&mut holds);
        let since = holds.by_time.first().map_or(holds.allowed, |(held, _)| holds.allowed.min(*held));
        self.rows.compact(since);
        self.errors.compact(since);
    }

    fn insert(&self, trace: &Trace, batch: Batch) {
        if !batch.is_empty() {
            self.followers.borrow_mut().push(batch.latest, &Supply::Batch(batch.clone()));
            trace.insert(batch);
        }
    }
}

impl Holds {
    fn remove(&mut self, dataflow: Id) {
        if let Some(since) = self.by_dataflow.remove(&dataflow) {
            self.by_time.remove(&(since, dataflow));
        }
    }
}

/// Takes rows that were routed by the index's key.
pub struct IndexSink {
    pub shard: Rc<Shard>,
    pub index: Rc<Index>,
    pub shelf: Arc<Shelf>,
}

impl Operator for IndexSink {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        let Self { shard, index, shelf } = self;
        while turn.fuel.remains()
            && let Some(bunch) = turn.inbox.take_ready(turn.frontier, bunch_bytes())
        {
            turn.fuel.spend(bunch.len());
            index.insert(&index.rows, Batch::sort(&bunch.chunks, bunch.time.timestamp));
        }
        shard.set_absorbed(turn.taken());
        let upper = turn.taken().timestamp;
        if upper <= index.upper().max(shard.first_output) {
            return Ok(());
        }
        for (time, errors) in shard.ledger.take_errors(shard.worker, upper) {
            index.insert(&index.errors, Batch::sort(&[errors], time));
        }
        if index.upper.replace(upper) <= shard.as_of && !shard.is_restored && index.rows.batches().len() > 1 {
            // Hydration leaves its pieces behind, and every lookup would have to search each.
            index.rows.sweep();
        }
        index.next_expiry.set(shard.next_expiry(upper));
        shelf.advance(shard.worker, upper);
        shard.ledger.progress(shard, upper, Vec::new())?;
        index.waiting.take().values().filter_map(Weak::upgrade).for_each(|follower| follower.wake());
        shard.note_finished(upper);
        Ok(())
    }

    fn role(&self) -> Role {
        Role::Sink
    }
}

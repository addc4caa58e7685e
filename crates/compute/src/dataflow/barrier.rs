//! Stopping one worker's share of a dataflow at the end of a time, for as long as it takes to list its batches.
//!
//! Its sources read no later time meanwhile. An operator with state takes no input until every worker's sources have,
//! so nothing later reaches its state from another worker either.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use freshet_value::Timestamp;
use timely::scheduling::Activator;

use super::shard::Shard;
use crate::saved::Capture;

#[derive(Default)]
pub struct Barriers {
    /// The times at which the state is yet to be saved.
    times: RefCell<VecDeque<Timestamp>>,
    /// The output is reported before this.
    finished: Cell<Timestamp>,
    /// When the worker reached the first barrier.
    reached_at: Cell<Option<Instant>>,
    /// The operators that keep state outside their traces, each with whether it has yet to put that in.
    tables: RefCell<Vec<(Activator, Rc<Cell<bool>>)>>,
}

impl Barriers {
    /// The first time that may not be read yet.
    pub fn limit(&self) -> Timestamp {
        self.times.borrow().front().map_or(Timestamp::MAX, |time| time.next())
    }

    /// The operator gets a turn when the result is set. It is to flush, clear that, and call [`Shard::try_to_save`].
    pub fn add_table(&self, operator: &Activator) -> Rc<Cell<bool>> {
        let is_wanted = Rc::<Cell<bool>>::default();
        self.tables.borrow_mut().push((operator.clone(), is_wanted.clone()));
        is_wanted
    }
}

impl Shard {
    /// The dataflow has not been advanced beyond the end of `time`.
    pub fn save_after(self: &Rc<Self>, time: Timestamp) {
        self.clock.barriers.times.borrow_mut().push_back(time);
        self.try_to_save();
    }

    /// To be called once the output before `upper` has been reported.
    pub fn note_finished(self: &Rc<Self>, upper: Timestamp) {
        self.clock.barriers.finished.set(upper);
        self.try_to_save();
    }

    pub fn try_to_save(self: &Rc<Self>) {
        let Barriers { times, finished, reached_at, tables } = &self.clock.barriers;
        let Some(time) = times.borrow().front().copied().filter(|time| *time < finished.get()) else { return };
        if reached_at.get().is_none() {
            reached_at.set(Some(Instant::now()));
            for (operator, is_wanted) in tables.borrow().iter() {
                is_wanted.set(true);
                operator.activate();
            }
        }
        if tables.borrow().iter().any(|(_, is_wanted)| is_wanted.get()) {
            return;
        }
        let Self { ledger, worker, workers, .. } = &**self;
        let pause = reached_at.take().map(|at| at.elapsed()).unwrap_or_default();
        let errors = if ledger.takes_errors(*worker) { ledger.tally.errors() } else { Default::default() };
        if let Some(traces) = self.traces.borrow().iter().map(|trace| Some(trace.upgrade()?.batches())).collect() {
            let (ledger, worker, workers) = (ledger.clone(), *worker, *workers);
            self.background.save(Capture { ledger, time, worker, workers, traces, errors, pause });
        }
        times.borrow_mut().pop_front();
        self.wake();
        self.try_to_save();
    }
}

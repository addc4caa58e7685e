//! What a source has yet to read, by time. Nothing is opened or copied before its turn comes.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use foldhash::HashMap;
use freshet_store::{Run, Snapshot, Update};
use freshet_value::{Id, Timestamp};

use super::index::Index;
use super::output::CHUNK_BYTES;
use crate::arrangement::Batch;
use crate::chunk::Chunk;

/// Changes at one time, or a promise of changes at later ones. Any of the rows may be an error.
#[derive(Clone)]
pub enum Supply {
    /// Rows that are this worker's own.
    Rows(Chunk),
    /// The sum of some runs, through the time. The workers share it out.
    Stored(Snapshot),
    /// Runs with updates at several later times, which have to be sorted out by time.
    StoredHistory(Snapshot),
    /// The rows of this worker's part of an index, at the time.
    IndexRows(Rc<Index>),
    /// Likewise, its errors.
    IndexErrors(Rc<Index>),
    /// Changes to an index.
    Batch(Batch),
    /// A batch of an index that has updates at later times.
    BatchHistory(Batch),
}

impl Supply {
    pub fn of_run(run: &Run) -> Self {
        Self::Stored(Snapshot { runs: vec![run.clone()] })
    }
}

pub struct Backlog {
    as_of: Timestamp,
    supplies: RefCell<BTreeMap<Timestamp, VecDeque<Supply>>>,
}

impl Backlog {
    pub fn new(as_of: Timestamp) -> Self {
        Self { as_of, supplies: RefCell::default() }
    }

    /// Adds to what is read at the dataflow's `as_of`.
    pub fn start_with(&self, supply: Supply) {
        self.supplies.borrow_mut().entry(self.as_of).or_default().push_back(supply);
    }

    /// Adds everything that a stored collection holds.
    pub fn start_with_stored(&self, snapshot: &Snapshot) {
        let select = |test: &dyn Fn(Timestamp, Timestamp) -> bool| {
            let runs = snapshot.runs.iter().filter(|run| test(*run.times().start(), *run.times().end()));
            Snapshot { runs: runs.cloned().collect() }
        };
        self.start_with(Supply::Stored(select(&|first, _| first <= self.as_of)));
        self.start_with(Supply::StoredHistory(select(&|first, last| first < last && last > self.as_of)));
        for run in &select(&|first, last| first == last).runs {
            self.push(*run.times().start(), Supply::of_run(run));
        }
    }

    /// Adds a change, unless it is part of what the dataflow starts with.
    pub fn push(&self, time: Timestamp, supply: Supply) {
        if time > self.as_of {
            self.supplies.borrow_mut().entry(time).or_default().push_back(supply);
        }
    }

    /// Adds one update of a history.
    pub fn push_update(&self, Update { key, row, time, diff }: Update) {
        let mut supplies = self.supplies.borrow_mut();
        let supplies = supplies.entry(time).or_default();
        if !matches!(supplies.back(), Some(Supply::Rows(chunk)) if chunk.bytes() < CHUNK_BYTES) {
            supplies.push_back(Supply::Rows(Chunk::default()));
        }
        if let Some(Supply::Rows(chunk)) = supplies.back_mut() {
            chunk.push(key, row, diff);
        }
    }

    /// At most so many rows are left to read at `as_of`. Those that the workers share count for the first.
    pub fn first_rows(&self, worker: usize) -> usize {
        let rows = |supply: &Supply| match supply {
            Supply::Rows(chunk) => chunk.len(),
            Supply::Stored(snapshot) if worker == 0 => snapshot.len(),
            Supply::IndexRows(index) => index.rows.len(),
            _ => 0,
        };
        self.supplies.borrow().get(&self.as_of).into_iter().flatten().map(rows).sum()
    }

    pub fn earliest(&self) -> Option<Timestamp> {
        self.supplies.borrow().first_key_value().map(|(time, _)| *time)
    }

    /// The earliest change that was not fed: the server knows of those that were.
    pub fn earliest_from_index(&self) -> Option<Timestamp> {
        let supplies = self.supplies.borrow();
        let (time, first) = supplies.first_key_value()?;
        (!matches!(first.front(), Some(Supply::Stored(_)))).then_some(*time)
    }

    /// One of the earliest supplies.
    pub fn pop(&self) -> Option<Supply> {
        let mut supplies = self.supplies.borrow_mut();
        let mut first = supplies.first_entry()?;
        let supply = first.get_mut().pop_front();
        if first.get().is_empty() {
            first.remove();
        }
        supply
    }
}

/// The sources that follow one collection, by dataflow.
#[derive(Default)]
pub struct Followers(HashMap<Id, Vec<Rc<Backlog>>>);

impl Followers {
    pub fn add(&mut self, dataflow: Id, backlog: Rc<Backlog>) {
        self.0.entry(dataflow).or_default().push(backlog);
    }

    pub fn remove(&mut self, dataflow: Id) {
        self.0.remove(&dataflow);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&self, time: Timestamp, supply: &Supply) {
        self.0.values().flatten().for_each(|backlog| backlog.push(time, supply.clone()));
    }
}

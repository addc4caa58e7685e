//! What a transaction, or the system itself, asks to have committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_catalog::{Draft, Entry};
use freshet_store::{Run, Updates};
use freshet_value::{Diff, Id, Row, Timestamp};

use crate::{Counters, Plans, Seen, TableRead};

/// Each keeps runs alive, and is compared with the latest at the commit.
const MAX_CHECKED_STATES: usize = 4;

#[derive(Default)]
pub struct CommitRequest {
    pub draft: Option<Draft>,
    /// Those of the draft's dataflows that have been planned already.
    pub plans: Plans,
    pub reads: Vec<TableRead>,
    /// By collection.
    pub writes: BTreeMap<Id, PendingWrite>,
    /// The tables whose serial columns start again, with the values that the transaction has taken since.
    pub restarts: BTreeMap<Id, Arc<Counters>>,
    /// The tables whose serial columns it may have taken values of, each with its [`Counters::generation`] before that.
    pub numbered: BTreeMap<Id, u64>,
    /// The objects that must still exist.
    pub requires: Vec<Id>,
    /// The materialized views that the draft replaces, each with its successor.
    pub successors: Vec<(Id, Id)>,
    /// The session has reserved its tables.
    pub reserved: bool,
}

#[derive(Clone)]
pub struct PendingWrite {
    /// The table as it was when its rows were made. Absent for the system's own writes.
    pub table: Option<Arc<Entry>>,
    pub runs: Vec<Run>,
    /// States of the collection such that each of their keys was found unique in one. Absent if that is not known.
    pub checked: Option<Vec<Seen>>,
}

impl PendingWrite {
    pub fn is_checked_at(&self, version: Option<u64>) -> bool {
        self.checked.as_ref().is_some_and(|checked| checked.iter().all(|it| version.is_some() && it.version == version))
    }

    /// Notes that the keys of some more runs were found unique in `seen`.
    pub fn note_check(&mut self, seen: Seen) {
        let is_same = |it: &Seen| {
            it.version.is_some() && it.version == seen.version || it.time == seen.time && it.time < Timestamp::MAX
        };
        if let Some(checked) = self.checked.as_mut().filter(|checked| !checked.iter().any(is_same)) {
            checked.push(seen);
        }
        self.checked.take_if(|checked| checked.len() > MAX_CHECKED_STATES);
    }
}

impl CommitRequest {
    /// Adds changes to collections that have no key.
    pub fn write_rows(&mut self, changes: impl IntoIterator<Item = (Id, Row, Diff)>) {
        runs_of(changes).for_each(|(id, run)| self.write_run(id, run));
    }

    /// Adds a run whose keys need no check.
    pub fn write_run(&mut self, id: Id, run: Run) {
        self.writes.entry(id).or_insert(PendingWrite { table: None, runs: Vec::new(), checked: None }).runs.push(run);
    }
}

/// One run for each collection that the changes, which have no keys, make a difference to.
pub fn runs_of(changes: impl IntoIterator<Item = (Id, Row, Diff)>) -> impl Iterator<Item = (Id, Run)> {
    let mut grouped = BTreeMap::<Id, Updates>::new();
    for (id, row, diff) in changes {
        grouped.entry(id).or_default().push(&[], &row, Timestamp::MIN, diff);
    }
    grouped.into_iter().map(|(id, updates)| (id, Run::new(updates))).filter(|(_, run)| !run.is_empty())
}

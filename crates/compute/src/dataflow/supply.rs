//! What a source has yet to read, by time. Nothing is opened or copied before its turn comes.
//!
//! A source may be any distance behind, because its dataflow is slow or waits for another input. Once the changes that
//! wait for it take much memory, they are moved to the store, as one [`History`] for all who follow the collection.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use foldhash::HashMap;
use freshet_batch::Rows;
use freshet_store::{BlobStore, Part, Run, Snapshot};
use freshet_value::{Id, Result, Timestamp};

use super::history::{History, HistoryWriter, Place};
use super::index::Index;
use crate::arrangement::{Batch, Scan};
use crate::memory::backlog_bytes;

/// Fewer stored rows than this are not worth sharing out among the workers.
const SHARED_ROWS: usize = 256;
/// The memory that a supply takes besides its rows.
const SUPPLY_BYTES: usize = 512;

/// Changes at one time, or a promise of changes at later ones. Any of the rows may be an error.
#[derive(Clone)]
pub enum Supply {
    /// Rows that are this worker's own.
    Rows(Rows),
    /// The sum of some runs, through the time. The workers share it out. The runs are read as one, since they may have
    /// rows of a table's earlier forms, which must cancel before any is looked at.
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
    /// This worker's own changes, at the time and later.
    Sorted(Rc<RefCell<History>>),
}

impl Supply {
    /// One for each time. Each run holds one, and they are in order.
    pub fn of_runs(runs: &[Run]) -> impl Iterator<Item = (Timestamp, Self)> {
        let times = runs.chunk_by(|first, second| first.times() == second.times());
        times.map(|runs| (*runs[0].times().start(), Self::Stored(Snapshot { runs: runs.to_vec() })))
    }

    /// The memory that moving it to the store would free.
    fn movable_bytes(&self) -> usize {
        match self {
            Self::Stored(snapshot) if !snapshot.runs.iter().any(Run::is_blob) => SUPPLY_BYTES + snapshot.bytes(),
            Self::Batch(batch) => SUPPLY_BYTES + batch.bytes,
            _ => 0,
        }
    }
}

/// Which of the stored rows a worker reads.
#[derive(Clone)]
pub struct Share {
    pub blobs: BlobStore,
    pub worker: usize,
    pub workers: usize,
}

impl Share {
    pub fn parts(&self, snapshot: &Snapshot) -> Result<Vec<Part>> {
        let Self { worker, workers, blobs } = self;
        if snapshot.len() < SHARED_ROWS {
            return Ok(Vec::from_iter((*worker == 0).then(Part::default)));
        }
        Ok(snapshot.scan_parts(blobs, *workers)?.into_iter().skip(*worker).step_by(*workers).collect())
    }
}

/// One that may be moved to the store has the number that its [`Followers`] gave it.
type Numbered = (Option<u64>, Supply);

pub struct Backlog {
    as_of: Timestamp,
    /// When it reads what it starts with.
    start: Timestamp,
    pub share: Share,
    supplies: RefCell<BTreeMap<Timestamp, VecDeque<Numbered>>>,
    movable_bytes: Cell<usize>,
}

impl Backlog {
    pub fn new(as_of: Timestamp, start: Timestamp, share: Share) -> Self {
        Self { as_of, start, share, supplies: RefCell::default(), movable_bytes: Cell::new(0) }
    }

    /// Adds to what is read for the dataflow's first output.
    pub fn start_with(&self, supply: Supply) {
        self.supplies.borrow_mut().entry(self.start).or_default().push_back((None, supply));
    }

    /// Adds what has to be sorted out before any time after `as_of` is read.
    pub fn push_first(&self, supply: Supply) {
        self.supplies.borrow_mut().entry(self.as_of).or_default().push_back((None, supply));
    }

    /// Adds everything that a stored collection holds.
    pub fn start_with_stored(&self, snapshot: &Snapshot) {
        let begun = snapshot.runs.iter().filter(|run| *run.times().start() <= self.start);
        self.start_with(Supply::Stored(Snapshot { runs: begun.cloned().collect() }));
        let later = || snapshot.runs.iter().filter(|run| *run.times().end() > self.start);
        let spans = Vec::from_iter(later().map(Run::times).filter(|times| times.start() < times.end()));
        let (mixed, mut rest): (Vec<_>, Vec<_>) =
            later().cloned().partition(|run| spans.iter().any(|span| span.contains(run.times().end())));
        self.start_with(Supply::StoredHistory(Snapshot { runs: mixed }));
        rest.sort_by_key(|run| *run.times().start());
        Supply::of_runs(&rest).for_each(|(time, supply)| self.push(time, supply));
    }

    /// Adds a change, unless it is part of what the dataflow starts with.
    pub fn push(&self, time: Timestamp, supply: Supply) {
        self.push_numbered(time, None, supply);
    }

    fn push_numbered(&self, time: Timestamp, number: Option<u64>, supply: Supply) {
        if time > self.as_of {
            self.movable_bytes.update(|bytes| bytes + number.map_or(0, |_| supply.movable_bytes()));
            self.supplies.borrow_mut().entry(time).or_default().push_back((number, supply));
        }
    }

    /// Adds the changes in `sorted` from the place `first` on, but for those with a number below `least_number`.
    pub fn push_sorted(&self, sorted: Snapshot, first: Place, least_number: u64) {
        self.push(first.time, Supply::Sorted(Rc::new(RefCell::new(History::new(sorted, first, least_number)))));
    }

    /// At most so many rows are left to read at the start. Those that the workers share count for the first.
    pub fn first_rows(&self) -> usize {
        let rows = |(_, supply): &(_, Supply)| match supply {
            Supply::Rows(chunk) => chunk.len(),
            Supply::Stored(snapshot) if self.share.worker == 0 => snapshot.len(),
            Supply::IndexRows(index) => index.rows.len(),
            _ => 0,
        };
        self.supplies.borrow().get(&self.start).into_iter().flatten().map(rows).sum()
    }

    pub fn earliest(&self) -> Option<Timestamp> {
        self.supplies.borrow().first_key_value().map(|(time, _)| *time)
    }

    /// The earliest change that may not have been fed: the server knows of those that were.
    pub fn earliest_from_index(&self) -> Option<Timestamp> {
        let supplies = self.supplies.borrow();
        let (time, first) = supplies.first_key_value()?;
        (!matches!(first.front(), Some((_, Supply::Stored(_))))).then_some(*time)
    }

    /// One of the earliest supplies.
    pub fn pop(&self) -> Option<Supply> {
        let mut supplies = self.supplies.borrow_mut();
        let mut first = supplies.first_entry()?;
        let (number, supply) = first.get_mut().pop_front()?;
        if first.get().is_empty() {
            first.remove();
        }
        self.movable_bytes.update(|bytes| bytes - number.map_or(0, |_| supply.movable_bytes()));
        Some(supply)
    }

    /// In the order in which they are read.
    fn movable(&self) -> Vec<(Place, Supply)> {
        let supplies = self.supplies.borrow();
        let all = supplies.iter().flat_map(|(time, supplies)| supplies.iter().map(|it| (*time, it)));
        all.filter_map(|(time, (number, supply))| Some((Place { time, number: (*number)? }, supply.clone()))).collect()
    }

    /// Takes `sorted` for its movable supplies. That may have others too: those that it has read already, which are at
    /// earlier places, and those that came before it began, which have lower numbers.
    fn replace_movable(&self, sorted: &Snapshot) {
        let places = Vec::from_iter(self.movable().into_iter().map(|(place, _)| place));
        self.supplies.borrow_mut().retain(|_, supplies| {
            supplies.retain(|(number, _)| number.is_none());
            !supplies.is_empty()
        });
        self.movable_bytes.set(0);
        if let Some((first, least_number)) = places.first().zip(places.iter().map(|place| place.number).min()) {
            self.push_sorted(sorted.clone(), *first, least_number);
        }
    }
}

/// The sources that follow one collection, by dataflow.
#[derive(Default)]
pub struct Followers {
    backlogs: HashMap<Id, Vec<Rc<Backlog>>>,
    pushed: u64,
    /// What a backlog held when the store last refused it.
    refused_bytes: usize,
}

impl Followers {
    pub fn add(&mut self, dataflow: Id, backlog: Rc<Backlog>) {
        self.backlogs.entry(dataflow).or_default().push(backlog);
    }

    pub fn remove(&mut self, dataflow: Id) {
        self.backlogs.remove(&dataflow);
    }

    pub fn is_empty(&self) -> bool {
        self.backlogs.is_empty()
    }

    pub fn push(&mut self, time: Timestamp, supply: &Supply) {
        self.pushed += 1;
        let (number, mut most_bytes) = (Some(self.pushed).filter(|_| supply.movable_bytes() > 0), 0);
        for backlog in self.backlogs.values().flatten() {
            backlog.push_numbered(time, number, supply.clone());
            most_bytes = most_bytes.max(backlog.movable_bytes.get());
        }
        self.refused_bytes = self.refused_bytes.min(most_bytes);
        if most_bytes > self.refused_bytes + backlog_bytes()
            && let Err(error) = self.move_to_store()
        {
            tracing::warn!(%error, "the changes that wait for a dataflow stay in memory");
            self.refused_bytes = most_bytes;
        }
    }

    fn move_to_store(&self) -> Result<()> {
        let backlogs = || self.backlogs.values().flatten();
        let Some(share) = backlogs().next().map(|backlog| &backlog.share) else { return Ok(()) };
        let (mut supplies, mut writer) = (BTreeMap::new(), HistoryWriter::new(&share.blobs));
        backlogs().for_each(|backlog| supplies.extend(backlog.movable()));
        for (place, supply) in supplies {
            match supply {
                Supply::Stored(snapshot) => {
                    for part in share.parts(&snapshot)? {
                        let mut cursor = snapshot.read_part(&share.blobs, place.time, &part)?;
                        while let Some(change) = cursor.next()? {
                            writer.push(place, change)?;
                        }
                    }
                }
                Supply::Batch(batch) => {
                    let mut scan = Scan::all([batch].into(), place.time);
                    while let Some(change) = scan.next_row() {
                        writer.push(place, change)?;
                    }
                }
                _ => {}
            }
        }
        let sorted = writer.finish()?.0.spilled(&share.blobs, Timestamp::MIN)?;
        backlogs().for_each(|backlog| backlog.replace_movable(&sorted));
        Ok(())
    }
}

//! What one query reads, and the count of its work.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use freshet_plan::Source;
use freshet_query::{Sources, StoredSources, Visit};
use freshet_store::{BlobStore, Snapshot};
use freshet_value::{Diff, Error, Id, KeyRange, Result, SqlState, Timestamp, row};
use serde::{Deserialize, Serialize};

use crate::arrangement::Scan;
use crate::peers::scans::OpenParts;
use crate::shelf::{Edition, Shelf};

const BYTES_PER_STEP: usize = 256;

pub struct QuerySources<'a> {
    stored: Option<StoredSources<'a>>,
    pub indexes: Vec<ReadIndex>,
    /// The parts of `indexes` that are in other processes.
    pub elsewhere: Option<OpenParts<'a>>,
    time: Timestamp,
    /// A step is a descent into an index, an update under a key that is visited, or some bytes of a long row.
    pub steps_left: Cell<isize>,
}

pub struct ReadIndex {
    pub id: Id,
    /// Absent if it is on loan.
    pub shelf: Option<Arc<Shelf>>,
    edition: Edition,
    /// The first of its errors.
    error: OnceCell<Option<Error>>,
    /// How many cancelled rows were stepped over.
    pub skipped: Cell<usize>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Side {
    Rows,
    Errors,
}

impl ReadIndex {
    pub fn new(id: Id, edition: Edition) -> Self {
        Self { id, shelf: None, edition, error: OnceCell::new(), skipped: Cell::new(0) }
    }

    pub fn may_have_errors(&self) -> bool {
        !self.edition.errors.is_empty()
    }

    pub fn scan(&self, side: Side, time: Timestamp, range: &KeyRange, reverse: bool) -> Scan {
        let Edition { rows, errors, .. } = &self.edition;
        Scan::new(if matches!(side, Side::Rows) { rows } else { errors }.clone(), time, range, reverse)
    }
}

impl<'a> QuerySources<'a> {
    /// A scan fails rather than take more than `steps`, with all those before it.
    pub fn new(stored: Option<StoredSources<'a>>, indexes: Vec<ReadIndex>, time: Timestamp, steps: isize) -> Self {
        Self { stored, indexes, elsewhere: None, time, steps_left: Cell::new(steps) }
    }

    fn spend(&self, steps: usize) -> Result<()> {
        self.steps_left.update(|left| left - steps.cast_signed());
        if self.steps_left.get() < 0 { Err(too_much_work()) } else { Ok(()) }
    }

    fn scan_index(&self, index: &ReadIndex, range: &KeyRange, reverse: bool, visit: &mut Visit) -> Result<()> {
        let first_error = || row::as_error(index.scan(Side::Errors, self.time, &KeyRange::all(), false).next_row()?.1);
        if let Some(error) = index.error.get_or_init(first_error) {
            return Err(error.clone());
        }
        let mut scan = index.scan(Side::Rows, self.time, range, reverse);
        while let Some((key, row, count)) = scan.next_row_if(|updates| self.spend(updates).is_ok()) {
            if count < 0 {
                return Err(Error::internal(format!("index {} holds a row with a negative count", index.id)));
            }
            self.spend(row.len() / BYTES_PER_STEP)?;
            if visit(key, row, count)? == ControlFlow::Break(()) {
                break;
            }
        }
        index.skipped.update(|skipped| skipped + scan.values.skipped);
        self.spend(1)
    }

    /// The first error of an index that has parts elsewhere, where an error's retraction may be.
    fn find_error(&self, place: usize, elsewhere: &OpenParts) -> Result<()> {
        let index = &self.indexes[place];
        if index.error.get().is_none() && (index.may_have_errors() || elsewhere.may_have_errors[place]) {
            let mut counts = BTreeMap::<Vec<u8>, Diff>::new();
            elsewhere.scan((place, index), Side::Errors, &KeyRange::all(), false, &mut |_, error, count| {
                *counts.entry(error.to_vec()).or_default() += count;
                Ok(ControlFlow::Continue(()))
            })?;
            index
                .error
                .get_or_init(|| counts.iter().find(|(_, count)| **count != 0).and_then(|it| row::as_error(it.0)));
        }
        index.error.get().cloned().flatten().map_or(Ok(()), Err)
    }
}

impl Sources for QuerySources<'_> {
    fn blocks(&self, source: Source) -> Option<(&Snapshot, &BlobStore, Timestamp)> {
        self.stored.as_ref()?.blocks(source)
    }

    fn scan(&self, source: Source, range: &KeyRange, reverse: bool, visit: &mut Visit) -> Result<()> {
        if let (Source::Index(id), Some(stored)) = (source, &self.stored)
            && let Some(changes) = stored.snapshots.get(&id)
        {
            let changes = changes.read_at(stored.blobs, Timestamp::MAX, range)?;
            return crate::overlay::scan(
                changes,
                reverse,
                |visit| self.scan_committed(source, range, reverse, visit),
                visit,
            );
        }
        self.scan_committed(source, range, reverse, visit)
    }
}

impl QuerySources<'_> {
    fn scan_committed(&self, source: Source, range: &KeyRange, reverse: bool, visit: &mut Visit) -> Result<()> {
        let place = self.indexes.iter().position(|index| source == Source::Index(index.id));
        match (place, &self.elsewhere, source, &self.stored) {
            (Some(place), None, ..) => self.scan_index(&self.indexes[place], range, reverse, visit),
            (Some(place), Some(elsewhere), ..) => {
                self.find_error(place, elsewhere)?;
                elsewhere.scan((place, &self.indexes[place]), Side::Rows, range, reverse, visit)
            }
            (None, _, Source::Stored(_), Some(stored)) => stored.scan(source, range, reverse, visit),
            _ => Err(Error::internal(format!("the query did not say that it reads {source:?}"))),
        }
    }
}

pub fn too_much_work() -> Error {
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "the query is too large to run here")
}

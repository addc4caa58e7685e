//! What one query reads, and the count of its work.

use std::cell::{Cell, OnceCell};
use std::ops::ControlFlow;
use std::time::Instant;

use freshet_plan::Source;
use freshet_query::{Sources, StoredSources, Visit};
use freshet_value::{Error, Id, KeyRange, Result, SqlState, Timestamp, row};

use crate::arrangement::Scan;
use crate::shelf::Edition;

const BYTES_PER_STEP: usize = 256;

pub struct QuerySources<'a> {
    stored: Option<StoredSources<'a>>,
    pub indexes: Vec<ReadIndex>,
    time: Timestamp,
    /// A step is a descent into an index, an update under a key that is visited, or some bytes of a long row.
    pub steps_left: Cell<isize>,
    /// No row of an index is visited after this. Steps say nothing of what the expressions over a row cost.
    pub deadline: Option<Instant>,
}

pub struct ReadIndex {
    pub id: Id,
    edition: Edition,
    /// The first of its errors.
    error: OnceCell<Option<Error>>,
    /// How many cancelled rows were stepped over.
    pub skipped: Cell<usize>,
}

impl ReadIndex {
    pub fn new(id: Id, edition: Edition) -> Self {
        Self { id, edition, error: OnceCell::new(), skipped: Cell::new(0) }
    }
}

impl<'a> QuerySources<'a> {
    /// A scan fails rather than take more than `steps`, with all those before it.
    pub fn new(stored: Option<StoredSources<'a>>, indexes: Vec<ReadIndex>, time: Timestamp, steps: isize) -> Self {
        Self { stored, indexes, time, steps_left: Cell::new(steps), deadline: None }
    }

    fn spend(&self, steps: usize) -> Result<()> {
        self.steps_left.update(|left| left - steps.cast_signed());
        if self.steps_left.get() < 0 { Err(too_much_work()) } else { Ok(()) }
    }

    fn scan_index(&self, index: &ReadIndex, range: &KeyRange, reverse: bool, visit: &mut Visit) -> Result<()> {
        let Edition { rows, errors, .. } = &index.edition;
        let first_error = || row::as_error(Scan::all(errors.clone(), self.time).next_row()?.1);
        if let Some(error) = index.error.get_or_init(first_error) {
            return Err(error.clone());
        }
        let mut scan = Scan::new(rows.clone(), self.time, range, reverse);
        while let Some((key, row, count)) = scan.next_row_if(|updates| self.spend(updates).is_ok()) {
            if count < 0 {
                return Err(Error::internal(format!("index {} holds a row with a negative count", index.id)));
            }
            self.spend(row.len() / BYTES_PER_STEP)?;
            if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(too_much_work());
            }
            if visit(key, row, count)? == ControlFlow::Break(()) {
                break;
            }
        }
        index.skipped.update(|skipped| skipped + scan.values.skipped);
        self.spend(1)
    }
}

impl Sources for QuerySources<'_> {
    fn scan(&self, source: Source, range: &KeyRange, reverse: bool, visit: &mut Visit) -> Result<()> {
        match (self.indexes.iter().find(|index| source == Source::Index(index.id)), source, &self.stored) {
            (Some(index), ..) => self.scan_index(index, range, reverse, visit),
            (None, Source::Stored(_), Some(stored)) => stored.scan(source, range, reverse, visit),
            _ => Err(Error::internal(format!("the query did not say that it reads {source:?}"))),
        }
    }
}

pub fn too_much_work() -> Error {
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "the query is too large to run here")
}

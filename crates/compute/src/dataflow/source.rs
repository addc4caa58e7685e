//! Where rows enter a dataflow: from the store, from an index, or from the plan itself.
//!
//! A source reads its backlog in time order. It counts what it emits in pieces, starts a new round with each, and
//! stays within two pieces of the dataflow's output. So the rows in flight are few, whatever the size of the input.

use std::rc::Rc;

use freshet_expr::Evaluator;
use freshet_store::{Changes, CountedRow, Cursor, Snapshot, Update};
use freshet_value::{Diff, Error, KeyRange, Result, Timestamp, row};

use super::operator::{Operator, Turn};
use super::shard::Shard;
use super::supply::{Backlog, Supply};
use super::time::Time;
use crate::arrangement::{Batch, Scan};
use crate::chunk::Chunk;
use crate::memory::bunch_bytes;

/// Fewer stored rows than this are not worth sharing out among the workers.
const SHARED_ROWS: usize = 256;

/// A piece is at least this large for each row read. Behind a selective filter, one piece would else be most of the
/// input, and workers that are at different pieces wait for each other.
const BYTES_PER_ROW_READ: usize = 8;

/// What a source makes of each row.
pub enum Reading {
    Rows,
    /// With the opposite diff.
    Negated,
    Through(Evaluator),
    /// With the key that it has in its index.
    Keyed,
}

pub struct Source {
    shard: Rc<Shard>,
    backlog: Rc<Backlog>,
    reading: Reading,
    /// The time being read, or the start of the next one.
    time: Time,
    reader: Option<Reader>,
    /// How much had been sent when the piece started.
    earlier_bytes: usize,
    piece_rows: usize,
    piece_start: Time,
    /// Where the previous piece started. The output must get there before this one is read.
    awaited: Time,
    is_registered: bool,
    has_begun: bool,
}

/// A supply that is being read.
enum Reader {
    Rows(Chunk, usize),
    Stored(Cursor),
    Arranged(Scan),
    StoredHistory { changes: Changes, position: usize },
    BatchHistory { batch: Batch, key: usize, update: usize },
}

impl Source {
    pub fn new(shard: Rc<Shard>, backlog: Rc<Backlog>, reading: Reading) -> Self {
        let time = Time::start(shard.as_of);
        Self {
            shard,
            backlog,
            reading,
            time,
            reader: None,
            earlier_bytes: 0,
            piece_rows: 0,
            piece_start: Time::default(),
            awaited: Time::default(),
            is_registered: false,
            has_begun: false,
        }
    }

    /// Opens the next supply, or moves on to where the source has to wait. Returns whether there is more to do.
    fn open_next(&mut self) -> Result<bool> {
        let upper = self.shard.upper();
        let next = self.backlog.earliest().unwrap_or(Timestamp::MAX);
        if next < self.time.timestamp {
            return Err(Error::internal(format!("a change at {next} came after the dataflow had passed that time")));
        }
        if next >= upper {
            self.time = self.time.max(Time::start(upper));
            return Ok(false);
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            self.shard.ledger.tally.expect_rows(self.backlog.first_rows(self.shard.worker));
        }
        self.time = self.time.max(Time::opening(next));
        let Some(supply) = self.backlog.pop() else { return Ok(false) };
        self.reader = match supply {
            Supply::Rows(chunk) => Some(Reader::Rows(chunk, 0)),
            Supply::Stored(snapshot) => self.open_stored(&snapshot)?.map(Reader::Stored),
            Supply::StoredHistory(snapshot) => {
                Some(Reader::StoredHistory { changes: snapshot.changes(&self.shard.blobs, next.next())?, position: 0 })
            }
            Supply::IndexRows(index) => Some(Reader::Arranged(Scan::all(index.rows.batches(), next))),
            Supply::IndexErrors(index) => Some(Reader::Arranged(Scan::all(index.errors.batches(), next))),
            Supply::Batch(batch) => Some(Reader::Arranged(Scan::all([batch].into(), next))),
            Supply::BatchHistory(batch) => Some(Reader::BatchHistory { batch, key: 0, update: 0 }),
        };
        Ok(true)
    }

    fn open_stored(&self, snapshot: &Snapshot) -> Result<Option<Cursor>> {
        let Shard { worker, workers, blobs, .. } = &*self.shard;
        if *workers > 1 && snapshot.len() >= SHARED_ROWS {
            let part = &snapshot.split(blobs, *workers)?[*worker];
            return snapshot.read_part(blobs, self.time.timestamp, part).map(Some);
        }
        (*worker == 0).then(|| snapshot.read_at(blobs, self.time.timestamp, &KeyRange::all())).transpose()
    }

    /// Reads until the supply, the piece or the fuel ends.
    fn read(&mut self, turn: &mut Turn) -> Result<()> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        turn.output.at(self.time);
        let (tally, mut rows_read) = (&self.shard.ledger.tally, 0);
        // A piece stays one bunch when its rows are given keys.
        let (piece_bytes, earlier_bytes) = (bunch_bytes() / 4 * 3, self.earlier_bytes);
        let is_full = |turn: &Turn, rows: usize| {
            usize::max(turn.output.sent_bytes - earlier_bytes, rows * BYTES_PER_ROW_READ) >= piece_bytes
        };
        while turn.fuel.remains() && !is_full(turn, self.piece_rows + rows_read) {
            let rows_before = rows_read;
            let has_more = reader.visit_some(&self.shard, &self.backlog, |(key, row, diff)| {
                rows_read += 1;
                if matches!(self.reading, Reading::Negated) && row::is_error(row) {
                    // The output is about to report only the difference from this error, which it has all the same.
                    tally.count_error(row, diff);
                }
                self.reading.emit(key, row, diff, turn);
            })?;
            turn.fuel.spend(usize::max(rows_read - rows_before, 1));
            if !has_more {
                self.reader = None;
                break;
            }
        }
        if self.time.timestamp == self.shard.as_of {
            tally.note_rows_read(rows_read);
        }
        self.piece_rows += rows_read;
        if is_full(turn, self.piece_rows) {
            self.piece_rows = 0;
            self.time.round = self.time.round.saturating_add(1);
            (self.earlier_bytes, self.awaited, self.piece_start) =
                (turn.output.sent_bytes, self.piece_start, self.time);
        }
        Ok(())
    }
}

impl Operator for Source {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        if !std::mem::replace(&mut self.is_registered, true) {
            self.shard.wake_on_advance(turn.activator);
        }
        while turn.fuel.remains() && self.shard.has_absorbed(self.awaited, turn.activator) {
            if self.reader.is_none() && !self.open_next()? {
                break;
            }
            self.read(turn)?;
        }
        Ok(())
    }

    fn held(&self) -> Option<Time> {
        Some(self.time)
    }
}

impl Reader {
    /// Visits the next few rows, or leaves an update for its own time or another worker. Returns false at the end.
    #[inline]
    fn visit_some(&mut self, shard: &Shard, backlog: &Backlog, visit: impl FnMut(CountedRow)) -> Result<bool> {
        let row = match self {
            Self::Rows(chunk, next) => (*next < chunk.len()).then(|| {
                let change = chunk.get(std::mem::replace(next, *next + 1));
                (change.key(), change.value(), change.diff)
            }),
            Self::Stored(cursor) => return cursor.visit_some(visit),
            Self::Arranged(scan) => scan.next_row(),
            Self::StoredHistory { changes, position } => {
                let Some(update) = changes.next()? else { return Ok(false) };
                if *position % shard.workers == shard.worker {
                    backlog.push_update(Update { key: &[], ..update });
                }
                *position += 1;
                return Ok(true);
            }
            Self::BatchHistory { batch, update, .. } if *update == batch.len() => None,
            Self::BatchHistory { batch, key, update } => {
                *key += usize::from(*update == batch.updates(*key).end);
                let (time, diff) = (batch.time(*update), batch.diff(*update));
                if time > shard.as_of {
                    backlog.push_update(Update { key: batch.key(*key), row: batch.value(*update), time, diff });
                }
                *update += 1;
                return Ok(true);
            }
        };
        Ok(row.map(visit).is_some())
    }
}

impl Reading {
    #[inline]
    fn emit(&self, key: &[u8], row: &[u8], diff: Diff, turn: &mut Turn) {
        match self {
            Self::Through(linear) if !row::is_error(row) => {
                turn.output.write(diff, |out| linear.apply(row, &turn.scratch.env(), out));
            }
            Self::Keyed if !row::is_error(row) => turn.output.push(key, row, diff),
            Self::Negated => turn.output.row_or_error(row, diff.wrapping_neg()),
            _ => turn.output.row_or_error(row, diff),
        }
    }
}

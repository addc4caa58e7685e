//! Where rows enter a dataflow: from the store, from an index, or from the plan itself.
//!
//! A source reads its backlog in time order. It counts what it emits in pieces, starts a new round with each, and
//! stays within two pieces of the dataflow's output. So the rows in flight are few, whatever the size of the input.

use std::cell::RefCell;
use std::rc::Rc;

use freshet_batch::{BATCH_BYTES, BATCH_ROWS, Rows, Selection};
use freshet_expr::{Evaluation, Evaluator};
use freshet_store::{BlockColumns, Changes, CountedRow, Part, Piece, Snapshot, Update};
use freshet_value::{Error, Result, Timestamp, row};

use super::history::{History, HistoryWriter, Place, Step};
use super::lapse::Lapse;
use super::operator::{Operator, Turn};
use super::shard::Shard;
use super::supply::{Backlog, Supply};
use super::time::Time;
use crate::accounting::Tally;
use crate::arrangement::{Batch, Scan};
use crate::memory::bunch_bytes;

/// A piece is at least this large for each row read. Behind a selective filter, one piece would else be most of the
/// input, and workers that are at different pieces wait for each other.
const BYTES_PER_ROW_READ: usize = 8;

/// What a source makes of each row.
pub enum Reading {
    /// With the key that it has in its index, if it is from one.
    Rows,
    /// With the opposite diff.
    Negated,
    Through(Evaluator),
}

pub struct Source {
    shard: Rc<Shard>,
    backlog: Rc<Backlog>,
    reading: Reading,
    /// Of the temporal filter that is its only reader.
    lapse: Option<Lapse>,
    /// The time being read, or the start of the next one.
    time: Time,
    reader: Option<Reader>,
    /// Rows that have been read, and whose results are not all emitted.
    evaluation: Option<Evaluation>,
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
    Rows(Option<Rows>),
    Stored(Box<Stored>),
    Arranged(Scan),
    /// The writer is absent once it has finished.
    Sorting(Box<(Unsorted, Option<HistoryWriter>)>),
    Sorted(Rc<RefCell<History>>),
}

/// This worker's parts of a snapshot.
struct Stored {
    snapshot: Snapshot,
    parts: std::vec::IntoIter<Part>,
    scan: Option<freshet_store::Scan>,
    /// With its rows that are yet to be read.
    block: Option<(BlockColumns, Selection)>,
}

/// What a reader gives at once.
enum Read<'a> {
    /// Any of them may be an error.
    Rows(Rows),
    Block(&'a BlockColumns, Selection),
    End,
}

/// Updates at several times, in the order of their rows.
enum Unsorted {
    Stored { changes: Changes, position: usize },
    Batch { batch: Batch, key: usize, update: usize },
}

impl Source {
    pub fn new(shard: Rc<Shard>, backlog: Rc<Backlog>, reading: Reading) -> Self {
        let time = Time::start(shard.as_of);
        Self {
            shard,
            backlog,
            reading,
            lapse: None,
            time,
            reader: None,
            evaluation: None,
            earlier_bytes: 0,
            piece_rows: 0,
            piece_start: Time::default(),
            awaited: Time::default(),
            is_registered: false,
            has_begun: false,
        }
    }

    pub fn skipping(self, lapse: Option<Lapse>) -> Self {
        Self { lapse, ..self }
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
            self.shard.ledger.tally.expect_rows(self.backlog.first_rows());
        }
        self.time = self.time.max(Time::opening(next));
        let Some(supply) = self.backlog.pop() else { return Ok(false) };
        let blobs = &self.shard.blobs;
        let sorting = |updates| Some(Reader::Sorting(Box::new((updates, Some(HistoryWriter::new(blobs))))));
        self.reader = match supply {
            Supply::Rows(chunk) => Some(Reader::Rows(Some(chunk))),
            Supply::Stored(snapshot) => {
                let parts = self.backlog.share.parts(&snapshot)?.into_iter();
                Some(Reader::Stored(Box::new(Stored { snapshot, parts, scan: None, block: None })))
            }
            Supply::StoredHistory(snapshot) => {
                sorting(Unsorted::Stored { changes: snapshot.changes(blobs, next.next())?, position: 0 })
            }
            Supply::IndexRows(index) => Some(Reader::Arranged(Scan::all(index.rows.batches(), next))),
            Supply::IndexErrors(index) => Some(Reader::Arranged(Scan::all(index.errors.batches(), next))),
            Supply::Batch(batch) => Some(Reader::Arranged(Scan::all([batch].into(), next))),
            Supply::BatchHistory(batch) => sorting(Unsorted::Batch { batch, key: 0, update: 0 }),
            Supply::Sorted(history) => Some(Reader::Sorted(history)),
        };
        Ok(true)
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
            if let (Reading::Through(linear), Some(evaluation)) = (&self.reading, &mut self.evaluation) {
                match linear.resume(evaluation, turn.scratch.bindings) {
                    Some(result) => turn.output.result(result),
                    None => self.evaluation = None,
                }
                continue;
            }
            let count;
            (count, self.evaluation) =
                match reader.next(&self.shard, &self.backlog, self.time.timestamp, piece_bytes)? {
                    Read::Rows(rows) => (rows.len(), self.reading.take_rows(rows, tally, turn)),
                    Read::Block(block, rows)
                        if let Some(lapse) = &self.lapse
                            && lapse.covers(block, self.time.timestamp, &turn.scratch.env()) =>
                    {
                        (rows.len(), None)
                    }
                    Read::Block(block, rows) => (rows.len(), self.reading.take_block(block, rows, turn)?),
                    Read::End => {
                        self.reader = None;
                        break;
                    }
                };
            rows_read += count;
            turn.fuel.spend(count.max(1));
        }
        if self.time.timestamp == self.shard.first_output {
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
    /// The next rows at `time`, of no more than about `bytes`. There may be none, before the end.
    fn next(&mut self, shard: &Shard, backlog: &Backlog, time: Timestamp, bytes: usize) -> Result<Read<'_>> {
        match self {
            Self::Rows(rows) => return Ok(rows.take().map_or(Read::End, Read::Rows)),
            Self::Stored(stored) => return stored.next(shard, time, bytes),
            _ => {}
        }
        let mut rows = Rows::new();
        for _ in 0..BATCH_ROWS {
            if rows.bytes() >= BATCH_BYTES {
                break;
            } else if !self.visit_next(shard, backlog, time, |(key, row, diff)| rows.push_keyed(key, row, diff))? {
                *self = Self::Rows(None);
                break;
            }
        }
        Ok(Read::Rows(rows))
    }

    /// Visits the next row at `time`, or leaves an update for its own time. Returns false at the end.
    #[inline]
    fn visit_next(
        &mut self,
        shard: &Shard,
        backlog: &Backlog,
        time: Timestamp,
        visit: impl FnMut(CountedRow),
    ) -> Result<bool> {
        let row = match self {
            Self::Rows(_) | Self::Stored(_) => None,
            Self::Arranged(scan) => scan.next_row(),
            Self::Sorting(sorting) => {
                let (updates, writer) = &mut **sorting;
                if writer.as_mut().map_or(Ok(false), |writer| updates.sort_next(shard, writer))? {
                    return Ok(true);
                }
                if let Some((sorted, Some(first))) = writer.take().map(HistoryWriter::finish).transpose()? {
                    backlog.push_sorted(sorted, first, 0);
                }
                return Ok(false);
            }
            Self::Sorted(history) => {
                let step = history.borrow_mut().step(&shard.blobs, time, visit)?;
                if let Step::Later(next) = step {
                    backlog.push(next, Supply::Sorted(history.clone()));
                }
                return Ok(matches!(step, Step::Taken));
            }
        };
        Ok(row.map(visit).is_some())
    }
}

impl Stored {
    fn next(&mut self, shard: &Shard, time: Timestamp, bytes: usize) -> Result<Read<'_>> {
        self.block.take_if(|(_, rows)| rows.is_empty());
        while self.block.is_none() {
            match self.scan.as_mut().map(freshet_store::Scan::next).transpose()?.flatten() {
                Some(Piece::Rows(rows)) => return Ok(Read::Rows(rows)),
                Some(Piece::Block(block, rows)) => self.block = Some((block, rows)),
                None => match self.parts.next() {
                    Some(part) => self.scan = Some(self.snapshot.scan(&shard.blobs, time, &part)?),
                    None => break,
                },
            }
        }
        let Some((block, rows)) = &mut self.block else { return Ok(Read::End) };
        let count = rows.len().min(bytes.div_ceil(block.row_bytes().max(1)));
        let first = rows.narrowed(&Selection::all(count));
        *rows = rows.narrowed(&Selection::Range(count..rows.len()));
        Ok(Read::Block(block, first))
    }
}

impl Unsorted {
    /// Gives `writer` the next update, if it is this worker's and after `as_of`. Returns false at the end.
    fn sort_next(&mut self, shard: &Shard, writer: &mut HistoryWriter) -> Result<bool> {
        let update = match self {
            Self::Stored { changes, position } => {
                let Some(update) = changes.next()? else { return Ok(false) };
                *position += 1;
                (*position % shard.workers == shard.worker).then_some(Update { key: &[], ..update })
            }
            Self::Batch { batch, update, .. } if *update == batch.len() => return Ok(false),
            Self::Batch { batch, key, update } => {
                *key += usize::from(*update == batch.updates(*key).end);
                let at = std::mem::replace(update, *update + 1);
                Some(Update { key: batch.key(*key), row: batch.value(at), time: batch.time(at), diff: batch.diff(at) })
            }
        };
        if let Some(Update { key, row, time, diff }) = update.filter(|update| update.time > shard.as_of) {
            writer.push(Place { time, number: 0 }, (key, row, diff))?;
        }
        Ok(true)
    }
}

impl Reading {
    /// Emits the rows, or begins to evaluate them.
    fn take_rows(&self, mut rows: Rows, tally: &Tally, turn: &mut Turn) -> Option<Evaluation> {
        let is_negated = matches!(self, Self::Negated);
        if rows.iter().any(|(row, _)| row::is_error(row)) {
            for change in std::mem::take(&mut rows).changes() {
                let (row, diff) = (change.value(), change.diff);
                if !row::is_error(row) {
                    rows.push_keyed(change.key(), row, diff);
                } else if is_negated {
                    // The output is about to report only the difference from this error, which it has all the same.
                    tally.count_error(row, diff);
                    turn.output.row_or_error(row, diff.wrapping_neg());
                } else {
                    turn.output.row_or_error(row, diff);
                }
            }
        }
        self.take_batch(freshet_batch::Batch::Rows(rows), turn)
    }

    fn take_block(&self, block: &BlockColumns, rows: Selection, turn: &mut Turn) -> Result<Option<Evaluation>> {
        match self {
            Self::Through(linear) if linear.excludes(block) => Ok(None),
            Self::Through(linear) => linear.start_on(block, rows, turn.scratch.bindings).map(Some),
            _ => Ok(self.take_batch(freshet_batch::Batch::Columns(block.read(&rows)?), turn)),
        }
    }

    fn take_batch(&self, batch: freshet_batch::Batch, turn: &mut Turn) -> Option<Evaluation> {
        match self {
            _ if batch.is_empty() => {}
            Self::Through(linear) => return Some(linear.start(batch, turn.scratch.bindings)),
            Self::Negated => turn.output.forward(batch.negated()),
            Self::Rows => turn.output.forward(batch),
        }
        None
    }
}

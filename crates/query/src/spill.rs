//! Rows on the scratch disk, for the operators whose input does not fit in memory.

use std::fs::File;
use std::hash::BuildHasher;
use std::os::unix::fs::FileExt;

use foldhash::quality::RandomState;
use freshet_batch::{Batch, Column, Columns, Rows};
use freshet_value::{Error, Order, Result, SqlState};
use parking_lot::Mutex;

use crate::flow::{Emit, Flow, Scope};
use crate::runtime::Host;

/// Rows are written, and read back, so many at a time.
const FRAME_BYTES: usize = 32 << 10;
const PARTITIONS: usize = 32;
/// What is still too large after so many partitionings has too few distinct keys to gain by another.
pub(crate) const DEEPEST_PARTITION: usize = 3;

/// Gives an operator its rows, as often as it is asked: from its input, or from one of its partitions.
pub(crate) type Feed<'a> = dyn FnMut(Scope, &Emit) -> Flow + 'a;

/// Rows in the order in which they were added.
pub(crate) struct SpillFile<'a> {
    host: &'a dyn Host,
    /// Made when the first frame is full.
    file: Option<File>,
    /// Where each frame ends in the file.
    frame_ends: Vec<u64>,
    unwritten: Rows,
}

impl<'a> SpillFile<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        Self { host, file: None, frame_ends: Vec::new(), unwritten: Rows::new() }
    }

    /// Has `add` push a row.
    #[inline]
    pub fn add(&mut self, add: impl FnOnce(&mut Rows)) -> Result<()> {
        add(&mut self.unwritten);
        if self.unwritten.bytes() >= FRAME_BYTES { self.write_frame() } else { Ok(()) }
    }

    fn bytes(&self) -> u64 {
        self.frame_ends.last().copied().unwrap_or(0)
    }

    fn write_frame(&mut self) -> Result<()> {
        let (bytes, start) = (postcard::to_stdvec(&self.unwritten).map_err(Error::internal)?, self.bytes());
        if !self.host.claim_scratch(bytes.len()) {
            return Err(Error::new(SqlState::OUT_OF_MEMORY, "out of memory")
                .with_detail(
                    "The query's joins, groups and sorts need more than the replica's memory and scratch disk.",
                )
                .with_hint("Filter the rows earlier, add a LIMIT, or run the query on a larger cluster."));
        }
        self.frame_ends.push(start + bytes.len() as u64);
        self.unwritten.clear();
        let file = self.file.take().map_or_else(|| self.host.scratch_file(), Ok)?;
        Ok(self.file.insert(file).write_all_at(&bytes, start)?)
    }

    /// Nothing after the last. None is empty.
    pub fn frame(&self, number: usize) -> Result<Option<Rows>> {
        let Some((file, &end)) = self.file.as_ref().zip(self.frame_ends.get(number)) else {
            return Ok((number == self.frame_ends.len() && !self.unwritten.is_empty()).then(|| self.unwritten.clone()));
        };
        let start = number.checked_sub(1).map_or(0, |previous| self.frame_ends[previous]);
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        postcard::from_bytes(&bytes).map(Some).map_err(Error::internal)
    }

    /// A [`Feed`] of its rows.
    pub fn feed(&self, scope: Scope, emit: &Emit) -> Flow {
        for number in 0.. {
            let Some(rows) = self.frame(number)? else { break };
            scope.lane.tick(rows.len())?;
            emit(scope.lane, Batch::Rows(rows))?;
        }
        Ok(())
    }
}

impl Drop for SpillFile<'_> {
    fn drop(&mut self) {
        self.host.release_scratch(self.bytes() as usize);
    }
}

/// Shares rows out by a key, so that each part can be joined or grouped by itself.
#[derive(Default)]
pub(crate) struct Partitioner(RandomState);

impl Partitioner {
    /// The rows of `feed`. Those that are equal in the columns that `key` picks are in one part, which is the same for
    /// every call.
    pub fn split<'a>(
        &self,
        host: &'a dyn Host,
        feed: &mut Feed,
        scope: Scope,
        key: impl Fn(&Columns) -> &[Column] + Sync,
    ) -> Flow<Vec<SpillFile<'a>>> {
        let parts = Vec::from_iter((0..PARTITIONS).map(|_| Mutex::new(SpillFile::new(host))));
        feed(scope.for_sink(), &|_, batch| {
            let (columns, mut buffer) = (batch.into_columns(), Vec::new());
            for row in 0..columns.len {
                buffer.clear();
                key(&columns).iter().for_each(|column| column.push_key(row, Order::ASCENDING, &mut buffer));
                parts[self.0.hash_one(&buffer) as usize % PARTITIONS].lock().add(|rows| {
                    columns.push_row(row, rows.buffer());
                    rows.finish_row(columns.diffs.get(row));
                })?;
            }
            Ok(())
        })?;
        Ok(parts.into_iter().map(Mutex::into_inner).collect())
    }
}

//! Reading many runs as one: a merge that sums equal updates as it goes.
//!
//! Contents at a time, changes from a time and compaction are all this one merge, with different [`Times`].

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use freshet_value::{Diff, Result, Timestamp};

use crate::bound::Bound;
use crate::run_reader::RunReader;
use crate::{BlobStore, Part, Run, Update};

/// What a merge does with times.
#[derive(Clone, Copy)]
pub(crate) struct Times {
    /// Updates before this are left out.
    pub(crate) from: Timestamp,
    /// Updates after this are left out.
    pub(crate) through: Timestamp,
    /// Earlier times become this one.
    pub(crate) floor: Timestamp,
}

impl Times {
    pub(crate) const UNCHANGED: Self = Self { from: Timestamp::MIN, through: Timestamp::MAX, floor: Timestamp::MIN };

    #[inline]
    fn diff_of(&self, update: Update) -> Diff {
        if self.from <= update.time && update.time <= self.through { update.diff } else { 0 }
    }
}

/// A reader in the merge's heap, which has the least update on top.
struct Head {
    rank: u128,
    reader: Box<RunReader>,
}

impl Ord for Head {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank.cmp(&self.rank).then_with(|| other.reader.update().cmp(&self.reader.update()))
    }
}

impl PartialOrd for Head {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}

/// Reads consolidated updates with their times, in (key, row, time) order. Owns what it reads.
///
/// After an error, what it returns is incomplete.
pub struct Changes {
    heads: BinaryHeap<Head>,
    times: Times,
    end: Option<Bound>,
    /// The key and row last returned. They are copied, as summing them may have left their block behind.
    current: Vec<u8>,
}

impl Changes {
    pub(crate) fn open(runs: &[Run], blobs: &BlobStore, times: Times, part: Part) -> Result<Self> {
        let mut heads = Vec::new();
        for run in runs {
            let (earliest, latest) = run.times().into_inner();
            let (first_key, last_key) = run.key_bounds();
            if earliest <= times.through
                && latest >= times.from
                && part.meets_keys(first_key, last_key)
                && let Some(reader) = RunReader::open(run, blobs, &part.start, times.from)?
            {
                heads.push(Head { rank: reader.update().rank(), reader: Box::new(reader) });
            }
        }
        Ok(Self { heads: heads.into(), times, end: part.end, current: Vec::new() })
    }

    #[expect(clippy::should_implement_trait, reason = "an iterator cannot lend")]
    pub fn next(&mut self) -> Result<Option<Update<'_>>> {
        while let Some(head) = self.heads.peek() {
            let (first, rank) = (head.reader.update(), head.rank);
            if self.end.as_ref().is_some_and(|end| !end.is_above(first.key, first.row)) {
                break;
            }
            let (key_length, time) = (first.key.len(), first.time.max(self.times.floor));
            let mut diff = self.times.diff_of(first);
            self.current.clear();
            self.current.extend_from_slice(first.key);
            self.current.extend_from_slice(first.row);
            loop {
                self.move_least(RunReader::advance)?;
                let Some(head) = self.heads.peek().filter(|head| head.rank == rank) else { break };
                let next = head.reader.update();
                if next.time > time || (next.key, next.row) != self.current.split_at(key_length) {
                    break;
                }
                diff = diff.wrapping_add(self.times.diff_of(next));
            }
            if diff != 0 {
                let (key, row) = self.current.split_at(key_length);
                return Ok(Some(Update { key, row, time, diff }));
            }
        }
        Ok(None)
    }

    /// Moves the reader that has the least update. If it is still the least, that costs two integer comparisons.
    #[inline]
    fn move_least(&mut self, step: impl FnOnce(&mut RunReader) -> Result<bool>) -> Result<()> {
        if let Some(mut head) = self.heads.peek_mut() {
            if step(&mut head.reader)? {
                head.rank = head.reader.update().rank();
            } else {
                PeekMut::pop(head);
            }
        }
        Ok(())
    }
}

/// Reads the contents at one time, in (key, row) order. Owns what it reads.
///
/// After an error, what it returns is incomplete.
pub struct Cursor(Changes);

/// A key, a row, and how many times the row is present.
pub type CountedRow<'a> = (&'a [u8], &'a [u8], Diff);

impl Cursor {
    pub(crate) fn open(runs: &[Run], blobs: &BlobStore, time: Timestamp, part: Part) -> Result<Self> {
        Changes::open(runs, blobs, Times { from: Timestamp::MIN, through: time, floor: time }, part).map(Self)
    }

    /// The next (key, row, count) whose count is not zero.
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "an iterator cannot lend")]
    pub fn next(&mut self) -> Result<Option<CountedRow<'_>>> {
        Ok(self.0.next()?.map(|update| (update.key, update.row, update.diff)))
    }

    /// Skips the rows whose key is below `key`. Never moves back.
    pub fn seek(&mut self, key: &[u8]) -> Result<()> {
        while self.0.heads.peek().is_some_and(|head| head.reader.update().key < key) {
            self.0.move_least(|reader| reader.seek(key))?;
        }
        Ok(())
    }
}

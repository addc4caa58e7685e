//! Reading many runs as one: a merge that sums equal updates as it goes.
//!
//! Contents at a time, changes from a time and compaction are all this one merge, with different [`Times`].

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use freshet_value::{Diff, Result, Timestamp};

use crate::bound::Bound;
use crate::run_reader::RunReader;
use crate::updates::rank;
use crate::{BlobStore, Part, Run, Update};

/// How many rows [`Cursor::visit_some`] visits at most.
const VISITED_AT_ONCE: usize = 256;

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

    /// For reading the contents at `time`.
    pub(crate) fn at(time: Timestamp) -> Self {
        Self { from: Timestamp::MIN, through: time, floor: time }
    }

    /// The runs that may make a difference within `part`.
    pub(crate) fn relevant<'a>(self, runs: &'a [Run], part: &Part) -> impl Iterator<Item = &'a Run> {
        let cancelled = self.cancelled(runs);
        let is_relevant = move |(place, run): &(usize, &Run)| {
            let ((earliest, latest), (first_key, last_key)) = (run.times().into_inner(), run.key_bounds());
            !cancelled.contains(place)
                && earliest <= self.through
                && latest >= self.from
                && part.meets_keys(first_key, last_key)
        };
        runs.iter().enumerate().filter(is_relevant).map(|(_, run)| run)
    }

    /// The places of the runs that need not be read, since another is their negation and both fall at the floor.
    fn cancelled(&self, runs: &[Run]) -> Vec<usize> {
        let is_flat =
            |run: &Run| self.from <= *run.times().start() && *run.times().end() <= self.floor.min(self.through);
        let mut places = Vec::new();
        for (place, negated) in runs.iter().enumerate().filter(|(_, run)| run.is_negated() && is_flat(run)) {
            let is_match = |other: &usize| negated.cancels(&runs[*other]) && is_flat(&runs[*other]);
            if let Some(other) = (0..runs.len()).filter(is_match).find(|other| !places.contains(other)) {
                places.extend([place, other]);
            }
        }
        places
    }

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
    /// The reader that has the least update. It is kept out of the heap, since it often stays the least.
    least: Option<Head>,
    others: BinaryHeap<Head>,
    /// The update at which `least` stands has been returned.
    is_spent: bool,
    times: Times,
    /// After its rank.
    end: Option<(u128, Bound)>,
    /// The key and row of a sum. They are copied, as summing them may leave their block behind.
    current: Vec<u8>,
}

impl Changes {
    pub(crate) fn open(runs: &[Run], blobs: &BlobStore, times: Times, part: Part) -> Result<Self> {
        let mut heads = Vec::new();
        for run in times.relevant(runs, &part) {
            if let Some(reader) = RunReader::open(run, blobs, &part.start, times.from)? {
                heads.push(Head { rank: reader.update().rank(), reader: Box::new(reader) });
            }
        }
        let mut others = BinaryHeap::from(heads);
        let end = part.end.map(|end| (rank(&end.key, &end.row), end));
        Ok(Self { least: others.pop(), others, is_spent: false, times, end, current: Vec::new() })
    }

    #[inline]
    #[expect(clippy::should_implement_trait, reason = "an iterator cannot lend")]
    pub fn next(&mut self) -> Result<Option<Update<'_>>> {
        loop {
            self.leave_spent()?;
            let Some(Head { rank, reader }) = &self.least else { return Ok(None) };
            let first = reader.update();
            if self.end.as_ref().is_some_and(|(limit, end)| rank >= limit && !end.is_above(first.key, first.row)) {
                return Ok(None);
            }
            let (key_length, time) = (first.key.len(), first.time.max(self.times.floor));
            // Most updates are equal to no other, and are returned from where they lie.
            self.is_spent = reader.next_rank().is_some_and(|next| next != *rank)
                && self.others.peek().is_none_or(|other| other.rank != *rank);
            let diff = if self.is_spent { self.times.diff_of(first) } else { self.sum(time)? };
            if diff != 0 {
                let (key, row) = match self.least.as_ref().filter(|_| self.is_spent).map(|it| it.reader.update()) {
                    Some(update) => (update.key, update.row),
                    None => self.current.split_at(key_length),
                };
                return Ok(Some(Update { key, row, time, diff }));
            }
        }
    }

    /// Moves past the least update, which it leaves in `current`, and those that equal it up to `time`.
    fn sum(&mut self, time: Timestamp) -> Result<Diff> {
        let Some(head) = &self.least else { return Ok(0) };
        let (first, rank) = (head.reader.update(), head.rank);
        let (key_length, mut diff) = (first.key.len(), self.times.diff_of(first));
        self.current.clear();
        self.current.extend_from_slice(first.key);
        self.current.extend_from_slice(first.row);
        loop {
            self.move_least(RunReader::advance)?;
            let Some(head) = self.least.as_ref().filter(|head| head.rank == rank) else { return Ok(diff) };
            let next = head.reader.update();
            if next.time > time || (next.key, next.row) != self.current.split_at(key_length) {
                return Ok(diff);
            }
            diff = diff.wrapping_add(self.times.diff_of(next));
        }
    }

    #[inline]
    fn leave_spent(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_spent) { self.move_least(RunReader::advance) } else { Ok(()) }
    }

    /// Moves the reader that has the least update. If it is still the least, that costs one integer comparison.
    #[inline]
    fn move_least(&mut self, step: impl FnOnce(&mut RunReader) -> Result<bool>) -> Result<()> {
        let Some(least) = &mut self.least else { return Ok(()) };
        if !step(&mut least.reader)? {
            self.least = self.others.pop();
            return Ok(());
        }
        least.rank = least.reader.update().rank();
        if let Some(mut other) = self.others.peek_mut()
            && *other > *least
        {
            std::mem::swap(&mut *other, least);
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
        Changes::open(runs, blobs, Times::at(time), part).map(Self)
    }

    /// The next (key, row, count) whose count is not zero.
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "an iterator cannot lend")]
    pub fn next(&mut self) -> Result<Option<CountedRow<'_>>> {
        Ok(self.0.next()?.map(|update| (update.key, update.row, update.diff)))
    }

    /// Visits what the next few calls of [`Self::next`] would give, at a lower cost, since no other run is looked at
    /// while one stays the least. Returns false once there is nothing left.
    #[inline]
    pub fn visit_some(&mut self, mut visit: impl FnMut(CountedRow)) -> Result<bool> {
        self.0.leave_spent()?;
        let Changes { least: Some(least), others, is_spent, times, end, .. } = &mut self.0 else { return Ok(false) };
        let limits = [others.peek().map(|other| other.rank), end.as_ref().map(|(rank, _)| *rank)];
        let limit = limits.into_iter().flatten().fold(u128::MAX, u128::min);
        *is_spent = least.reader.visit_lone(limit, VISITED_AT_ONCE, |update| match times.diff_of(update) {
            0 => {}
            count => visit((update.key, update.row, count)),
        });
        Ok(*is_spent || self.next()?.map(visit).is_some())
    }

    /// Skips the rows whose key is below `key`. Never moves back.
    pub fn seek(&mut self, key: &[u8]) -> Result<()> {
        self.seek_bound(key, &[])
    }

    /// In a collection without keys, skips rows that are below `row`. Some that begin as it does may be left.
    pub fn seek_near(&mut self, row: &[u8]) -> Result<()> {
        self.seek_bound(&[], crate::bound::prefix(row))
    }

    fn seek_bound(&mut self, key: &[u8], row: &[u8]) -> Result<()> {
        self.0.leave_spent()?;
        while self.0.least.as_ref().map(|head| head.reader.update()).is_some_and(|it| (it.key, it.row) < (key, row)) {
            self.0.move_least(|reader| reader.seek(key, row))?;
        }
        Ok(())
    }
}

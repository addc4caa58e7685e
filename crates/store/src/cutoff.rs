//! The updates that remove a collection's expired rows.
//!
//! Whether an update has expired depends only on its row. So negating all that have, in whichever runs they are, takes
//! out exactly the expired rows that are present, whatever was deleted or changed before. A blob that has no others is
//! negated as it is, unread.

use std::collections::HashSet;
use std::ops::ControlFlow;

use freshet_value::{KeyRange, Result, Timestamp};

use crate::aging::{Ages, time_in};
use crate::cursor::Times;
use crate::{Aging, BlobStore, Difference, Part, Run, Snapshot, Sorter};

/// The rows whose time is before this one are to go.
pub struct Cutoff {
    column: usize,
    time: i64,
    /// These rows stay all the same.
    spared: HashSet<Vec<u8>>,
}

/// Without the blobs that are negated already.
fn live_runs(snapshot: &Snapshot) -> Vec<&Run> {
    Times::at(Timestamp::MAX).relevant(&snapshot.runs, &Part::default()).collect()
}

impl Cutoff {
    /// One for all the copies of a table. If a blob has expired only in part, it leaves the rows of that era for later.
    pub fn choose<'a>(aging: Aging, copies: impl Iterator<Item = &'a Snapshot>, blobs: &BlobStore) -> Result<Self> {
        let (column, time, spared) = (aging.column, aging.horizon(), HashSet::new());
        for run in copies.flat_map(live_runs) {
            if Ages::of(run, column, blobs)?.is_some_and(|ages| ages.least < time && time <= ages.greatest) {
                return Ok(Self { column, time: time.saturating_sub(time.rem_euclid(aging.era_micros())), spared });
            }
        }
        Ok(Self { column, time, spared })
    }

    /// What takes the rows out of the latest contents of `snapshot`. Only the runs' sum has a meaning.
    pub fn retractions(&self, snapshot: &Snapshot, blobs: &BlobStore) -> Result<Vec<Run>> {
        let (mut whole, mut mixed) = (Vec::new(), Snapshot::default());
        for run in live_runs(snapshot) {
            match Ages::of(run, self.column, blobs)? {
                Some(ages) if ages.greatest < self.time => whole.extend(run.negated()),
                Some(ages) if ages.least >= self.time => {}
                _ => mixed.runs.push(run.clone()),
            }
        }
        Ok([whole, self.corrections(&Snapshot::default(), &mixed, blobs)?].concat())
    }

    /// Leaves some rows out, from now on, and from the [`Self::retractions`] that have been found for each copy.
    pub fn spare<'a>(
        &mut self,
        rows: HashSet<Vec<u8>>,
        copies: impl Iterator<Item = &'a mut Vec<Run>>,
        blobs: &BlobStore,
    ) -> Result<()> {
        for runs in copies.filter(|_| !rows.is_empty()) {
            let mut retractions = Snapshot { runs: runs.clone() }.read_at(blobs, Timestamp::MAX, &KeyRange::all())?;
            let mut sorter = Sorter::new(blobs);
            while let Some((key, row, diff)) = retractions.next()? {
                rows.get(row).map_or(Ok(()), |row| sorter.push(key, row, -diff))?;
            }
            runs.extend(sorter.finish()?);
        }
        self.spared = rows;
        Ok(())
    }

    /// What must be added to the retractions of `earlier` to make them those of `later`.
    pub fn corrections(&self, earlier: &Snapshot, later: &Snapshot, blobs: &BlobStore) -> Result<Vec<Run>> {
        let mut sorter = Sorter::new(blobs);
        let _ =
            Difference::new(earlier, Timestamp::MAX, later).visit(blobs, &KeyRange::all(), |(key, row, diff)| {
                let has_expired = time_in(row, self.column) < self.time && !self.spared.contains(row);
                if has_expired { sorter.push(key, row, -diff) } else { Ok(()) }.map(ControlFlow::Continue)
            })?;
        sorter.finish()
    }
}

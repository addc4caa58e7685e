//! What a sink reads of its relation's history.

use std::ops::RangeInclusive;

use freshet_connect::sink::outbox::project;
use freshet_coordinator::History;
use freshet_store::BlobStore;
use freshet_value::{Diff, Error, KeyRange, Result, Timestamp, Type, row};

/// Rows have the sink's columns. Errors are left out.
pub struct Reading<'a> {
    pub blobs: &'a BlobStore,
    pub history: History,
}

/// The sink's columns, as a catalog has them.
pub struct Form {
    pub columns: Vec<usize>,
    pub types: Vec<Type>,
    /// Since when they have been so.
    pub since: Timestamp,
}

impl Reading<'_> {
    pub fn rows(
        &self,
        time: Timestamp,
        columns: &[usize],
        mut visit: impl FnMut(&[u8], Diff) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = self.history.snapshot.read_at(self.blobs, time, &KeyRange::all())?;
        while let Some((_, packed, count)) = cursor.next()? {
            if !row::is_error(packed) {
                visit(&row::pack(project(packed, columns)), count)?;
            }
        }
        Ok(())
    }

    pub fn changes(
        &self,
        times: RangeInclusive<Timestamp>,
        columns: &[usize],
        mut visit: impl FnMut(Timestamp, &[u8], Diff) -> Result<()>,
    ) -> Result<()> {
        let mut changes = self.history.snapshot.changes(self.blobs, *times.start())?;
        while !times.is_empty()
            && let Some(update) = changes.next()?
        {
            if times.contains(&update.time) && !row::is_error(update.row) {
                visit(update.time, &row::pack(project(update.row, columns)), update.diff)?;
            }
        }
        Ok(())
    }

    /// The last time up to which the changes after `time` can be given one by one: before the first error, and before
    /// the first time that a view never computed.
    pub fn clear_through(&self, time: Timestamp) -> Result<Timestamp> {
        let gaps = self.history.gaps.iter().filter(|gap| gap.end > time.next());
        let mut last = gaps.map(|gap| gap.start.previous()).fold(self.history.through, Timestamp::min);
        let mut changes = self.history.snapshot.changes(self.blobs, time.next())?;
        while let Some(update) = changes.next()?.filter(|update| may_precede_errors(update.row)) {
            last = if row::is_error(update.row) { last.min(update.time.previous()) } else { last };
        }
        Ok(last.max(time))
    }

    pub fn error_at(&self, time: Timestamp) -> Result<Option<Error>> {
        let mut cursor = self.history.snapshot.read_at(self.blobs, time, &KeyRange::all())?;
        while let Some((_, packed, _)) = cursor.next()?.filter(|(_, packed, _)| may_precede_errors(packed)) {
            if let Some(error) = row::as_error(packed) {
                return Ok(Some(error));
            }
        }
        Ok(None)
    }

    /// `time`, or if a view never computed that, the next time that it did.
    pub fn computed_from(&self, time: Timestamp) -> Timestamp {
        self.history.gaps.iter().filter(|gap| gap.contains(&time)).map(|gap| gap.end).fold(time, Timestamp::max)
    }
}

/// Errors sort before every row but the empty one.
fn may_precede_errors(packed: &[u8]) -> bool {
    packed.is_empty() || row::is_error(packed)
}

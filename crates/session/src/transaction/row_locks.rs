//! Locking the rows that a statement writes or selects FOR UPDATE, and running it again if they changed meanwhile.

use std::time::Duration;

use freshet_coordinator::{Extent, RowLock};
use freshet_store::{Run, Snapshot};
use freshet_value::{Id, KeyRange, Result, Timestamp};

use crate::transaction::Transaction;
use crate::watch::Watch;

/// A transaction that holds more takes only those that others hold.
pub const MAX_LOCKS: usize = 100_000;
/// A statement that is overtaken this often, without ever being made to wait, is left to fail at its commit.
const MAX_RERUNS: u32 = 8;

impl Transaction {
    /// Locks the rows that a statement is about to change in a table's collections: `all` of them, unless they are too
    /// many. False if it must be run again, which it never is if it `catches_up`.
    pub fn lock_changes(
        &mut self,
        changes: &[(Id, Vec<Run>)],
        all: Option<Vec<RowLock>>,
        catches_up: bool,
        watch: &mut Watch,
    ) -> Result<bool> {
        let all = all.filter(|_| self.locks.count() <= MAX_LOCKS);
        let (is_whole, mut wanted) = (all.is_some(), all.unwrap_or_default());
        if !is_whole {
            self.visit_contended(changes, |lock, _| wanted.push(lock))?;
        }
        // Statements that take their locks in one order do not deadlock.
        wanted.sort_unstable();
        wanted.dedup();
        let collections = Vec::from_iter(changes.iter().map(|(collection, _)| *collection).filter(|_| !catches_up));
        // A lone statement is run again anyway, if its commit fails.
        let reruns_scans = !self.lone && watch.reruns == 0;
        self.lock(&wanted, &collections, watch.settings().lock_timeout, reruns_scans, watch)
    }

    /// Visits those of the changes' locks that other transactions hold, each with its row.
    pub fn visit_contended(&self, changes: &[(Id, Vec<Run>)], mut visit: impl FnMut(RowLock, &[u8])) -> Result<()> {
        for (collection, runs) in changes {
            let contended = self.locks.contended(*collection);
            let changes = Snapshot { runs: if contended.is_empty() { Vec::new() } else { runs.clone() } };
            let mut rows = changes.read_at(self.coordinator.store.blobs(), Timestamp::MAX, &KeyRange::all())?;
            while let Some((key, packed, diff)) = rows.next()? {
                let lock = RowLock::of_change(*collection, key, packed, diff).filter(|lock| contended.contains(lock));
                lock.into_iter().for_each(|lock| visit(lock, packed));
            }
        }
        Ok(())
    }

    /// False if what the statement read of `collections` has changed, so that it is to be run again on the latest rows.
    pub fn lock(
        &mut self,
        wanted: &[RowLock],
        collections: &[Id],
        timeout: Option<Duration>,
        reruns_scans: bool,
        watch: &mut Watch,
    ) -> Result<bool> {
        // Those who hold the locks may be waiting for the reservation.
        if watch.reservation.is_some() || wanted.is_empty() {
            return Ok(true);
        }
        let has_waited = self.locks.acquire(wanted, timeout, watch)?;
        let may_be_rerun = has_waited || watch.reruns < MAX_RERUNS;
        let is_current = self.reads.is_statement_current(&self.coordinator, |read| {
            may_be_rerun
                && collections.contains(&read.table)
                && (has_waited || reruns_scans || !matches!(read.extent, Extent::Whole))
        })?;
        if !is_current {
            watch.reruns += u32::from(!has_waited);
            self.leave_time();
        }
        Ok(is_current)
    }
}

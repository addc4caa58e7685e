//! Letting a long statement commit on a busy table, without holding its writers up.
//!
//! An UPDATE, a DELETE or an ALTER TABLE that treats each row by itself need not start again when others have changed
//! the table. It does its work for the rows that have come, and undoes it for those that have gone. Once few are left,
//! other writers wait for the last of them.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::Entry;
use freshet_coordinator::{CommitRequest, Extent, Seen, TableRead};
use freshet_store::{Difference, Snapshot, Sorter};
use freshet_value::{Diff, Id, KeyRange, Result, Timestamp};

use crate::transaction::{Transaction, as_conflict};
use crate::watch::Watch;

/// Other writers wait for the round after one that was as quick as this, or after so many rounds.
const QUICK_ROUND: Duration = Duration::from_millis(30);
const MAX_ROUNDS: u32 = 12;
/// They are let go on if a merge has made the round's changes costlier to find than reading so many updates.
const CHEAP_DIFFERENCE: usize = 100_000;
/// How long the transactions that have rows of the table locked are given to end. Those that take longer lose.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// Whether the statement commits by itself, and others may write the table until it does.
pub fn may_catch_up(transaction: &Transaction, table: &Entry, watch: &Watch) -> bool {
    transaction.lone && watch.reservation.is_none() && !transaction.is_private(table.id)
}

/// A table as the running statement has read it.
pub fn seen_by_statement(transaction: &Transaction, table: Id) -> Option<Seen> {
    transaction.reads.seen(table).or_else(|| transaction.hold.as_ref().map(|_| transaction.committed(table)))
}

/// For a statement that has staged its changes, having read only `table`, as `seen`. `redo` stages those that some
/// rows call for, with their counts multiplied by a sign.
pub fn catch_up(
    transaction: &mut Transaction,
    table: &Arc<Entry>,
    mut seen: Seen,
    watch: &mut Watch,
    mut redo: impl FnMut(&mut Transaction, Snapshot, Diff, &mut Watch) -> Result<()>,
) -> Result<()> {
    if transaction.reads.is_statement_current(&transaction.coordinator, |_| true)? {
        return Ok(());
    }
    let (coordinator, locks) = (transaction.coordinator.clone(), transaction.locks.count());
    for round in 1.. {
        let began = Instant::now();
        let latest = coordinator.latest(table, &[table.id])?.pop().unwrap_or_default();
        transaction.leave_time();
        let read = TableRead { table: table.id, time: Timestamp::MAX, version: latest.version, extent: Extent::Whole };
        transaction.reads.record(read);

        let blobs = coordinator.store.blobs();
        let mut sorters = [Sorter::new(blobs), Sorter::new(blobs)];
        let difference = Difference::new(&seen.snapshot, seen.time, &latest.snapshot);
        if difference.cost() > CHEAP_DIFFERENCE && round <= MAX_ROUNDS {
            watch.reservation = None;
            transaction.locks.truncate(locks);
        }
        let _ = difference.visit(blobs, &KeyRange::all(), |(key, row, diff)| {
            sorters[usize::from(diff > 0)].push(key, row, diff.abs()).map(ControlFlow::Continue)
        })?;
        for (sorter, sign) in sorters.into_iter().zip([-1, 1]) {
            // A key may look taken until the changes of the next round are in.
            redo(transaction, Snapshot { runs: sorter.finish()? }, sign, watch).map_err(as_conflict)?;
        }
        transaction.changes.writes.iter_mut().for_each(|(id, write)| write.check_keys_early(*id, &coordinator));
        seen = latest;
        if watch.reservation.is_some() {
            break;
        }
        if began.elapsed() <= QUICK_ROUND || round >= MAX_ROUNDS {
            transaction.locks.close_gate(table.id, DRAIN_TIMEOUT, watch)?;
            watch.reservation = Some(coordinator.reservations.reserve(
                table.written_collections().into_iter().collect(),
                Default::default(),
                watch,
            )?);
            // The commits that were on their way are before this one.
            coordinator.commit(CommitRequest::default(), watch)?;
        }
    }
    Ok(())
}

//! The time at which a transaction reads, and what it remembers of each read.

use std::collections::BTreeMap;

use freshet_catalog::builtin::postgres::is_computed;
use freshet_coordinator::{Extent, Hold, Read, ReadRequest, Seen, TableRead, When, conflict};
use freshet_expr::Context;
use freshet_plan::Source;
use freshet_value::{Id, KeyRange, Result, Timestamp};

use crate::limits::Limits;
use crate::planning::planner::Planned;
use crate::transaction::{Transaction, as_conflict};
use crate::watch::Watch;

/// What a statement's rows are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Reading,
    Writing,
    /// Writing a table that no other session can see.
    WritingPrivately,
}

/// What a statement reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Only ranges of tables' keys. Those can be checked without a time.
    Keys,
    Rows,
    /// Also `mz_now()`.
    Clock,
}

impl Transaction {
    pub fn purpose_of_writing(&self, table: Id) -> Purpose {
        if self.is_private(table) { Purpose::WritingPrivately } else { Purpose::Writing }
    }

    /// Reads the committed ones among `sources`, giving the transaction its time if it needs one.
    pub fn read(
        &mut self,
        sources: &[Source],
        reach: Reach,
        purpose: Purpose,
        watch: &mut Watch,
    ) -> Result<Option<Read>> {
        let (reads_clock, writes) = (reach == Reach::Clock, purpose != Purpose::Reading);
        let is_committed =
            |it: &Source| self.is_committed(it.id()) && !is_computed(it.id()) && !self.returned.contains_key(&it.id());
        let sources: Vec<_> = sources.iter().copied().filter(is_committed).collect();
        if sources.is_empty() && !reads_clock {
            return Ok(Some(Read::nothing()));
        }
        let may_be_stale = watch.settings().stale_reads && !writes && self.changes.writes.is_empty();
        // A time has to be closed, which a busy server can do only a thousand times a second. A writer can do without:
        // it could not commit anyway once what it has read has changed.
        let is_writer = purpose == Purpose::Writing || self.locks.count() > 0;
        let needs_time = match self.lone {
            true => writes && reach != Reach::Keys,
            false => !(is_writer && reach == Reach::Keys && self.reads.is_small()),
        };
        let request = ReadRequest {
            sources: &sources,
            when: self.hold.as_ref().map_or(if may_be_stale { When::Available } else { When::Latest }, Hold::when),
            for_transaction: needs_time,
            reads_clock,
            tracks_tables: writes || !self.lone,
            catalog: self.changes.draft.base(),
        };
        let Some(mut read) = self.coordinator.read(&request, watch)? else {
            self.has_outlived_an_index(&sources);
            return Ok(None);
        };
        if let Some(hold) = read.transaction_hold.take() {
            self.fix_time(hold)?;
        } else if self.hold.is_none() {
            self.check_earlier_reads()?;
        }
        Ok(Some(read))
    }

    /// Whether an index among `sources` no longer has the transaction's time. Its plans do without those from now on.
    pub fn has_outlived_an_index(&mut self, sources: &[Source]) -> bool {
        let outlived = self.time().map(|time| self.coordinator.outlived(sources, time)).unwrap_or_default();
        self.outlived.extend(&outlived);
        !outlived.is_empty()
    }

    /// Gives the transaction its time now, so that its catalog no longer changes under the statement.
    pub fn pin(&mut self, watch: &mut Watch) -> Result<Timestamp> {
        loop {
            if let Some(time) = self.time() {
                return Ok(time);
            }
            self.refresh_catalog()?;
            let catalog = self.changes.draft.base();
            let request = ReadRequest {
                sources: &[],
                when: When::Latest,
                for_transaction: true,
                reads_clock: false,
                tracks_tables: false,
                catalog,
            };
            if let Some(hold) = self.coordinator.read(&request, watch)?.and_then(|read| read.transaction_hold) {
                self.fix_time(hold)?;
            }
        }
    }

    /// Does the same for a statement that is planned already. False if it must be planned again.
    pub fn pin_as_planned(&mut self, watch: &mut Watch) -> Result<bool> {
        let planned_with = self.catalog().clone();
        self.pin(watch).map(|_| std::sync::Arc::ptr_eq(&planned_with, self.catalog()))
    }

    /// Has the transaction remember which rows of the tables among `stored` the plan reads. For some of them, `scanned`
    /// says which it did read.
    pub fn record_reads(
        &mut self,
        planned: &Planned,
        stored: BTreeMap<Id, Seen>,
        mut scanned: BTreeMap<Id, Vec<KeyRange>>,
        context: &Context,
        limits: &Limits,
    ) -> Result<()> {
        for (table, seen) in stored {
            let catalog = self.catalog();
            if catalog.get(catalog.table_of(table)).is_none_or(|entry| entry.relation.is_some()) {
                continue;
            }
            let ranges =
                scanned.remove(&table).map_or_else(|| planned.key_ranges(table, context, limits), |it| Ok(Some(it)))?;
            let (time, version) = (seen.time, seen.version);
            let extent = match ranges {
                Some(ranges) => Extent::Keys(seen, ranges),
                None if self.hold.is_none() => Extent::Whole,
                None => limits.evaluate(|| self.extent(planned, (Source::Stored(table), seen), context))?,
            };
            self.reads.record(TableRead { table, time, version, extent });
        }
        Ok(())
    }

    /// To be called when a statement reads a later state than the earlier ones did.
    fn check_earlier_reads(&mut self) -> Result<()> {
        if self.reads.are_earlier_current(&self.coordinator)? { Ok(()) } else { Err(conflict("update")) }
    }

    /// Gives the transaction its time. The keys that it wrote before must still be unique then.
    fn fix_time(&mut self, hold: Hold) -> Result<()> {
        self.hold = Some(hold);
        self.check_earlier_reads()?;
        for (id, write) in &self.changes.writes {
            let seen = self.committed(*id);
            if let Some(table) = write.table.as_ref().filter(|_| !write.is_checked_at(seen.version)) {
                self.check_keys(table, *id, &seen, &write.runs).map_err(as_conflict)?;
            }
        }
        Ok(())
    }

    /// A table as others have left it: at the transaction's time, or else now.
    pub fn committed(&self, id: Id) -> Seen {
        self.coordinator.table(id, self.time().unwrap_or(Timestamp::MAX))
    }
}

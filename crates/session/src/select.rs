//! Running a one-shot plan: in the session if it is trivial, or small and over borrowed indexes; else on a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_catalog::builtin::postgres::is_computed;
use freshet_catalog::{Catalog, DATABASE};
use freshet_coordinator::settings::{SETTINGS, Values};
use freshet_coordinator::{Extent, Hold, Read, ReadRequest, RemoteQuery, Seen, TableRead, Target, When, hull};
use freshet_expr::{Context, Env};
use freshet_plan::{KeyReads, Source};
use freshet_protocol::Query;
use freshet_query::StoredSources;
use freshet_store::Snapshot;
use freshet_value::{Arena, Id, KeyRange, Result, Row, Timestamp};

use crate::Session;
use crate::limits::Limits;
use crate::local::{self, LocalAnswer};
use crate::placement::Planned;
use crate::stream::Stream;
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

/// What expressions know of a session, for as long as its catalog and its settings last.
pub struct Described {
    catalog: Arc<Catalog>,
    settings: Arc<Values>,
    session: Arc<freshet_expr::Session>,
}

impl Session {
    pub(crate) fn purpose_of_writing(&self, table: Id) -> Purpose {
        if self.transaction.is_private(table) { Purpose::WritingPrivately } else { Purpose::Writing }
    }

    /// What expressions may read. Describing the session costs something, so it is done only `with_session`.
    pub(crate) fn context(&self, parameters: Row, with_session: bool) -> Context {
        let describe = || {
            Arc::new(freshet_expr::Session {
                user: self.transaction.catalog().name(self.role()).into(),
                session_user: self.transaction.catalog().name(self.user).into(),
                database: DATABASE.into(),
                schemas: self.names().existing().map(|schema| schema.name().to_owned()).collect(),
                backend_pid: self.registration.key.process,
                settings: SETTINGS.iter().map(|it| (it.name.to_lowercase(), self.shown(it))).collect(),
                ..Default::default()
            })
        };
        let (catalog, settings, mut described) = (self.transaction.catalog(), self.settings(), self.described.lock());
        let session = with_session.then(|| {
            described.take_if(|it| !Arc::ptr_eq(&it.catalog, catalog) || !Arc::ptr_eq(&it.settings, settings));
            let new = || Described { catalog: catalog.clone(), settings: settings.clone(), session: describe() };
            described.get_or_insert_with(new).session.clone()
        });
        let session = session.unwrap_or_default();
        Context {
            zone: self.time_zone().clone(),
            now: self.transaction.began.unwrap_or(0),
            mz_now: None,
            parameters: parameters.into(),
            session,
        }
    }

    /// Nothing if the catalog has changed, so that the statement must be planned again.
    pub(crate) fn select(
        &mut self,
        planned: &Planned,
        parameters: &Row,
        purpose: Purpose,
        watch: &mut Watch,
    ) -> Result<Option<Stream>> {
        let is_by_key = |source: &Source| matches!(planned.key_reads.get(&source.id()), Some(KeyReads::Ranges(_)));
        let reach = match planned.reads_clock {
            true => Reach::Clock,
            false if planned.sources.iter().all(is_by_key) => Reach::Keys,
            false => Reach::Rows,
        };
        let Some(read) = self.read(&planned.sources, reach, purpose, watch)? else { return Ok(None) };
        let writes = purpose != Purpose::Reading;
        let Read { time, stored, indexes, upstream, hold, .. } = read;
        let mut context = self.context_for(planned, parameters, writes);
        context.mz_now = planned.reads_clock.then_some(time);

        for (source, table, seen) in upstream {
            let (time, version) = (seen.time, seen.version);
            let extent = match self.indexed_table(source.id()) == Some(table) {
                true => watch.limits.evaluate(|| self.extent(planned, (source, seen), &context))?,
                false => Extent::Whole,
            };
            self.transaction.reads.record(TableRead { table, time, version, extent });
        }
        let (mut snapshots, live_keys) = self.snapshots(planned, &stored);
        let tracked = if writes || !self.transaction.lone { stored } else { BTreeMap::new() };
        if planned.cluster.is_none() {
            let blobs = self.coordinator.store.blobs();
            let sources = StoredSources { blobs, time, snapshots: &snapshots, live_keys: &live_keys };
            let answer = local::run(&planned.plan, (&context, parameters), sources, watch);
            // A statement that fails may have failed on what it read.
            let (rows, scanned) = match answer {
                Ok(None) => (None, BTreeMap::new()),
                Ok(Some(LocalAnswer { rows, scanned })) => (Some(Ok(rows)), scanned),
                Err(error) => (Some(Err(error)), BTreeMap::new()),
            };
            if let Some(rows) = rows {
                self.record_reads(planned, tracked, scanned, &context, &watch.limits)?;
                let rows = rows?;
                return self.assign(&context, watch).map(|()| Some(Stream::of(rows)));
            }
        }
        self.record_reads(planned, tracked, BTreeMap::new(), &context, &watch.limits)?;
        for (id, snapshot) in &mut snapshots {
            if let Some(ranges) = key_ranges(planned, *id, &context, &watch.limits)? {
                *snapshot = snapshot.narrowed(&ranges);
            }
        }
        for (index, _) in &indexes {
            snapshots.extend(watch.limits.evaluate(|| self.overlay(*index))?.map(|changes| (*index, changes)));
        }

        let cluster = planned.cluster.map_or_else(|| self.cluster_for(&planned.sources, &planned.named), Ok)?;
        if !self.coordinator.has_room_for(cluster, snapshots.values().map(Snapshot::memory_bytes).sum()) {
            for snapshot in snapshots.values_mut() {
                *snapshot = snapshot.spilled(self.coordinator.store.blobs(), Timestamp::MIN)?;
            }
        }
        let is_own = self.transaction.catalog().name(cluster) == self.settings().cluster;
        let replica = Some(self.settings().replica.clone()).filter(|name| is_own && !name.is_empty());
        let target = Target { cluster, replica };
        let borrow = || target.borrow(&self.coordinator, &indexes, time);
        let borrowed = (snapshots.is_empty() && !indexes.is_empty()).then(borrow).flatten();
        if let Some(rows) = borrowed.and_then(|borrowed| borrowed.run(&planned.plan, &context)) {
            return Ok(Some(Stream::of(rows)));
        }
        let (plan, stored) = (planned.plan.clone(), snapshots.into_iter().collect());
        let query = Query { plan, context, time, stored, live_keys, indexes };
        Ok(Some(Stream::remote(RemoteQuery::new(self.coordinator.clone(), target, query, hold)?)))
    }

    pub(crate) fn context_for(&self, planned: &Planned, parameters: &Row, writes: bool) -> Context {
        let mut context = self.context(parameters.clone(), planned.reads_session);
        if planned.reads_session {
            self.inform(&mut context, planned, writes);
        }
        context
    }

    /// The stored collections as the transaction sees them, and the keys outside which some have only deleted rows.
    fn snapshots(
        &self,
        planned: &Planned,
        stored: &BTreeMap<Id, Seen>,
    ) -> (BTreeMap<Id, Snapshot>, BTreeMap<Id, KeyRange>) {
        let (mut snapshots, mut live_keys) = (BTreeMap::new(), BTreeMap::new());
        for id in planned.key_reads.keys() {
            let Seen { mut snapshot, live_keys: committed, .. } = stored.get(id).cloned().unwrap_or_default();
            let mut own = Snapshot { runs: self.transaction.own_runs(*id) };
            own.runs.extend(self.computed_rows(*id));
            live_keys
                .extend(committed.map(|keys| (*id, if own.is_empty() { keys } else { hull(&keys, &own.key_range()) })));
            snapshot.runs.append(&mut own.runs);
            snapshots.insert(*id, snapshot);
        }
        (snapshots, live_keys)
    }

    /// Has the transaction remember which rows of the tables among `stored` the plan reads. For some of them, `scanned`
    /// says which it did read.
    fn record_reads(
        &mut self,
        planned: &Planned,
        stored: BTreeMap<Id, Seen>,
        mut scanned: BTreeMap<Id, Vec<KeyRange>>,
        context: &Context,
        limits: &Limits,
    ) -> Result<()> {
        for (table, seen) in stored {
            let catalog = self.transaction.catalog();
            if catalog.get(catalog.table_of(table)).is_none_or(|entry| entry.relation.is_some()) {
                continue;
            }
            let ranges = scanned
                .remove(&table)
                .map_or_else(|| key_ranges(planned, table, context, limits), |it| Ok(Some(it)))?;
            let (time, version) = (seen.time, seen.version);
            let extent = match ranges {
                Some(ranges) => Extent::Keys(seen, ranges),
                None if self.transaction.hold.is_none() => Extent::Whole,
                None => limits.evaluate(|| self.extent(planned, (Source::Stored(table), seen), context))?,
            };
            self.transaction.reads.record(TableRead { table, time, version, extent });
        }
        Ok(())
    }

    /// Reads the committed ones among `sources`, giving the transaction its time if it needs one.
    pub(crate) fn read(
        &mut self,
        sources: &[Source],
        reach: Reach,
        purpose: Purpose,
        watch: &mut Watch,
    ) -> Result<Option<Read>> {
        let (transaction, reads_clock, writes) =
            (&self.transaction, reach == Reach::Clock, purpose != Purpose::Reading);
        let is_committed = |source: &Source| transaction.is_committed(source.id()) && !is_computed(source.id());
        let sources: Vec<_> = sources.iter().copied().filter(is_committed).collect();
        if sources.is_empty() && !reads_clock {
            return Ok(Some(Read::nothing()));
        }
        let may_be_stale = self.settings().stale_reads && !writes && transaction.changes.writes.is_empty();
        // A time has to be closed, which a busy server can do only a thousand times a second. A writer can do without: it
        // could not commit anyway once what it has read has changed.
        let is_writer = purpose == Purpose::Writing || transaction.locks.count() > 0;
        let needs_time = match transaction.lone {
            true => writes && reach != Reach::Keys,
            false => !(is_writer && reach == Reach::Keys && transaction.reads.is_small()),
        };
        let request = ReadRequest {
            sources: &sources,
            when: transaction
                .hold
                .as_ref()
                .map_or(if may_be_stale { When::Available } else { When::Latest }, Hold::when),
            for_transaction: needs_time,
            reads_clock,
            tracks_tables: writes || !transaction.lone,
            catalog: transaction.changes.draft.base(),
        };
        let Some(mut read) = self.coordinator.read(&request, watch)? else {
            self.has_outlived_an_index(&sources);
            return Ok(None);
        };
        if let Some(hold) = read.transaction_hold.take() {
            self.fix_time(hold)?;
        } else if self.transaction.hold.is_none() {
            self.check_earlier_reads()?;
        }
        Ok(Some(read))
    }

    /// Whether an index among `sources` no longer has the transaction's time. Its plans do without those from now on.
    pub(crate) fn has_outlived_an_index(&mut self, sources: &[Source]) -> bool {
        let outlived = self.transaction.time().map(|time| self.coordinator.outlived(sources, time)).unwrap_or_default();
        self.transaction.outlived.extend(&outlived);
        !outlived.is_empty()
    }

    /// Gives the transaction its time now, so that its catalog no longer changes under the statement.
    pub(crate) fn pin(&mut self, watch: &mut Watch) -> Result<Timestamp> {
        loop {
            if let Some(time) = self.transaction.time() {
                return Ok(time);
            }
            self.refresh_catalog()?;
            let catalog = self.transaction.changes.draft.base();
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
}

/// The ranges of a stored collection's keys that the plan keeps to, if the statement's context fixes them.
fn key_ranges(planned: &Planned, id: Id, context: &Context, limits: &Limits) -> Result<Option<Vec<KeyRange>>> {
    let Some(KeyReads::Ranges(bounds)) = planned.key_reads.get(&id) else { return Ok(None) };
    // Bounds that fail to evaluate fail the plan too, if it gets that far.
    limits.evaluate(|| Ok(freshet_query::key_ranges(bounds, &Env::new(context, &Arena::new())).ok()))
}

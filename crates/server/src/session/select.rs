//! Running a one-shot plan: in the session if it is trivial, or small and over borrowed indexes; else on a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_catalog::DATABASE;
use freshet_catalog::builtin::postgres::is_computed;
use freshet_compute::protocol::Query;
use freshet_expr::{Context, Env};
use freshet_plan::{KeyReads, Source};
use freshet_query::{Rows, StoredSources};
use freshet_store::Snapshot;
use freshet_value::{Arena, Id, Result, Row, Timestamp, allowance};

use super::Session;
use super::leash::Leash;
use super::placement::Planned;
use super::stream::Stream;
use super::watch::Watch;
use crate::coordinator::{Read, ReadRequest, RemoteQuery, Seen, TableRead, Target, When};
use crate::settings::SETTINGS;

impl Session {
    /// What expressions may read. Describing the session costs something, so it is done only `with_session`.
    pub(super) fn context(&self, parameters: Row, with_session: bool) -> Context {
        let describe = || freshet_expr::Session {
            user: self.transaction.catalog().name(self.role()).into(),
            session_user: self.transaction.catalog().name(self.user).into(),
            database: DATABASE.into(),
            schemas: self.names().existing().map(|schema| schema.name().to_owned()).collect(),
            backend_pid: self.registration.key.process,
            settings: SETTINGS.iter().map(|it| (it.name.to_lowercase(), self.shown(it))).collect(),
            ..Default::default()
        };
        let session = Arc::new(if with_session { describe() } else { Default::default() });
        Context {
            zone: self.time_zone().clone(),
            now: self.transaction.began.unwrap_or(0),
            mz_now: None,
            parameters: parameters.into(),
            session,
        }
    }

    /// Nothing if the catalog has changed, so that the statement must be planned again.
    pub(super) fn select(
        &mut self,
        planned: &Planned,
        parameters: &Row,
        writes: bool,
        watch: &mut Watch,
    ) -> Result<Option<Stream>> {
        let Some(read) = self.read(&planned.sources, planned.reads_clock, writes, watch)? else { return Ok(None) };
        let Read { time, stored, indexes, upstream, hold } = read;
        let mut context = self.context(parameters.clone(), planned.reads_session);
        context.mz_now = planned.reads_clock.then_some(time);
        if planned.reads_session {
            self.inform(&mut context, planned, writes);
        }

        upstream.into_iter().for_each(|read| self.transaction.record_read(read));
        let snapshots = self.snapshots(planned, stored, &context, writes, &watch.leash)?;

        let Some(cluster) = planned.cluster else {
            let (sources, mut rows) =
                (StoredSources { blobs: self.coordinator.store.blobs(), time, snapshots: &snapshots }, Rows::new());
            watch.interruptible(|interrupt| {
                freshet_query::run(&planned.plan, &context, &sources, interrupt, &mut |row, count| {
                    rows.push(row, count);
                    allowance::check_bytes(rows.bytes())
                })
            })?;
            self.assign(&context, watch)?;
            return Ok(Some(Stream::of(rows)));
        };
        let is_own = self.transaction.catalog().name(cluster) == self.settings().cluster;
        let replica = Some(self.settings().replica.clone()).filter(|name| is_own && !name.is_empty());
        let target = Target { cluster, replica };
        let borrow = || self.coordinator.borrow(&target, &indexes, time);
        let borrowed = (snapshots.is_empty() && !indexes.is_empty()).then(borrow).flatten();
        if let Some(rows) = borrowed.and_then(|borrowed| borrowed.run(&planned.plan, &context)) {
            return Ok(Some(Stream::of(rows)));
        }
        let query =
            Query { plan: planned.plan.clone(), context, time, stored: snapshots.into_iter().collect(), indexes };
        Ok(Some(Stream::remote(RemoteQuery::new(self.coordinator.clone(), target, query, hold)?)))
    }

    /// The stored collections as the transaction sees them. It remembers which of a table's rows it has read.
    fn snapshots(
        &mut self,
        planned: &Planned,
        mut stored: BTreeMap<Id, Seen>,
        context: &Context,
        writes: bool,
        leash: &Leash,
    ) -> Result<BTreeMap<Id, Snapshot>> {
        let tracked = writes || !self.transaction.lone;
        let mut snapshots = BTreeMap::new();
        for (id, keys) in &planned.key_reads {
            let seen = stored.remove(id);
            let is_table = self.transaction.catalog().get(*id).is_some_and(|entry| entry.relation.is_none());
            let ranges = match keys {
                // Bounds that fail to evaluate fail the plan too, if it gets that far.
                KeyReads::Ranges(bounds) if tracked || planned.cluster.is_some() => {
                    leash.evaluate(|| Ok(freshet_query::key_ranges(bounds, &Env::new(context, &Arena::new())).ok()))?
                }
                _ => None,
            };
            if let Some(seen) = seen.as_ref().filter(|_| tracked && is_table) {
                let by_key = ranges.clone().map(|ranges| (seen.clone(), ranges));
                self.transaction.record_read(TableRead { table: *id, version: seen.version, by_key });
            }
            let mut snapshot = seen.unwrap_or_default().snapshot;
            snapshot.runs.extend(self.transaction.own_runs(*id));
            snapshot.runs.extend(self.computed_rows(*id));
            if let Some(ranges) = ranges.filter(|_| planned.cluster.is_some()) {
                snapshot = snapshot.narrowed(&ranges);
            }
            snapshots.insert(*id, snapshot);
        }
        Ok(snapshots)
    }

    /// Reads the committed ones among `sources`, giving the transaction its time if it needs one.
    pub(super) fn read(
        &mut self,
        sources: &[Source],
        reads_clock: bool,
        writes: bool,
        watch: &mut Watch,
    ) -> Result<Option<Read>> {
        let transaction = &self.transaction;
        let is_committed = |source: &Source| transaction.is_committed(source.id()) && !is_computed(source.id());
        let sources: Vec<_> = sources.iter().copied().filter(is_committed).collect();
        if sources.is_empty() && !reads_clock {
            return Ok(Some(Read::nothing()));
        }
        let may_be_stale = self.settings().stale_reads && !writes && transaction.changes.writes.is_empty();
        let request = ReadRequest {
            sources: &sources,
            when: transaction.time().map_or(if may_be_stale { When::Available } else { When::Latest }, When::At),
            for_transaction: !transaction.lone,
            reads_clock,
            tracks_tables: writes || !transaction.lone,
            catalog: transaction.changes.draft.base(),
        };
        let Some(mut read) = self.coordinator.read(&request, watch)? else { return Ok(None) };
        if let Some(hold) = read.hold.take_if(|_| !self.transaction.lone) {
            self.fix_time(hold)?;
        }
        Ok(Some(read))
    }

    /// Gives the transaction its time now, so that its catalog no longer changes under the statement.
    pub(super) fn pin(&mut self, watch: &mut Watch) -> Result<Timestamp> {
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
            if let Some(hold) = self.coordinator.read(&request, watch)?.and_then(|read| read.hold) {
                self.fix_time(hold)?;
            }
        }
    }
}

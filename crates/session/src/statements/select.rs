//! Running a one-shot plan: in the session if it is trivial, or small and over borrowed indexes; else on a cluster.

use std::collections::BTreeMap;

use freshet_coordinator::{Extent, Read, RemoteQuery, Seen, TableRead, Target, hull};
use freshet_expr::Context;
use freshet_plan::{KeyReads, Source};
use freshet_protocol::Query;
use freshet_query::StoredSources;
use freshet_store::Snapshot;
use freshet_value::{Id, KeyRange, Result, Row, Timestamp};

use crate::Session;
use crate::introspection::{computed_rows, inform};
use crate::planning::planner::Planned;
use crate::statements::as_of;
use crate::statements::local::{self, LocalAnswer};
use crate::stream::Stream;
use crate::transaction::{Purpose, Reach};
use crate::watch::Watch;

/// Nothing if the catalog has changed, so that the statement must be planned again.
pub fn select(
    session: &mut Session,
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
    let views = &planned.suspendable;
    let need = (!views.is_empty()).then(|| session.coordinator.need_views(views, watch)).transpose()?;
    let read = match &planned.as_of {
        Some(time) => as_of::read(session, planned, time.evaluate(session, parameters, watch)?, watch)?,
        None => session.transaction.read(&planned.sources, reach, purpose, watch)?,
    };
    let Some(read) = read else { return Ok(None) };
    let writes = purpose != Purpose::Reading;
    let Read { time, stored, indexes, upstream, hold, .. } = read;
    let mut context = context_for(session, planned, parameters, writes);
    context.mz_now = planned.reads_clock.then_some(time);

    for (source, table, seen) in upstream {
        let (time, version) = (seen.time, seen.version);
        let extent = match session.transaction.indexed_table(source.id()) == Some(table) {
            true => watch.limits.evaluate(|| session.transaction.extent(planned, (source, seen), &context))?,
            false => Extent::Whole,
        };
        session.transaction.reads.record(TableRead { table, time, version, extent });
    }
    let (mut snapshots, live_keys) = snapshots(session, planned, &stored);
    let is_tracked = (writes || !session.transaction.lone) && planned.as_of.is_none();
    let tracked = if is_tracked { stored } else { BTreeMap::new() };
    if planned.cluster.is_none() {
        let blobs = session.coordinator.store.blobs();
        let sources = StoredSources { blobs, time, snapshots: &snapshots, live_keys: &live_keys };
        let answer = local::run(planned, (&context, parameters), sources, watch);
        // A statement that fails may have failed on what it read.
        let (rows, scanned) = match answer {
            Ok(None) => (None, BTreeMap::new()),
            Ok(Some(LocalAnswer { rows, scanned })) => (Some(Ok(rows)), scanned),
            Err(error) => (Some(Err(error)), BTreeMap::new()),
        };
        if let Some(rows) = rows {
            session.transaction.record_reads(planned, tracked, scanned, &context, &watch.limits)?;
            let rows = rows?;
            return session.assign(&context, watch).map(|()| Some(Stream::of(rows)));
        }
    }
    session.transaction.record_reads(planned, tracked, BTreeMap::new(), &context, &watch.limits)?;
    for (id, snapshot) in &mut snapshots {
        if let Some(ranges) = planned.key_ranges(*id, &context, &watch.limits)? {
            *snapshot = snapshot.narrowed(&ranges);
        }
    }
    for (index, _) in &indexes {
        snapshots
            .extend(watch.limits.evaluate(|| session.transaction.overlay(*index))?.map(|changes| (*index, changes)));
    }

    let cluster =
        planned.cluster.map_or_else(|| session.planner().cluster_for(&planned.sources, &planned.named), Ok)?;
    if !session.coordinator.has_room_for(cluster, snapshots.values().map(Snapshot::memory_bytes).sum()) {
        for snapshot in snapshots.values_mut() {
            *snapshot = snapshot.spilled(session.coordinator.store.blobs(), Timestamp::MIN)?;
        }
    }
    let is_own = || session.transaction.catalog().name(cluster) == session.settings().cluster;
    let replica = Some(session.settings().replica.clone()).filter(|name| !name.is_empty() && is_own());
    let target = Target { cluster, replica };
    watch.work.cluster = Some(cluster);
    let borrow = || target.borrow(&session.coordinator, &indexes, time);
    let borrowed = (planned.is_light && snapshots.is_empty() && !indexes.is_empty()).then(borrow).flatten();
    if let Some(rows) = borrowed.and_then(|borrowed| borrowed.run(&planned.plan, &context)) {
        return Ok(Some(Stream::of(rows)));
    }
    let (plan, stored) = (planned.plan.clone(), snapshots.into_iter().collect());
    let query = Query { plan, context, time, stored, live_keys, indexes };
    Ok(Some(Stream::remote(RemoteQuery::new(session.coordinator.clone(), target, query, hold, need)?)))
}

pub fn context_for(session: &Session, planned: &Planned, parameters: &Row, writes: bool) -> Context {
    let mut context = session.context(parameters.clone(), planned.reads_session);
    if planned.reads_session {
        inform(session, &mut context, planned, writes);
    }
    context
}

/// The stored collections as the transaction sees them, and the keys outside which some have only deleted rows.
fn snapshots(
    session: &Session,
    planned: &Planned,
    stored: &BTreeMap<Id, Seen>,
) -> (BTreeMap<Id, Snapshot>, BTreeMap<Id, KeyRange>) {
    let (mut snapshots, mut live_keys) = (BTreeMap::new(), BTreeMap::new());
    for id in planned.key_reads.keys() {
        let Seen { mut snapshot, live_keys: committed, .. } = stored.get(id).cloned().unwrap_or_default();
        let mut own = Snapshot { runs: session.transaction.own_runs(*id) };
        own.runs.extend(computed_rows(session, *id));
        live_keys
            .extend(committed.map(|keys| (*id, if own.is_empty() { keys } else { hull(&keys, &own.key_range()) })));
        snapshot.runs.append(&mut own.runs);
        snapshots.insert(*id, snapshot);
    }
    (snapshots, live_keys)
}

//! RETAIN ROWS: deleting the rows of tables and sources that have grown too old.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, Entry, RowRetention};
use freshet_coordinator::{CommitRequest, Coordinator, Extent, Patient, PendingWrite, TableRead, wall_clock};
use freshet_sql::quote_identifier;
use freshet_store::{Aging, Cutoff};
use freshet_value::{Id, Result, Timestamp, Type};

use crate::internal::{Collector, open};

/// A relation is looked at so many times in its period.
const ROUNDS_PER_PERIOD: u64 = 16;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The other relations wait meanwhile.
const LONGEST_LOCK_WAIT_MS: u32 = 200;
/// In seconds from 1970. It is near the first timestamp.
const EARLIEST_CUTOFF: f64 = -2.1e11;

pub fn start_expiry(coordinator: Arc<Coordinator>) -> Result<()> {
    freshet_coordinator::spawn("expiry", move || {
        let mut last_rounds = HashMap::<Id, (Instant, Timestamp)>::new();
        loop {
            let (catalog, mut collections) = (coordinator.catalog(), HashMap::new());
            last_rounds.retain(|id, _| catalog.contains(*id));
            for (entry, RowRetention { milliseconds: period_ms, column }) in catalog.expiring() {
                let pause = Duration::from_millis(period_ms / ROUNDS_PER_PERIOD).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                if last_rounds.get(&entry.id).is_none_or(|(last, _)| last.elapsed() >= pause) {
                    let now = wall_clock();
                    expire(&coordinator, &catalog, entry, Aging { column, period_ms, now }).unwrap_or_else(
                        |error| tracing::warn!(relation = %entry.id, "old rows were not deleted: {error}"),
                    );
                    last_rounds.insert(entry.id, (Instant::now(), now));
                }
                let (last, now) = last_rounds[&entry.id];
                collections.extend(copies(entry).into_iter().map(|id| (id, Aging { column, period_ms, now })));
                coordinator.expiry.ring_at(last + pause);
            }
            coordinator.store.set_aging(collections);
            drop(catalog);
            coordinator.expiry.wait();
        }
    })
    .map(drop)
}

/// The collections that have the relation's rows.
fn copies(entry: &Entry) -> Vec<Id> {
    if entry.as_table().is_some() { entry.written_collections() } else { vec![entry.id] }
}

/// Retracts whole blobs where it can. Writers wait only while it accounts for what they have written meanwhile.
fn expire(coordinator: &Arc<Coordinator>, catalog: &Catalog, entry: &Entry, aging: Aging) -> Result<()> {
    // Foreign keys have their say in each row that goes.
    if catalog.referrers(entry.id).next().is_some() {
        return delete(coordinator, catalog, entry, aging);
    }
    let (blobs, ids) = (coordinator.store.blobs(), copies(entry));
    let mut seen = coordinator.latest(entry, &ids)?;
    let mut cutoff = Cutoff::choose(aging, seen.iter().map(|it| &it.snapshot), blobs)?;
    let changes = ids.iter().zip(&seen).map(|(id, it)| Ok((*id, cutoff.retractions(&it.snapshot, blobs)?)));
    let mut changes = changes.collect::<Result<Vec<_>>>()?;
    if changes.iter().all(|(_, runs)| runs.is_empty()) {
        return Ok(());
    }
    if entry.as_table().is_some() {
        // A row that is locked waits for a later round, and holds up no other.
        let mut locked = HashSet::new();
        let session = open("0", coordinator.clone(), "mz_system")?;
        session.transaction.visit_contended(&changes, |_, row| _ = locked.insert(row.to_vec()))?;
        cutoff.spare(locked, changes.iter_mut().map(|(_, runs)| runs), blobs)?;
    }

    let mut catch_up = || -> Result<()> {
        let latest = coordinator.latest(entry, &ids)?;
        for (((_, runs), earlier), later) in changes.iter_mut().zip(&seen).zip(&latest) {
            runs.extend(cutoff.corrections(&earlier.snapshot, &later.snapshot, blobs)?);
        }
        seen = latest;
        Ok(())
    };
    catch_up()?;
    let _reservation = coordinator.reservations.reserve(ids.iter().copied().collect(), [].into(), &mut Patient)?;
    // The commits that were on their way are before this one.
    coordinator.commit(CommitRequest::default(), &mut Patient)?;
    catch_up()?;
    if coordinator.catalog().get(entry.id).is_none_or(|now| now.record.retain_rows != entry.record.retain_rows) {
        return Ok(());
    }
    let mut request = CommitRequest { reserved: true, ..CommitRequest::default() };
    for ((table, runs), seen) in changes.into_iter().zip(seen).filter(|((_, runs), _)| !runs.is_empty()) {
        request.reads.push(TableRead { table, time: Timestamp::MAX, version: seen.version, extent: Extent::Whole });
        // Removing rows makes no key repeat.
        let write = PendingWrite { table: Some(catalog.entry(entry.id)?.clone()), runs, checked: Some(Vec::new()) };
        request.writes.insert(table, write);
    }
    coordinator.commit(request, &mut Patient)
}

/// Row by row, in a transaction like any other.
fn delete(coordinator: &Arc<Coordinator>, catalog: &Catalog, entry: &Entry, aging: Aging) -> Result<()> {
    let column = &entry.columns()[aging.column];
    let seconds = (aging.now.0 as f64 - aging.period_ms as f64) / 1000.0;
    let cutoff = format!("to_timestamp({})", seconds.max(EARLIEST_CUTOFF));
    let is_old = match column.ty.without_modifier() {
        Type::TimestampTz => format!("< {cutoff}"),
        // Not every date is a timestamp.
        Type::Date => format!("<= ({cutoff} AT TIME ZONE 'UTC')::date"),
        _ => format!("< {cutoff} AT TIME ZONE 'UTC'"),
    };
    let (table, column) = (catalog.qualified_name(entry.id), quote_identifier(&column.name));
    let delete = format!("DELETE FROM {table} WHERE {column} {is_old}");
    let mut session = open("0", coordinator.clone(), "mz_system")?;
    session.simple_query(
        &format!("BEGIN; SET LOCAL lock_timeout = {LONGEST_LOCK_WAIT_MS}; {delete}"),
        &mut Collector::default(),
    )?;
    // The names might have come to mean something else.
    let now = session.transaction.catalog();
    let is_unchanged =
        now.get(entry.id).is_some_and(|it| it.record == entry.record) && now.qualified_name(entry.id) == table;
    session.simple_query(if is_unchanged { "COMMIT" } else { "ROLLBACK" }, &mut Collector::default())
}

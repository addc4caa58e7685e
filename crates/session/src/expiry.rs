//! RETAIN ROWS: deleting the rows of tables and sources that have grown too old.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, Entry, RowRetention};
use freshet_coordinator::{CommitRequest, Coordinator, Patient, wall_clock};
use freshet_sql::quote_identifier;
use freshet_store::Sorter;
use freshet_value::{Datum, Id, KeyRange, Result, Timestamp, Type, datetime, row};

use crate::internal::{Collector, open};

/// A relation is looked at so many times in its period, so each row is read about as often.
const ROUNDS_PER_PERIOD: u64 = 16;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub fn start_expiry(coordinator: Arc<Coordinator>) -> Result<()> {
    freshet_coordinator::spawn("expiry", move || {
        let mut last_rounds = HashMap::<Id, Instant>::new();
        loop {
            let catalog = coordinator.catalog();
            last_rounds.retain(|id, _| catalog.contains(*id));
            for (entry, retention) in catalog.expiring() {
                let pause = Duration::from_millis(retention.milliseconds / ROUNDS_PER_PERIOD);
                let pause = pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                if last_rounds.get(&entry.id).is_none_or(|last| last.elapsed() >= pause) {
                    let expired = expire(&coordinator, &catalog, entry, retention);
                    expired.unwrap_or_else(
                        |error| tracing::warn!(relation = %entry.id, "old rows were not deleted: {error}"),
                    );
                    last_rounds.insert(entry.id, Instant::now());
                }
                coordinator.expiry.ring_at(last_rounds[&entry.id] + pause);
            }
            drop(catalog);
            coordinator.expiry.wait();
        }
    })
    .map(drop)
}

fn expire(coordinator: &Arc<Coordinator>, catalog: &Catalog, entry: &Entry, retention: RowRetention) -> Result<()> {
    let cutoff_ms = wall_clock().0.saturating_sub(retention.milliseconds);
    if entry.as_table().is_none() {
        return expire_in_source(coordinator, entry.id, retention.column, cutoff_ms);
    }
    // Others change a table's rows too, so this is a transaction like theirs.
    let column = &entry.columns()[retention.column];
    let cutoff = format!("to_timestamp({})", cutoff_ms as f64 / 1000.0);
    let is_old = match column.ty.without_modifier() {
        Type::TimestampTz => format!("< {cutoff}"),
        // Not every date is a timestamp.
        Type::Date => format!("<= ({cutoff} AT TIME ZONE 'UTC')::date"),
        _ => format!("< {cutoff} AT TIME ZONE 'UTC'"),
    };
    let (table, column) = (catalog.qualified_name(entry.id), quote_identifier(&column.name));
    let delete = format!("DELETE FROM {table} WHERE {column} {is_old}");
    let mut session = open("0", coordinator.clone(), "mz_system")?;
    session.simple_query(&format!("BEGIN; {delete}"), &mut Collector::default())?;
    // The names might have come to mean something else.
    let now = session.transaction.catalog();
    let is_unchanged =
        now.get(entry.id).is_some_and(|it| it.record == entry.record) && now.qualified_name(entry.id) == table;
    session.simple_query(if is_unchanged { "COMMIT" } else { "ROLLBACK" }, &mut Collector::default())
}

/// Nothing else takes rows from it.
fn expire_in_source(coordinator: &Arc<Coordinator>, id: Id, column: usize, cutoff_ms: u64) -> Result<()> {
    let (blobs, snapshot) = (coordinator.store.blobs(), coordinator.store.snapshot(id));
    let (mut cursor, mut expired) = (snapshot.read_at(blobs, Timestamp::MAX, &KeyRange::all())?, Sorter::new(blobs));
    while let Some((key, packed, count)) = cursor.next()? {
        let time = match row::iter(packed).nth(column) {
            Some(Datum::Timestamp(micros)) => micros,
            Some(Datum::Date(date)) => datetime::date_to_timestamp(date).unwrap_or(i64::MAX),
            _ => continue,
        };
        if time < datetime::from_unix_micros(cutoff_ms as i64 * 1000) {
            expired.push(key, packed, -count)?;
        }
    }
    let mut request = CommitRequest { requires: vec![id], ..CommitRequest::default() };
    expired.finish()?.into_iter().filter(|run| !run.is_empty()).for_each(|run| request.write_run(id, run));
    if request.writes.is_empty() { Ok(()) } else { coordinator.commit(request, &mut Patient) }
}

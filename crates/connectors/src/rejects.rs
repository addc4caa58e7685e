//! `mz_source_rejects`: the messages that did not decode. They are written in the commit that passes them, so each is
//! there once, and stay until their retention ends or their source is dropped.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use freshet_catalog::builtin::connectors::SOURCE_REJECTS;
use freshet_coordinator::{CommitRequest, Coordinator, Patient, wall_clock};
use freshet_store::{Run, Sorter, Store};
use freshet_value::{Datum, Id, KeyRange, Result, Timestamp, row};

use crate::status::instant;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);

/// Has `request` add the rows that a source's task has made.
pub fn record(store: &Store, runs: Vec<Run>, request: &mut CommitRequest) -> Result<()> {
    runs.into_iter().try_for_each(|run| store.adopt(run).map(|run| request.write_run(SOURCE_REJECTS, run)))
}

/// The one thread that removes rows, so that none is retracted twice. It ends when this is dropped.
pub struct Pruner(SyncSender<()>);

impl Pruner {
    pub fn start(coordinator: Arc<Coordinator>) -> Result<Self> {
        let (sender, news) = sync_channel(1);
        freshet_coordinator::spawn("rejects", move || {
            let (mut known_sources, mut pruned) = (BTreeSet::new(), None::<Instant>);
            while !coordinator.is_stopping() {
                let catalog = coordinator.catalog();
                let Ok(settings) = coordinator.system_settings(&catalog) else { return };
                let interval = (settings.reject_retention / 10).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
                let sources = catalog.entries().filter(|it| it.as_source().is_some()).map(|it| it.id).collect();
                drop(catalog);
                if !known_sources.is_subset(&sources) || pruned.is_none_or(|at| at.elapsed() >= interval) {
                    pruned = Some(Instant::now());
                    if let Err(error) = prune(&coordinator, settings.reject_retention) {
                        tracing::warn!("rejected messages could not be pruned: {error}");
                    }
                }
                known_sources = sources;
                let rest = interval.saturating_sub(pruned.map_or(Duration::ZERO, |at| at.elapsed()));
                if news.recv_timeout(rest) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        })?;
        Ok(Self(sender))
    }

    pub fn catalog_changed(&self) {
        self.0.try_send(()).ok();
    }
}

fn prune(coordinator: &Arc<Coordinator>, retention: Duration) -> Result<()> {
    // The catalog is read second, so it knows of every source that has a row.
    let (rows, catalog) = (coordinator.store.snapshot(SOURCE_REJECTS), coordinator.catalog());
    let oldest = instant(Timestamp(wall_clock().0.saturating_sub(retention.as_millis() as u64)));
    let blobs = coordinator.store.blobs();
    let (mut cursor, mut removed) = (rows.read_at(blobs, Timestamp::MAX, &KeyRange::all())?, Sorter::new(blobs));
    while let Some((key, packed, count)) = cursor.next()? {
        let source: Option<Id> =
            if let Some(Datum::Text(id)) = row::iter(packed).next() { id.parse().ok() } else { None };
        if source.is_none_or(|id| !catalog.contains(id)) || row::iter(packed).last() < Some(oldest) {
            removed.push(key, packed, -count)?;
        }
    }
    let mut request = CommitRequest::default();
    removed.finish()?.into_iter().for_each(|run| request.write_run(SOURCE_REJECTS, run));
    if request.writes.is_empty() { Ok(()) } else { coordinator.commit(request, &mut Patient) }
}

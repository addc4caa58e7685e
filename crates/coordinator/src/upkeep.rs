//! Work that follows a compaction and needs the disk: finding where each table's rows begin and end, and moving the
//! snapshots of old transactions out of memory.

use std::collections::HashMap;

use freshet_store::{Run, Snapshot};
use freshet_value::{Id, KeyRange, Result, Timestamp};

use crate::{Alarm, Coordinator, State};

/// What the snapshots of all old transactions may keep in memory.
const PINNED_MEMORY_BYTES: usize = 8 << 20;

/// For each table that has been written since the server started.
#[derive(Default)]
pub struct LiveKeys(HashMap<Id, Ends>);

#[derive(Default)]
struct Ends {
    /// No other key has a row at any time from `since` on.
    keys: KeyRange,
    since: Timestamp,
    /// The table's since when the ends were last looked for.
    looked_at: Timestamp,
    /// Of the writes since then.
    written: Option<KeyRange>,
}

pub fn hull(first: &KeyRange, second: &KeyRange) -> KeyRange {
    let end = first.end.as_ref().zip(second.end.as_ref()).map(|(first, second)| first.max(second).clone());
    KeyRange { start: (&first.start).min(&second.start).clone(), end }
}

impl LiveKeys {
    /// Nothing if any key may have a row.
    pub fn at(&self, table: Id, time: Timestamp) -> Option<KeyRange> {
        let ends = self.0.get(&table).filter(|ends| ends.since <= time && ends.keys != KeyRange::all())?;
        Some(ends.keys.clone())
    }

    pub fn note_write(&mut self, table: Id, runs: &[Run]) {
        let (ends, written) = (self.0.entry(table).or_default(), Snapshot { runs: runs.to_vec() }.key_range());
        ends.keys = hull(&ends.keys, &written);
        ends.written = Some(ends.written.take().map(|earlier| hull(&earlier, &written)).unwrap_or(written));
    }

    pub fn forget(&mut self, table: Id) {
        self.0.remove(&table);
    }
}

#[derive(Default)]
pub struct Upkeep(Alarm);

impl Upkeep {
    pub fn wake(&self) {
        self.0.ring();
    }

    pub fn run(&self, coordinator: &Coordinator) {
        loop {
            self.0.wait();
            let tables = coordinator.lock().tables_with_stale_ends();
            match tables.into_iter().try_for_each(|table| find_ends(coordinator, table)).and(spill_pinned(coordinator))
            {
                _ if coordinator.is_stopping() => return,
                Ok(()) => {}
                Err(error) => tracing::warn!("{error}"),
            }
        }
    }
}

fn find_ends(coordinator: &Coordinator, table: Id) -> Result<()> {
    let mut state = coordinator.lock();
    let (since, snapshot) = (state.controller.since(table), coordinator.store.snapshot(table));
    let Some(ends) = state.live_keys.0.get_mut(&table) else { return Ok(()) };
    let known = ends.keys.clone();
    (ends.written, ends.looked_at) = (None, since);
    drop(state);
    let has_keys = snapshot.key_range().end.is_some_and(|end| end != [0]);
    if !has_keys || !snapshot.has_retractions() {
        return Ok(());
    }
    // With no row left, the next is likely to come after the last.
    let after_all = || snapshot.key_range().end.map(|end| KeyRange { start: end.clone(), end: Some(end) });
    let found = snapshot.live_keys(coordinator.store.blobs(), since, &known)?;
    let Some(found) = found.or_else(after_all) else { return Ok(()) };
    if let Some(ends) = coordinator.lock().live_keys.0.get_mut(&table) {
        (ends.keys, ends.since) = (ends.written.as_ref().map(|it| hull(it, &found)).unwrap_or(found), since);
    }
    Ok(())
}

fn spill_pinned(coordinator: &Coordinator) -> Result<()> {
    let mut pinned = Vec::from_iter(coordinator.lock().controller.holds.all_pinned().clone());
    pinned.sort_by_cached_key(|(_, snapshot)| snapshot.memory_bytes());
    let mut total: usize = pinned.iter().map(|(_, snapshot)| snapshot.memory_bytes()).sum();
    while total > PINNED_MEMORY_BYTES
        && let Some((key @ (time, _), snapshot)) = pinned.pop()
    {
        total -= snapshot.memory_bytes();
        let mut spilled = snapshot.spilled(coordinator.store.blobs(), time)?;
        coordinator.lock().controller.holds.all_pinned().entry(key).and_modify(|it| std::mem::swap(it, &mut spilled));
    }
    Ok(())
}

impl State {
    /// Those whose since has moved, unless they are built in: no one reads those by their keys.
    fn tables_with_stale_ends(&self) -> Vec<Id> {
        let is_stale = |id: Id, ends: &Ends| matches!(id, Id::User(_)) && ends.looked_at < self.controller.since(id);
        self.live_keys.0.iter().filter(|(id, ends)| is_stale(**id, ends)).map(|(id, _)| *id).collect()
    }
}

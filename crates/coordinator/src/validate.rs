//! Whether a transaction may commit: what it read must be unchanged, and its keys still unique.

use std::collections::HashMap;
use std::ops::ControlFlow;

use freshet_catalog::{Catalog, Entry, Key};
use freshet_store::{BlobStore, Cursor, Difference, Run, Snapshot};
use freshet_value::{Diff, Error, Id, KeyRange, Result, SqlState, TimeZone, Timestamp, row, text};

use crate::{CommitRequest, Coordinator, PendingWrite, Seen};

/// Up to this many keys are looked up one by one, which skips most of a table's runs.
const FEW_KEYS: usize = 64;
/// The keys that others have added are gathered in memory, from at most so many updates.
const MOST_COMPARED: usize = 1 << 20;

impl CommitRequest {
    /// `written` is what the commits before it in its group have written, and `time` is the group's.
    pub(crate) fn validate(
        &mut self,
        coordinator: &Coordinator,
        time: Timestamp,
        (catalog, changes_catalog): (&Catalog, bool),
        written: &HashMap<Id, Vec<Run>>,
    ) -> Result<()> {
        if !self.requires.iter().all(|id| catalog.contains(*id)) {
            return Err(conflict("DROP"));
        }
        let is_outdated = |(table, generation): (&Id, &u64)| {
            !self.restarts.contains_key(table) && coordinator.counters.generation(*table) != *generation
        };
        if self.numbered.iter().any(is_outdated) {
            return Err(conflict("TRUNCATE ... RESTART IDENTITY"));
        }
        let mut is_overtaken = false;
        for read in &mut self.reads {
            is_overtaken =
                is_overtaken || !read.is_current(coordinator, written.get(&read.table).map_or(&[], Vec::as_slice))?;
        }
        // Only what was read at one time has a place in the past, and a change to the catalog has none.
        let read_time = self.reads.first().map(|read| read.time).filter(|time| *time < Timestamp::MAX);
        let read_time = read_time.filter(|time| self.reads.iter().all(|read| read.time == *time));
        let read_time =
            read_time.filter(|_| !changes_catalog && self.writes.keys().all(|id| !written.contains_key(id)));
        if is_overtaken && read_time.is_none() {
            return Err(conflict("update"));
        }
        for (id, write) in &self.writes {
            let Some(table) = &write.table else { continue };
            let now = catalog.get(table.id).filter(|now| now.stores_like(table));
            now.ok_or_else(|| conflict("change to a table's definition"))?;
            write.check_keys(*id, coordinator, written.get(id).map_or(&[], Vec::as_slice))?;
        }
        if self.reads.is_empty() {
            return Ok(());
        }
        let (mut state, written) = (coordinator.lock(), Vec::from_iter(self.writes.keys().copied()));
        if is_overtaken && !read_time.is_some_and(|read_time| state.backdate(&written, read_time, time)) {
            return Err(conflict("update"));
        }
        // No later commit may be put before this one, if this one has read what that writes.
        self.reads.iter().for_each(|read| state.backdating.note_read(read.table, time));
        Ok(())
    }

    /// Does the checks while no other commit waits, which leaves the leader only what changes from now on. It is for the
    /// leader to say what has failed.
    pub(crate) fn validate_early(&mut self, coordinator: &Coordinator) -> Result<()> {
        self.reads.iter_mut().try_for_each(|read| read.bring_up_to_date(coordinator))?;
        self.writes.iter_mut().for_each(|(id, write)| write.check_keys_early(*id, coordinator));
        Ok(())
    }
}

impl PendingWrite {
    /// Checks the keys of a large write to the collection `id` now, which leaves its commit only what changes meanwhile.
    pub fn check_keys_early(&mut self, id: Id, coordinator: &Coordinator) {
        if self.runs.iter().map(Run::len).sum::<usize>() > FEW_KEYS
            && let Ok(Some(latest)) = self.check_keys(id, coordinator, &[])
        {
            self.checked = Some(vec![latest]);
        }
    }

    /// Fails unless the write's keys are unique now, and after the `unapplied` writes of a commit under way. Returns the
    /// state of the collection that it has looked at, if it had to.
    fn check_keys(&self, id: Id, coordinator: &Coordinator, unapplied: &[Run]) -> Result<Option<Seen>> {
        let Some(table) = &self.table else { return Ok(None) };
        let key = table.as_table().and_then(|table| table.keys.iter().find(|key| key.collection == id));
        let is_checked = || unapplied.is_empty() && self.is_checked_at(Some(coordinator.lock().version(id)));
        let Some(key) = key.filter(|_| !is_checked()) else { return Ok(None) };
        let (blobs, mut latest) = (coordinator.store.blobs(), coordinator.table(id, Timestamp::MAX));
        latest.snapshot.runs.extend(unapplied.iter().cloned());

        let own_length: usize = self.runs.iter().map(Run::len).sum();
        let since = |seen: &Seen| Difference::new(&seen.snapshot, seen.time, &latest.snapshot);
        let checked = self.checked.as_ref().filter(|_| own_length > FEW_KEYS);
        let differences = checked.map(|checked| Vec::from_iter(checked.iter().map(since)));
        match differences.filter(|all| all.iter().map(Difference::cost).sum::<usize>() < own_length.min(MOST_COMPARED))
        {
            // Only a key that others have added since can have become taken.
            Some(differences) => {
                let together = Snapshot { runs: [&latest.snapshot.runs[..], &self.runs].concat() };
                // The key that was last retracted. A row that takes its place adds nothing to it.
                let mut vacated = Vec::new();
                let mut added = Vec::<(Vec<u8>, Vec<u8>)>::new();
                for difference in &differences {
                    let _ = difference.visit(blobs, &KeyRange::all(), |(value, row, diff)| {
                        if diff < 0 && added.pop_if(|(last, _)| last == value).is_none() {
                            value.clone_into(&mut vacated);
                        } else if diff > 0 && std::mem::take(&mut vacated) != value && !value.is_empty() {
                            added.push((value.to_vec(), row.to_vec()));
                        }
                        Ok(ControlFlow::Continue(()))
                    })?;
                    vacated.clear();
                    for (value, row) in added.drain(..) {
                        let rows = together.read_at(blobs, Timestamp::MAX, &KeyRange::prefix(&value))?;
                        if Groups::new(rows)?.take(&value)? > 1 {
                            return Err(duplicate(table, key, &row));
                        }
                    }
                }
            }
            None if is_apart(blobs, &latest.snapshot, &self.runs)? => {}
            None => check_unique(blobs, table, key, &latest.snapshot, Timestamp::MAX, &self.runs)?,
        }
        Ok(Some(latest))
    }
}

pub fn conflict(with: &str) -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, format!("could not serialize access due to concurrent {with}"))
        .with_hint("The transaction might succeed if retried.")
}

/// Whether `runs` are a load of many keys, and `existing` has none from their first to their last. That spares it, since
/// its keys have been checked among themselves, a second pass while other commits wait.
fn is_apart(blobs: &BlobStore, existing: &Snapshot, runs: &[Run]) -> Result<bool> {
    let added = Snapshot { runs: runs.to_vec() };
    let is_load = added.len() > FEW_KEYS && !runs.iter().all(Run::only_retracts);
    Ok(is_load && existing.read_at(blobs, Timestamp::MAX, &added.key_range())?.next()?.is_none())
}

/// Fails with 23505 if adding `runs` to `existing`, as it is at `time`, would give some value of `key` two rows.
pub fn check_unique(
    blobs: &BlobStore,
    table: &Entry,
    key: &Key,
    existing: &Snapshot,
    time: Timestamp,
    runs: &[Run],
) -> Result<()> {
    if runs.iter().all(Run::only_retracts) {
        return Ok(());
    }
    let added = Snapshot { runs: runs.to_vec() };
    // Without an end, a cursor would look for its next row through any number of deleted ones.
    let scan = (added.len() > FEW_KEYS).then(|| existing.read_at(blobs, time, &added.key_range()));
    let mut scan = scan.transpose()?.map(Groups::new).transpose()?;
    if scan.as_ref().is_some_and(|scan| scan.ended) && added.adds_distinct_keys() {
        return Ok(());
    }
    let (mut groups, mut value) = (Groups::new(added.read_at(blobs, Timestamp::MAX, &KeyRange::all())?)?, Vec::new());
    while let Some(count) = groups.take_next(&mut value)? {
        let before = match &mut scan {
            // Rows without a key are on their way out: the table has just been given one.
            _ if count <= 0 || value.is_empty() => continue,
            Some(scan) => scan.take(&value)?,
            None => Groups::new(existing.read_at(blobs, time, &KeyRange::prefix(&value))?)?.take(&value)?,
        };
        if before + count > 1 {
            let mut rows = added.read_at(blobs, Timestamp::MAX, &KeyRange::prefix(&value))?;
            return Err(duplicate(table, key, rows.next()?.map_or(&[], |(_, row, _)| row)));
        }
    }
    Ok(())
}

fn duplicate(table: &Entry, key: &Key, packed: &[u8]) -> Error {
    let (columns, datums) = (table.columns(), row::iter(packed).collect::<Vec<_>>());
    let names = key.columns.iter().map(|column| columns[*column].name.clone());
    let values = key
        .columns
        .iter()
        .filter_map(|column| Some(text::to_string(*datums.get(*column)?, &columns[*column].ty, &TimeZone::UTC)));
    let (names, values) = (names.collect::<Vec<_>>().join(", "), values.collect::<Vec<_>>().join(", "));
    let message = format!("duplicate key value violates unique constraint \"{}\"", key.name);
    let error = Error::new(SqlState::UNIQUE_VIOLATION, message).violating(table.name(), &key.name);
    if key.columns.is_empty() { error } else { error.with_detail(format!("Key ({names})=({values}) already exists.")) }
}

/// A cursor that stands on a row, and sums the rows of one key at a time.
struct Groups {
    cursor: Cursor,
    key: Vec<u8>,
    count: Diff,
    ended: bool,
}

impl Groups {
    fn new(cursor: Cursor) -> Result<Self> {
        let mut groups = Self { cursor, key: Vec::new(), count: 0, ended: false };
        groups.step().map(|()| groups)
    }

    fn step(&mut self) -> Result<()> {
        match self.cursor.next()? {
            Some((key, _, count)) => {
                key.clone_into(&mut self.key);
                self.count = count;
            }
            None => self.ended = true,
        }
        Ok(())
    }

    /// The number of rows with the next key, which it puts in `key`.
    fn take_next(&mut self, key: &mut Vec<u8>) -> Result<Option<Diff>> {
        if self.ended {
            return Ok(None);
        }
        std::mem::swap(key, &mut self.key);
        let first = self.count;
        self.step()?;
        self.take_equal(key).map(|rest| Some(first + rest))
    }

    /// The number of rows with `key`, which must not be before an earlier call's.
    fn take(&mut self, key: &[u8]) -> Result<Diff> {
        if !self.ended && self.key.as_slice() < key {
            self.cursor.seek(key)?;
            self.step()?;
        }
        self.take_equal(key)
    }

    fn take_equal(&mut self, key: &[u8]) -> Result<Diff> {
        let mut total = 0;
        // Neighbouring keys mostly differ at their ends.
        while !self.ended && self.key.last() == key.last() && self.key == key {
            total += self.count;
            self.step()?;
        }
        Ok(total)
    }
}

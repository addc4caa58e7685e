//! What the store knows in memory: each collection's runs, and the background work that they call for. No I/O.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Instant;

use freshet_value::{Error, Id, Timestamp};

use crate::limits::MERGE_WIDTH;
use crate::manifest::Manifest;
use crate::pile::Pile;
use crate::snapshot::total_bytes;
use crate::{Commit, Limits, Run, Sequence, Snapshot, merge};

/// Larger runs are few, since a checkpoint soon takes them, and merges them as it does.
const LARGEST_MEMORY_MERGE_BYTES: usize = 2 << 20;

/// A collection that has so many blobs is merged even in the middle of a load.
const MOST_UNMERGED_BLOBS: usize = 32;

/// Where a run is. Each place has its own background thread, so a long merge of blobs delays no checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Memory,
    Blobs,
}

#[derive(Default)]
struct Collection {
    since: Timestamp,
    /// The time of its last commit, or the time through which its derived updates are complete.
    written_through: Timestamp,
    /// A collection that only has a since does not exist yet.
    is_written: bool,
    /// When a write last added a blob.
    loaded_at: Option<Instant>,
    /// By [`Place`].
    piles: [Pile; 2],
}

impl Collection {
    fn pile(&mut self, place: Place) -> &mut Pile {
        &mut self.piles[place as usize]
    }

    fn add(&mut self, run: Run) {
        self.pile(if run.is_blob() { Place::Blobs } else { Place::Memory }).push(run);
    }

    /// How many of the smallest runs in `place` are due to be merged.
    fn due(&self, place: Place) -> usize {
        let pile = &self.piles[place as usize];
        match place {
            // Retractions in memory mostly cancel rows in blobs, so they are no sign of garbage here.
            Place::Memory => pile.due_by_size(LARGEST_MEMORY_MERGE_BYTES),
            Place::Blobs => pile.due(self.since).min(MERGE_WIDTH),
        }
    }

    fn runs(&self, place: Place) -> impl Iterator<Item = &Run> {
        self.piles[place as usize].runs()
    }
}

/// Runs of one collection, claimed to be replaced by one. To be ended by [`State::replace`].
pub(crate) struct Claim {
    pub(crate) id: Id,
    pub(crate) place: Place,
    pub(crate) since: Timestamp,
    pub(crate) runs: Vec<Run>,
}

/// All collections at one instant, for a checkpoint.
pub(crate) struct Capture {
    pub(crate) through: Sequence,
    pub(crate) last_time: Timestamp,
    pub(crate) written_through: Vec<(Id, Timestamp)>,
    /// For each collection, a claim on its in-memory runs, and its blob runs.
    pub(crate) collections: Vec<(Claim, Vec<Run>)>,
}

#[derive(Default)]
pub(crate) struct State {
    limits: Limits,
    collections: HashMap<Id, Collection>,
    /// Dropped since the store was opened: late derived output for them is ignored.
    dropped: HashSet<Id>,
    applied: Sequence,
    last_time: Timestamp,
    memory_bytes: usize,
    /// The disk space that a checkpoint would free, roughly: log entries, and blobs no longer in use.
    reclaimable_bytes: usize,
    /// When the first change after the last checkpoint was made.
    changed_at: Option<Instant>,
    /// By [`Place`], the collections that have a merge due.
    due: [BTreeSet<Id>; 2],
    /// By [`Place`], whether its thread has work that it may not know of.
    pub(crate) needs_waking: [bool; 2],
    /// Runs to be dropped in the background, since that may delete their blobs.
    pub(crate) discarded: Vec<Run>,
    /// Why the last checkpoint failed, if it did.
    pub(crate) checkpoint_failure: Option<Error>,
}

impl State {
    /// The state that a manifest describes.
    pub(crate) fn new(limits: Limits, manifest: Manifest) -> Self {
        let mut state = Self { limits, applied: manifest.through, last_time: manifest.last_time, ..Self::default() };
        for (id, runs) in manifest.collections {
            state.append(id, runs);
        }
        for (id, time) in manifest.written_through {
            state.mark_written(id, time);
        }
        state.changed_at = None;
        state
    }

    pub(crate) fn last_time(&self) -> Timestamp {
        self.last_time
    }

    pub(crate) fn has_room(&self) -> bool {
        self.memory_bytes < self.limits.memory_bytes
    }

    pub(crate) fn ids(&self) -> Vec<Id> {
        self.collections.iter().filter(|(_, collection)| collection.is_written).map(|(id, _)| *id).collect()
    }

    pub(crate) fn snapshot(&self, id: Id) -> Snapshot {
        let piles = self.collections.get(&id).into_iter().flat_map(|collection| &collection.piles);
        Snapshot { runs: piles.flat_map(Pile::runs).cloned().collect() }
    }

    /// Applies the commits of the log's entry `sequence`, which takes `entry_bytes`. Their runs are already stamped.
    pub(crate) fn apply(&mut self, sequence: Sequence, entry_bytes: usize, commits: Vec<Commit>) {
        self.applied = sequence;
        for commit in commits {
            self.last_time = self.last_time.max(commit.time);
            for (id, run) in commit.writes {
                self.dropped.remove(&id);
                self.append(id, [run]);
                self.mark_written(id, commit.time);
            }
            commit.drops.into_iter().for_each(|id| self.remove(id));
        }
        self.note_change(entry_bytes);
    }

    /// After a restart no derived output is on its way, and transient ids may be used again.
    pub(crate) fn forget_drops(&mut self) {
        self.dropped.clear();
    }

    pub(crate) fn append(&mut self, id: Id, runs: impl IntoIterator<Item = Run>) {
        if self.dropped.contains(&id) {
            return self.discard(runs.into_iter().collect());
        }
        let limit_bytes = self.limits.foreground_merge_bytes;
        self.edit(id, |collection| {
            collection.is_written = true;
            for run in runs.into_iter().filter(|run| !run.is_empty()) {
                collection.loaded_at = run.is_blob().then(Instant::now).or(collection.loaded_at);
                collection.add(run);
                let since = collection.since;
                let memory = collection.pile(Place::Memory);
                while let count @ 1.. = memory.due_by_size(limit_bytes) {
                    merge::in_memory(&memory.take(count), since).into_iter().for_each(|merged| memory.push(merged));
                }
            }
        });
        self.note_change(0);
    }

    pub(crate) fn written_through(&self, id: Id) -> Timestamp {
        self.collections.get(&id).map_or(Timestamp::MIN, |collection| collection.written_through)
    }

    pub(crate) fn mark_written(&mut self, id: Id, through: Timestamp) {
        if !self.dropped.contains(&id) {
            self.collections.entry(id).or_default().written_through = through;
            self.note_change(0);
        }
    }

    pub(crate) fn allow_compaction(&mut self, id: Id, since: Timestamp) {
        if !self.dropped.contains(&id) {
            let mut cancelled = Vec::new();
            self.edit(id, |collection| {
                collection.since = collection.since.max(since);
                cancelled = collection.pile(Place::Blobs).take_cancelled(since);
            });
            if !cancelled.is_empty() {
                self.discard(cancelled);
            }
        }
    }

    fn remove(&mut self, id: Id) {
        self.dropped.insert(id);
        if let Some(mut collection) = self.collections.remove(&id) {
            self.memory_bytes -= collection.pile(Place::Memory).bytes();
            self.discard(collection.runs(Place::Blobs).cloned().collect());
        }
    }

    fn discard(&mut self, runs: Vec<Run>) {
        self.note_change(total_bytes(&runs));
        self.discarded.extend(runs);
        self.needs_waking[Place::Memory as usize] = true;
    }

    /// Changes a collection, keeping the account of memory and of due merges.
    fn edit(&mut self, id: Id, change: impl FnOnce(&mut Collection)) {
        let collection = self.collections.entry(id).or_default();
        self.memory_bytes -= collection.pile(Place::Memory).bytes();
        change(collection);
        self.memory_bytes += collection.pile(Place::Memory).bytes();
        for place in [Place::Memory, Place::Blobs] {
            if collection.due(place) > 0 && self.due[place as usize].insert(id) {
                self.needs_waking[place as usize] = true;
            }
        }
    }

    /// Notes that the manifest is out of date, and that the next one frees `reclaimable_bytes` more.
    pub(crate) fn note_change(&mut self, reclaimable_bytes: usize) {
        self.reclaimable_bytes += reclaimable_bytes;
        if self.changed_at.is_none() || self.is_checkpoint_urgent() {
            self.changed_at.get_or_insert_with(Instant::now);
            self.needs_waking[Place::Memory as usize] = true;
        }
    }

    fn is_checkpoint_urgent(&self) -> bool {
        self.memory_bytes.max(self.reclaimable_bytes) >= self.limits.checkpoint_bytes
    }

    /// When the next checkpoint is due; `None` while nothing has changed.
    pub(crate) fn checkpoint_due_at(&self) -> Option<Instant> {
        self.changed_at.map(|at| if self.is_checkpoint_urgent() { at } else { at + self.limits.checkpoint_delay })
    }

    pub(crate) fn has_due_merge(&self, place: Place) -> bool {
        !self.due[place as usize].is_empty()
    }

    /// The time until which the collection's merge in `place` is put off, if it is.
    fn put_off_until(&self, id: Id, place: Place) -> Option<Instant> {
        let collection = self.collections.get(&id).filter(|_| place == Place::Blobs)?;
        let until = collection.loaded_at? + self.limits.merge_delay;
        (Instant::now() < until && collection.runs(place).count() < MOST_UNMERGED_BLOBS).then_some(until)
    }

    /// When the first merge of blobs that was put off is due.
    pub(crate) fn merge_due_at(&self) -> Option<Instant> {
        let due_at = |id: &Id| self.put_off_until(*id, Place::Blobs).unwrap_or_else(Instant::now);
        self.due[Place::Blobs as usize].iter().map(due_at).min()
    }

    /// Claims the runs of a merge that is due in `place`: that of the first collection after `previous`, so that all
    /// get their turn.
    pub(crate) fn claim_merge(&mut self, place: Place, previous: Option<Id>) -> Option<Claim> {
        loop {
            let due = &self.due[place as usize];
            let later =
                previous.into_iter().flat_map(|previous| due.range(previous..).filter(move |&&id| id != previous));
            let id = *later.chain(due).find(|&&id| self.put_off_until(id, place).is_none())?;
            self.due[place as usize].remove(&id);
            let Some(collection) = self.collections.get_mut(&id) else { continue };
            if let count @ 1.. = collection.due(place) {
                return Some(Claim { id, place, since: collection.since, runs: collection.pile(place).claim(count) });
            }
        }
    }

    /// Starts a checkpoint. No other claim on in-memory runs may be open.
    pub(crate) fn capture(&mut self) -> Capture {
        (self.changed_at, self.reclaimable_bytes) = (None, 0);
        let written_through = self.collections.iter().map(|(id, it)| (*id, it.written_through)).collect();
        let written = self.collections.iter_mut().filter(|(_, collection)| collection.is_written);
        let collections = written.map(|(&id, collection)| {
            let runs = collection.pile(Place::Memory).claim(usize::MAX);
            let claim = Claim { id, place: Place::Memory, since: collection.since, runs };
            (claim, collection.runs(Place::Blobs).cloned().collect())
        });
        Capture {
            through: self.applied,
            last_time: self.last_time,
            written_through,
            collections: collections.collect(),
        }
    }

    /// Ends `claim`, putting `outputs` in the place of its runs, unless the collection was dropped meanwhile.
    pub(crate) fn replace(&mut self, claim: &Claim, outputs: &[Run]) {
        if self.collections.contains_key(&claim.id) {
            self.edit(claim.id, |collection| {
                let outputs = if collection.pile(claim.place).is_claim_negated() { &claim.runs } else { outputs };
                if collection.pile(claim.place).remove_claimed() {
                    outputs.iter().for_each(|run| collection.add(run.clone()));
                }
            });
        }
    }
}

//! What the store knows in memory: each collection's runs, and the background work that they call for. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::time::Instant;

use freshet_value::{Error, Id, Timestamp};

use crate::collection::{Collection, Key, Place};
use crate::journal::{Derived, Journal};
use crate::manifest::{Details, Manifest, Past};
use crate::pile::Selected;
use crate::saved::Marks;
use crate::snapshot::total_bytes;
use crate::{Aging, Blob, Commit, Limits, Mark, Readable, Run, SavedState, Sequence, Snapshot};

/// A collection that has so many blobs is merged even in the middle of a load.
const MOST_UNMERGED_BLOBS: usize = 32;
const PLACES: [Place; 2] = [Place::Memory, Place::Blobs];

/// Runs of one collection, claimed to be replaced by fewer. To be ended by [`State::replace`].
pub(crate) struct Claim {
    pub(crate) key: Key,
    pub(crate) place: Place,
    pub(crate) since: Timestamp,
    /// Only a checkpoint claims runs on both sides of one.
    pub(crate) marks: Marks,
    /// For a merge, if the rows expire.
    pub(crate) aging: Option<Aging>,
    pub(crate) runs: Vec<Run>,
}

/// All collections at one instant, for a checkpoint.
pub(crate) struct Capture {
    /// Without any runs.
    pub(crate) manifest: Manifest,
    /// For each collection, a claim on its in-memory runs, and its blob runs.
    pub(crate) collections: Vec<(Claim, Vec<Run>)>,
}

#[derive(Default)]
pub(crate) struct State {
    limits: Limits,
    collections: HashMap<Key, Collection>,
    /// Dropped since the store was opened: late derived output for them is ignored.
    dropped: HashSet<Id>,
    /// By dataflow.
    pub(crate) saved: BTreeMap<Id, SavedState>,
    /// Of the dataflows that are being saved.
    saving: HashMap<Id, Mark>,
    /// Of the collections whose rows expire.
    aging: HashMap<Id, Aging>,
    pub(crate) journal: Journal,
    applied: Sequence,
    last_time: Timestamp,
    memory_bytes: usize,
    /// The disk space that a checkpoint would free, roughly: log entries, and blobs no longer in use.
    reclaimable_bytes: usize,
    /// When the first change after the last checkpoint was made.
    changed_at: Option<Instant>,
    /// By [`Place`], the collections that have a merge due.
    due: [BTreeSet<Key>; 2],
    /// By [`Place`], whether its thread has work that it may not know of.
    pub(crate) needs_waking: [bool; 2],
    /// To be dropped in the background, since that may delete blobs.
    pub(crate) discarded: Vec<Box<dyn Send>>,
    /// Why the last checkpoint failed, if it did.
    pub(crate) checkpoint_failure: Option<Error>,
}

impl State {
    /// The state that a manifest describes.
    pub(crate) fn new(limits: Limits, manifest: Manifest) -> Self {
        let Manifest { through, last_time, collections, written_through, past } = manifest;
        let mut state =
            Self { limits, applied: through, last_time, aging: past.aging.into_iter().collect(), ..Self::default() };
        // Format 1 kept no since, so only its latest time is known to be whole.
        collections.iter().for_each(|(id, _)| state.edit(Key::Present(*id), |it| it.since = last_time));
        for (id, Details { since, history_since, gaps, appends }) in past.details {
            state.edit(Key::Present(id), |it| (it.since, it.gaps, it.appends) = (since, gaps, appends));
            history_since.into_iter().for_each(|since| state.edit(Key::History(id), |it| it.since = since));
        }
        past.saved.into_iter().for_each(|(id, saved)| state.set_saved(id, Some(saved)));
        let histories = past.histories.into_iter().map(|(id, runs)| (Key::History(id), runs));
        for (key, runs) in collections.into_iter().map(|(id, runs)| (Key::Present(id), runs)).chain(histories) {
            state.edit(key, |collection| collection.append(&runs, limits.foreground_merge_bytes));
        }
        written_through.into_iter().for_each(|(id, time)| state.mark_written(id, time));
        state.changed_at = None;
        state
    }

    pub(crate) fn last_time(&self) -> Timestamp {
        self.last_time
    }

    pub(crate) fn has_room(&self) -> bool {
        self.memory_bytes < self.limits.memory_bytes
    }

    fn presents(&self) -> impl Iterator<Item = (Id, &Collection)> {
        self.collections.iter().filter_map(|(key, it)| if let Key::Present(id) = key { Some((*id, it)) } else { None })
    }

    pub(crate) fn ids(&self) -> Vec<Id> {
        self.presents().filter(|(_, collection)| collection.is_written).map(|(id, _)| id).collect()
    }

    /// From the history, if only that has `time`.
    pub(crate) fn snapshot(&self, id: Id, time: Timestamp) -> Snapshot {
        let Some(present) = self.collections.get(&Key::Present(id)) else { return Snapshot::default() };
        let history = (time < present.since).then(|| self.collections.get(&Key::History(id))).flatten();
        history.unwrap_or(present).snapshot()
    }

    pub(crate) fn readable(&self, id: Id) -> Readable {
        let Some(present) = self.collections.get(&Key::Present(id)) else { return Readable::default() };
        let history_since = self.collections.get(&Key::History(id)).unwrap_or(present).since;
        Readable { history_since, since: present.since, gaps: present.gaps.clone() }
    }

    /// Applies the log's entry `sequence`, which takes `entry_bytes`. The runs of its commits are already stamped.
    pub(crate) fn apply(&mut self, sequence: Sequence, entry_bytes: usize, commits: Vec<Commit>) {
        self.applied = sequence;
        for commit in commits {
            self.last_time = self.last_time.max(commit.time);
            for (id, run) in commit.writes {
                self.dropped.remove(&id);
                self.append(id, &[run]);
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

    fn append(&mut self, id: Id, runs: &[Run]) {
        let limit_bytes = self.limits.foreground_merge_bytes;
        let places = if runs.iter().any(Run::is_blob) { &PLACES[..] } else { &[Place::Memory] };
        self.edit_in(places, Key::Present(id), |collection| collection.append(runs, limit_bytes));
        if self.collections.contains_key(&Key::History(id)) {
            self.edit_in(places, Key::History(id), |collection| collection.append(runs, limit_bytes));
        }
        self.note_change(0);
    }

    pub(crate) fn append_derived(&mut self, id: Id, runs: Vec<Run>, complete_through: Timestamp) {
        if self.dropped.contains(&id) {
            return self.discard(runs);
        }
        let is_further = self.collections.get(&Key::Present(id)).is_none_or(|it| it.written_through < complete_through);
        self.mark_written(id, complete_through);
        if !runs.is_empty() {
            self.append(id, &runs);
            self.note_append(id, runs);
        } else if is_further && self.journal.collections.contains(&id) {
            // A reader may be told that nothing changed.
            self.note_append(id, runs);
        }
    }

    pub(crate) fn add_gap(&mut self, id: Id, gap: Range<Timestamp>) {
        if !self.dropped.contains(&id) {
            self.edit(Key::Present(id), |collection| collection.gaps.push(gap));
            self.note_change(0);
            self.note_append(id, Vec::new());
        }
    }

    fn note_append(&mut self, id: Id, runs: Vec<Run>) {
        let collection = self.collections.entry(Key::Present(id)).or_default();
        (collection.appends, collection.has_new_appends) = (collection.appends + 1, true);
        if self.journal.collections.contains(&id) {
            let (number, complete_through) = (collection.appends, collection.written_through);
            self.journal.unlogged.push(Derived { id, number, runs, complete_through, gaps: collection.gaps.clone() });
        }
    }

    /// Applies an append from the log, if it is the one that comes next.
    pub(crate) fn replay(&mut self, Derived { id, number, runs, complete_through, gaps }: Derived) {
        let appends = self.collections.get(&Key::Present(id)).map_or(0, |collection| collection.appends);
        if number == appends + 1 && !self.dropped.contains(&id) {
            self.last_time = runs.iter().map(|run| *run.times().end()).fold(self.last_time, Timestamp::max);
            self.append(id, &runs);
            self.mark_written(id, complete_through);
            self.edit(Key::Present(id), |collection| (collection.appends, collection.gaps) = (number, gaps));
        }
    }

    pub(crate) fn set_journaled(&mut self, ids: HashSet<Id>) {
        let has_appends = |id: &Id| self.collections.get(&Key::Present(*id)).is_some_and(|it| it.has_new_appends);
        self.journal.needs_checkpoint |= ids.difference(&self.journal.collections).any(has_appends);
        self.journal.collections = ids;
    }

    pub(crate) fn set_aging(&mut self, aging: HashMap<Id, Aging>) {
        let former = std::mem::replace(&mut self.aging, aging);
        let is_changed = |id: &&Id| former.get(*id) != self.aging.get(*id);
        let changed = former.keys().chain(self.aging.keys()).filter(is_changed);
        let keys = changed.flat_map(|id| [Key::Present(*id), Key::History(*id)]);
        for key in Vec::from_iter(keys.filter(|key| self.collections.contains_key(key))) {
            self.edit(key, |_| {});
        }
    }

    pub(crate) fn written_through(&self, id: Id) -> Timestamp {
        self.collections.get(&Key::Present(id)).map_or(Timestamp::MIN, |collection| collection.written_through)
    }

    fn mark_written(&mut self, id: Id, through: Timestamp) {
        let collection = self.collections.entry(Key::Present(id)).or_default();
        if through > collection.written_through {
            collection.written_through = through;
            self.note_change(0);
        }
    }

    /// The times from `history_since` on stay readable, as far as they are now.
    pub(crate) fn allow_compaction(&mut self, id: Id, history_since: Timestamp, since: Timestamp) {
        if self.dropped.contains(&id) {
            return;
        }
        let has_history = self.collections.contains_key(&Key::History(id));
        let present = self.collections.entry(Key::Present(id)).or_default();
        let (former, since) = (present.since, present.since.max(since));
        present.gaps.retain(|gap| gap.end > history_since);
        if !has_history && history_since.max(former) < since {
            let runs = present.snapshot().runs;
            self.edit(Key::History(id), |history| {
                (history.since, history.is_written) = (former, true);
                runs.into_iter().for_each(|run| history.add(run));
            });
        }
        self.advance(Key::Present(id), since);
        if history_since >= since {
            self.remove_runs(Key::History(id));
        } else if self.collections.contains_key(&Key::History(id)) {
            self.advance(Key::History(id), history_since);
        }
    }

    fn advance(&mut self, key: Key, since: Timestamp) {
        let mut cancelled = Vec::new();
        self.edit(key, |collection| {
            collection.since = collection.since.max(since);
            cancelled = collection.take_cancelled();
        });
        self.discard(cancelled);
    }

    /// Ends the dataflow's earlier attempt at saving, if there is one.
    pub(crate) fn set_saving(&mut self, dataflow: Id, mark: Option<Mark>) {
        let former = self.saving.remove(&dataflow);
        self.move_mark(former.as_ref(), mark.as_ref());
        self.saving.extend(mark.map(|mark| (dataflow, mark)));
    }

    pub(crate) fn set_saved(&mut self, dataflow: Id, saved: Option<SavedState>) {
        let former = self.saved.remove(&dataflow);
        if former.is_some() || saved.is_some() {
            self.move_mark(former.as_ref().map(|it| &it.mark), saved.as_ref().map(|it| &it.mark));
            let is_kept = |blob: &&Blob| saved.iter().flat_map(SavedState::blobs).any(|it| it.name == blob.name);
            let freed = former.iter().flat_map(SavedState::blobs).filter(|blob| !is_kept(blob));
            self.note_change(freed.map(|blob| blob.size() as usize).sum());
            self.drop_in_background(former);
            self.saved.extend(saved.map(|saved| (dataflow, saved)));
        }
    }

    fn move_mark(&mut self, old: Option<&Mark>, new: Option<&Mark>) {
        for (mark, change) in [(new, Marks::add as fn(&mut Marks, _)), (old, Marks::remove)] {
            for (id, time) in mark.into_iter().flat_map(|mark| mark.collections.iter().map(|id| (*id, mark.time))) {
                if !self.dropped.contains(&id) {
                    self.edit(Key::Present(id), |collection| change(&mut collection.marks, time));
                    self.advance(Key::Present(id), Timestamp::MIN);
                }
            }
        }
    }

    fn remove(&mut self, id: Id) {
        self.dropped.insert(id);
        let unlogged = Vec::from_iter(self.journal.unlogged.extract_if(.., |derived| derived.id == id));
        self.discard(unlogged.into_iter().flat_map(|derived| derived.runs).collect());
        [Key::Present(id), Key::History(id)].into_iter().for_each(|key| self.remove_runs(key));
    }

    fn remove_runs(&mut self, key: Key) {
        if let Some(mut collection) = self.collections.remove(&key) {
            self.memory_bytes -= collection.pile(Place::Memory).bytes();
            let blobs = Vec::from_iter(collection.runs(Place::Blobs).cloned());
            // A short-lived history shares its blobs with the present, and frees nothing.
            self.note_change(if matches!(key, Key::Present(_)) { total_bytes(&blobs) } else { 0 });
            self.drop_in_background(blobs);
        }
    }

    fn discard(&mut self, runs: Vec<Run>) {
        if !runs.is_empty() {
            self.note_change(total_bytes(&runs));
            self.drop_in_background(runs);
        }
    }

    fn drop_in_background(&mut self, owner: impl Send + 'static) {
        self.discarded.push(Box::new(owner));
        self.needs_waking[Place::Memory as usize] = true;
    }

    /// Changes a collection, keeping the account of memory and of due merges.
    fn edit(&mut self, key: Key, change: impl FnOnce(&mut Collection)) {
        self.edit_in(&PLACES, key, change);
    }

    /// The same, for a change that can make a merge due only in those places.
    fn edit_in(&mut self, places: &[Place], key: Key, change: impl FnOnce(&mut Collection)) {
        let collection = self.collections.entry(key).or_default();
        self.memory_bytes -= collection.pile(Place::Memory).bytes();
        change(collection);
        self.memory_bytes += collection.pile(Place::Memory).bytes();
        for &place in places {
            if !collection.due(place, self.aging.get(&key.id())).is_empty() && self.due[place as usize].insert(key) {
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
    fn put_off_until(&self, key: Key, place: Place) -> Option<Instant> {
        let collection = self.collections.get(&key).filter(|_| place == Place::Blobs)?;
        let until = collection.loaded_at? + self.limits.merge_delay;
        (Instant::now() < until && collection.runs(place).count() < MOST_UNMERGED_BLOBS).then_some(until)
    }

    /// When the first merge of blobs that was put off is due.
    pub(crate) fn merge_due_at(&self) -> Option<Instant> {
        let due_at = |key: &Key| self.put_off_until(*key, Place::Blobs).unwrap_or_else(Instant::now);
        self.due[Place::Blobs as usize].iter().map(due_at).min()
    }

    /// Claims the runs of a merge that is due in `place`: that of the first collection after `previous`, so that all
    /// get their turn.
    pub(crate) fn claim_merge(&mut self, place: Place, previous: Option<Key>) -> Option<Claim> {
        loop {
            let due = &self.due[place as usize];
            let later =
                previous.into_iter().flat_map(|previous| due.range(previous..).filter(move |&&key| key != previous));
            let key = *later.chain(due).find(|&&key| self.put_off_until(key, place).is_none())?;
            self.due[place as usize].remove(&key);
            let Some(collection) = self.collections.get_mut(&key) else { continue };
            let aging = self.aging.get(&key.id());
            let due = collection.due(place, aging);
            if !due.is_empty() {
                return Some(Claim { aging: aging.copied(), ..Claim::new(key, collection, place, due) });
            }
        }
    }

    /// All but the runs.
    fn outline(&self) -> Manifest {
        let details = |(id, it): (Id, &Collection)| {
            let history_since = self.collections.get(&Key::History(id)).map(|history| history.since);
            (id, Details { since: it.since, history_since, gaps: it.gaps.clone(), appends: it.appends })
        };
        Manifest {
            through: self.applied,
            last_time: self.last_time,
            collections: Vec::new(),
            written_through: self.presents().map(|(id, it)| (id, it.written_through)).collect(),
            past: Past {
                details: self.presents().map(details).collect(),
                aging: self.aging.clone().into_iter().collect(),
                ..Past::default()
            },
        }
    }

    /// Everything as it is, but for saved state.
    pub(crate) fn manifest(&self) -> Manifest {
        let mut manifest = self.outline();
        let written = self.collections.iter().filter(|(_, collection)| collection.is_written);
        written.for_each(|(key, collection)| manifest.add(*key, collection.snapshot().runs));
        manifest
    }

    /// Starts a checkpoint. No other claim on in-memory runs may be open.
    pub(crate) fn capture(&mut self) -> Capture {
        (self.changed_at, self.reclaimable_bytes) = (None, 0);
        let mut manifest = self.outline();
        manifest.past.saved = self.saved.clone().into_iter().collect();
        let written = self.collections.iter_mut().filter(|(_, collection)| collection.is_written);
        let collections = written.map(|(&key, collection)| {
            let all = collection.pile(Place::Memory).all();
            (Claim::new(key, collection, Place::Memory, all), collection.runs(Place::Blobs).cloned().collect())
        });
        Capture { manifest, collections: collections.collect() }
    }

    /// Ends `claim`, putting `outputs` in the place of its runs, unless the collection was dropped meanwhile.
    pub(crate) fn replace(&mut self, claim: &Claim, outputs: &[Run]) {
        if self.collections.contains_key(&claim.key) {
            self.edit(claim.key, |collection| {
                let outputs = if collection.pile(claim.place).is_claim_negated() { &claim.runs } else { outputs };
                if collection.pile(claim.place).remove_claimed() {
                    outputs.iter().for_each(|run| collection.add(run.clone()));
                }
            });
            // A run that was negated during its merge has only now met its negation.
            self.advance(claim.key, Timestamp::MIN);
        }
    }
}

impl Claim {
    fn new(key: Key, collection: &mut Collection, place: Place, selected: Selected) -> Self {
        let (since, marks) = (collection.since, collection.marks.clone());
        Self { key, place, since, marks, aging: None, runs: collection.pile(place).claim(selected) }
    }

    /// The runs that may be merged with each other.
    pub(crate) fn stripes(&self) -> impl Iterator<Item = Vec<Run>> {
        let stripe = |number| self.runs.iter().filter(|run| self.marks.stripe_of(run) == number).cloned().collect();
        (0..self.marks.stripes()).map(stripe).filter(|runs: &Vec<Run>| !runs.is_empty())
    }
}

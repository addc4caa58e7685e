//! The durable collections of one store, as the server sees them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use freshet_value::{Error, Id, Result, SqlState, Timestamp};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use crate::background::Background;
use crate::blob_store::writer_prefix;
use crate::checkpoint::checkpoint;
use crate::directory::DirectoryLock;
use crate::pin::Pin;
use crate::recovery::recover;
use crate::run::Contents;
use crate::shared::Shared;
use crate::{Aging, BlobStore, Limits, Location, Mark, Media, Run, SavedPart, SavedState, Secrets, Sequence, Snapshot};

/// Far more than can end while the blobs of one are deleted.
const REMEMBERED_WRITERS: usize = 1024;
const ROOM_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// An atomic change to any number of collections.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Commit {
    pub time: Timestamp,
    /// The store stamps each run with `time`.
    pub writes: Vec<(Id, Run)>,
    /// Collections to remove, after the writes.
    pub drops: Vec<Id>,
}

/// Commits that are durable and not yet visible.
#[derive(Debug)]
#[must_use = "logged commits must be applied"]
pub struct Logged {
    sequence: Sequence,
    entry_bytes: usize,
    commits: Vec<Commit>,
}

/// The times at which a collection can be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Readable {
    /// The first of them. Until `since`, only its history has them.
    pub history_since: Timestamp,
    pub since: Timestamp,
    /// The times that a derived collection never computed.
    pub gaps: Vec<Range<Timestamp>>,
}

/// The durable collections, as their one writer has them.
///
/// Dropping it without [`Store::close`] loses what a crash would: derived updates since the last checkpoint.
pub struct Store {
    shared: Arc<Shared>,
    secrets: Secrets,
    /// The time of the last commit logged, or why no more can be. Held during an append.
    writer: Mutex<Result<Timestamp>>,
    /// `None` once closed. Read-locked by what needs the directory to stay ours.
    running: RwLock<Option<(Background, Option<DirectoryLock>)>>,
    /// The prefixes of the latest, whose blobs are being deleted and must not be adopted.
    ended_writers: Mutex<VecDeque<String>>,
    /// Held throughout [`Self::sync_derived`].
    syncing: Mutex<()>,
}

impl Store {
    /// Opens or creates a data directory, and recovers it. Refuses one that is in use, newer, foreign or damaged.
    pub fn open(directory: &Path) -> Result<Store> {
        Self::open_with(directory, Limits::default())
    }

    pub fn open_with(directory: &Path, limits: Limits) -> Result<Store> {
        Self::open_at(&Location::directory(directory)?, limits)
    }

    /// If the store is shared and another server has it, stands by until that one has ended or gone silent.
    pub fn open_at(location: &Location, limits: Limits) -> Result<Store> {
        let Media { blobs, log, secrets, lock } = location.claim(&limits)?;
        let shared = Arc::new(recover(BlobStore::over(blobs, location.blobs(), "store", limits)?, log)?);
        let last_time = shared.state.lock().last_time();
        Ok(Self {
            writer: Mutex::new(Ok(last_time)),
            running: RwLock::new(Some((Background::start(&shared)?, lock))),
            ended_writers: Mutex::default(),
            syncing: Mutex::default(),
            shared,
            secrets,
        })
    }

    pub fn secrets(&self) -> Secrets {
        self.secrets.clone()
    }

    /// Succeeds only if no other server had taken over when it was called, so that no write is unknown to this one.
    pub fn confirm_writer(&self) -> Result<()> {
        self.shared.log.confirm_writer()
    }

    /// Blocks until the store is lost to another server, and says why. Nothing if it is closed first, or is not shared.
    pub fn await_takeover(&self) -> Option<Error> {
        self.shared.log.await_takeover()
    }

    /// For reading snapshots and for sorters; `blobs().location()` is what replicas need.
    pub fn blobs(&self) -> &BlobStore {
        &self.shared.blobs
    }

    /// Makes a group of commits durable, all or none, with one sync. Times must not decrease. One caller at a time,
    /// who applies the results in the order logged.
    ///
    /// On `Err` the group is not there, unless the error is 08007: then it may be at the next start.
    pub fn log(&self, commits: &[Commit]) -> Result<Logged> {
        self.log_and(commits, &|| {})
    }

    /// The same, with work that may go on during the sync: see [`crate::Log::append_and`].
    pub fn log_and(&self, commits: &[Commit], meanwhile: &dyn Fn()) -> Result<Logged> {
        self.append(&mut self.writer.lock(), commits, meanwhile)
    }

    /// Writes one entry of the log, with what the journal has waiting.
    fn append(&self, writer: &mut Result<Timestamp>, commits: &[Commit], meanwhile: &dyn Fn()) -> Result<Logged> {
        let last_time = commits.iter().try_fold(writer.clone()?, |previous, commit| {
            let backwards =
                || Error::internal(format_args!("a commit at {} follows one at {}", commit.time.0, previous.0));
            (commit.time >= previous).then_some(commit.time).ok_or_else(backwards)
        })?;
        let commits: Vec<Commit> = commits.iter().map(|commit| self.stamped(commit)).collect();
        let derived = mem::take(&mut self.shared.state.lock().journal.unlogged);
        let entry = postcard::to_stdvec(&(&commits, &derived)).map_err(Error::internal)?;
        let appended = self.shared.log.append_and(&entry, meanwhile);

        let needed_through = match &appended {
            Ok(sequence) => Some(*sequence),
            // No checkpoint can tell whether it will be replayed, so its blobs stay.
            Err(error) => (error.code == SqlState::TRANSACTION_RESOLUTION_UNKNOWN).then_some(Sequence(u64::MAX)),
        };
        let written = commits.iter().flat_map(|commit| &commit.writes).map(|(_, run)| run);
        let runs = written.chain(derived.iter().flat_map(|append| &append.runs));
        self.shared.log_pins.lock().extend(runs.filter_map(|run| Some((needed_through?, Pin::new(run)?))));
        if appended.is_ok() {
            *writer = Ok(last_time);
        } else {
            self.shared.state.lock().journal.unlogged.splice(..0, derived);
        }
        Ok(Logged { sequence: appended?, entry_bytes: entry.len(), commits })
    }

    fn stamped(&self, commit: &Commit) -> Commit {
        let writes = commit.writes.iter().map(|(id, run)| (*id, run.at(commit.time).owned_by(self.blobs())));
        Commit { time: commit.time, writes: writes.collect(), drops: commit.drops.clone() }
    }

    /// Makes logged commits visible. Memory only.
    pub fn apply(&self, logged: Logged) {
        self.shared.change(|state| state.apply(logged.sequence, logged.entry_bytes, logged.commits));
    }

    /// The latest time of a commit applied, or of anything recovered.
    pub fn last_time(&self) -> Timestamp {
        self.shared.state.lock().last_time()
    }

    /// Adds recomputable updates, with their own times, after which `id` has all its updates up to `complete_through`.
    /// They are visible at once, and durable with the next checkpoint, all or none. Does nothing if the collection has
    /// been dropped.
    pub fn append_derived(&self, id: Id, runs: Vec<Run>, complete_through: Timestamp) {
        let runs: Vec<Run> = runs.into_iter().map(|run| run.owned_by(self.blobs())).collect();
        self.shared.change(|state| state.append_derived(id, runs, complete_through));
    }

    /// Records times that a derived collection will never compute.
    pub fn add_gap(&self, id: Id, gap: Range<Timestamp>) {
        self.shared.change(|state| state.add_gap(id, gap));
    }

    /// From now on the derived updates of these collections, and of no others, are also logged with the next commit.
    pub fn set_journaled(&self, ids: HashSet<Id>) {
        self.shared.state.lock().set_journaled(ids);
    }

    /// Makes the derived updates of the journaled collections durable, unless they are.
    pub fn sync_derived(&self) -> Result<()> {
        let _alone = self.syncing.lock();
        if mem::take(&mut self.shared.state.lock().journal.needs_checkpoint) {
            self.checkpoint().inspect_err(|_| self.shared.state.lock().journal.needs_checkpoint = true)?;
        }
        // They may be on their way to the log with a commit.
        let mut writer = self.writer.lock();
        let is_logged = self.shared.state.lock().journal.unlogged.is_empty();
        // The state has them already, so there is nothing to apply.
        if is_logged { Ok(()) } else { self.append(&mut writer, &[], &|| {}).map(drop) }
    }

    /// From now on the blobs of these collections, and of no others, are kept apart by the age of their rows. To be
    /// called again as time passes.
    pub fn set_aging(&self, aging: HashMap<Id, Aging>) {
        self.shared.change(|state| state.set_aging(aging));
    }

    pub fn saved(&self, dataflow: Id) -> Option<SavedState> {
        self.shared.state.lock().saved.get(&dataflow).cloned()
    }

    /// Each dataflow that has saved state, with its time and its size in bytes.
    pub fn saved_states(&self) -> Vec<(Id, Timestamp, u64)> {
        let summary = |(id, it): (&Id, &SavedState)| (*id, it.mark.time, it.blobs().map(|blob| blob.size()).sum());
        self.shared.state.lock().saved.iter().map(summary).collect()
    }

    /// Makes the mark of a dataflow that is about to be saved, or gives it up.
    pub fn set_saving(&self, dataflow: Id, mark: Option<Mark>) {
        self.shared.change(|state| state.set_saving(dataflow, mark));
    }

    /// Replaces or forgets the saved state of some dataflows, durably with the next checkpoint, all or none. Each has
    /// the mark that [`Self::set_saving`] was given, and adopted blobs.
    pub fn set_saved(&self, states: Vec<(Id, Option<SavedState>)>) {
        self.shared.change(|state| {
            for (dataflow, saved) in states {
                state.set_saved(dataflow, saved);
                state.set_saving(dataflow, None);
            }
        });
    }

    /// The time of the collection's last commit, or the time through which its derived updates are complete.
    pub fn written_through(&self, id: Id) -> Timestamp {
        self.shared.state.lock().written_through(id)
    }

    /// Takes ownership of a blob that another process wrote and handed over: dropping the result unused deletes it.
    /// Fails if it is gone. An in-memory run is returned as it is.
    pub fn adopt(&self, run: Run) -> Result<Run> {
        let Contents::Blob(blob) = run.contents() else { return Ok(run) };
        blob.check_present(self.blobs())?;
        self.unless_orphaned(&blob.name.clone(), || run.owned_by(self.blobs()))
    }

    /// Likewise for the blobs of saved state, some of which it may own already.
    pub fn adopt_saved(&self, part: &mut SavedPart) -> Result<()> {
        part.blobs_mut().try_for_each(|blob| self.unless_orphaned(&blob.name.clone(), || blob.own(self.blobs())))
    }

    fn unless_orphaned<T>(&self, name: &str, own: impl FnOnce() -> T) -> Result<T> {
        let ended_writers = self.ended_writers.lock();
        if ended_writers.iter().any(|prefix| name.starts_with(prefix)) && !self.blobs().owns(name) {
            return Err(Error::new(SqlState::IO_ERROR, "the replica that wrote a blob has ended"));
        }
        Ok(own())
    }

    /// Deletes the unadopted blobs of a writer that has ended.
    pub fn remove_orphans(&self, writer_name: &str) -> Result<()> {
        let running = self.running.read();
        running.as_ref().ok_or_else(closed)?;
        let (prefix, mut ended_writers) = (writer_prefix(writer_name)?, self.ended_writers.lock());
        ended_writers.truncate(REMEMBERED_WRITERS);
        ended_writers.push_front(prefix.clone());
        drop(ended_writers);
        self.blobs().remove_unowned(self.blobs().raw().list(&prefix)?)
    }

    /// Empty for a collection that was never written, or was dropped.
    pub fn snapshot(&self, id: Id) -> Snapshot {
        self.snapshot_at(id, Timestamp::MAX)
    }

    /// One that has every time from `time` on, if the collection is readable then.
    pub fn snapshot_at(&self, id: Id, time: Timestamp) -> Snapshot {
        self.shared.state.lock().snapshot(id, time)
    }

    pub fn readable(&self, id: Id) -> Readable {
        self.shared.state.lock().readable(id)
    }

    /// Promises that later snapshots of `id` are not read before `since`: earlier times may become `since`, and a row
    /// retracted by then can vanish. A since never goes back.
    pub fn allow_compaction(&self, id: Id, since: Timestamp) {
        self.compact_with_history(id, since, since);
    }

    /// The same, but [`Self::snapshot_at`] keeps the times that it has from `history_since` on.
    pub fn compact_with_history(&self, id: Id, history_since: Timestamp, since: Timestamp) {
        self.shared.change(|state| state.allow_compaction(id, history_since, since));
    }

    /// The collections that have been written and not dropped, in order.
    pub fn collections(&self) -> Vec<Id> {
        let mut ids = self.shared.state.lock().ids();
        ids.sort_unstable();
        ids
    }

    /// Blocks while too much waits in memory for a checkpoint, and fails if checkpoints do. Call it before a write,
    /// holding no lock. It calls `check` now and then, whose error ends the wait.
    pub fn wait_for_room(&self, mut check: impl FnMut() -> Result<()>) -> Result<()> {
        let mut state = self.shared.state.lock();
        while !state.has_room() {
            if let Some(error) = state.checkpoint_failure.clone().or_else(|| self.shared.is_stopping().then(closed)) {
                return Err(error);
            }
            self.shared.room.wait_for(&mut state, ROOM_CHECK_INTERVAL);
            parking_lot::MutexGuard::unlocked(&mut state, &mut check)?;
        }
        Ok(())
    }

    /// Checkpoints now, rather than when the background would: on `Ok`, derived updates so far are durable.
    pub fn checkpoint(&self) -> Result<()> {
        let running = self.running.read();
        running.as_ref().ok_or_else(closed)?;
        checkpoint(&self.shared)
    }

    /// Checkpoints, stops, and lets another server have the store. Later writes fail.
    pub fn close(&self) -> Result<()> {
        let mut running = self.running.write();
        let Some((background, lock)) = running.take() else { return Ok(()) };
        *self.writer.lock() = Err(closed());
        drop(background);
        let result = checkpoint(&self.shared);
        self.shared.log.release();
        drop(lock);
        result
    }
}

fn closed() -> Error {
    Error::new(SqlState::ADMIN_SHUTDOWN, "the store is closed")
}

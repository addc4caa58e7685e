//! Durable collections over a commit log and immutable blobs.
#![allow(unused_variables, dead_code, clippy::todo)]

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use freshet_value::{Diff, Id, KeyRange, Result, Timestamp};
use serde::{Deserialize, Serialize};

/// One change to a collection. `key` is the encoded primary key, or empty. Order: key, row, time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Update<'a> {
    pub key: &'a [u8],
    pub row: &'a [u8],
    pub time: Timestamp,
    pub diff: Diff,
}

/// A list of updates in a few contiguous buffers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Updates {}

impl Updates {
    pub fn new() -> Self { todo!() }
    pub fn push(&mut self, key: &[u8], row: &[u8], time: Timestamp, diff: Diff) { todo!() }
    /// Adds all of `other` at the end.
    pub fn append(&mut self, other: &Updates) { todo!() }
    pub fn get(&self, index: usize) -> Update<'_> { todo!() }
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Update<'_>> + DoubleEndedIterator + Clone { (0..self.len()).map(|index| self.get(index)) }
    pub fn len(&self) -> usize { todo!() }
    pub fn is_empty(&self) -> bool { todo!() }
    /// The memory that the updates take.
    pub fn bytes(&self) -> usize { todo!() }
    pub fn clear(&mut self) { todo!() }
    /// Sorts, sums the diffs of equal (key, row, time), and removes zeros.
    pub fn consolidate(&mut self) { todo!() }
}

/// One sorted, consolidated batch, in memory or in a blob. Cheap to clone.
///
/// A blob run made by or adopted into the store's process keeps its file alive. A deserialized one holds nothing:
/// the sender keeps its clone as the lease.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {}

impl Run {
    /// An in-memory run; consolidates `updates`.
    pub fn new(updates: Updates) -> Self { todo!() }
    /// The same updates, all at `time`. Nothing is rewritten.
    pub fn at(&self, time: Timestamp) -> Run { todo!() }
    pub fn len(&self) -> usize { todo!() }
    pub fn is_empty(&self) -> bool { todo!() }
    pub fn bytes(&self) -> usize { todo!() }
    pub fn is_blob(&self) -> bool { todo!() }
    /// The earliest and the latest time of an update.
    pub fn times(&self) -> RangeInclusive<Timestamp> { todo!() }
    /// Gives up ownership of the blob, so that it outlives this run and its clones. A replica calls this on a run that
    /// it sends to be adopted by the store.
    pub fn hand_over(&self) { todo!() }
}

/// Where the blobs are: all that another process needs to read and write them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlobLocation {
    Directory(PathBuf),
}

/// A process's access to the blobs, with its cache. Cheap to clone.
#[derive(Clone, Debug)]
pub struct BlobStore {}

impl BlobStore {
    /// Blobs written through the result are named after `writer_name` (letters, digits, `_`, `-`).
    pub fn open(location: &BlobLocation, writer_name: &str) -> Result<Self> { todo!() }
    pub fn location(&self) -> &BlobLocation { todo!() }
}

/// Sorts any amount of updates in bounded memory. Its blobs are deleted when the last clone of their run is dropped,
/// unless it was committed or handed over.
pub struct Sorter {}

impl Sorter {
    pub fn new(blobs: &BlobStore) -> Self { todo!() }
    /// Adds an update whose time is to be given by [`Run::at`].
    pub fn push(&mut self, key: &[u8], row: &[u8], diff: Diff) -> Result<()> { todo!() }
    /// Adds an update whose time is known.
    pub fn push_at(&mut self, key: &[u8], row: &[u8], time: Timestamp, diff: Diff) -> Result<()> { todo!() }
    /// No run if nothing is left, one in-memory run if little is, and otherwise durable blobs, which may overlap.
    pub fn finish(self) -> Result<Vec<Run>> { todo!() }
}

/// A collection's whole history back to its since. Callers may add runs of their own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub runs: Vec<Run>,
}

/// A stretch of a collection in (key, row) order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {}

impl Snapshot {
    /// The contents at `time` whose keys are in `range`.
    pub fn read_at(&self, blobs: &BlobStore, time: Timestamp, range: &KeyRange) -> Result<Cursor> { todo!() }
    /// Exactly `count` disjoint parts of about equal size, in order; the same in every process.
    pub fn split(&self, blobs: &BlobStore, count: usize) -> Result<Vec<Part>> { todo!() }
    /// The contents at `time` within `part`.
    pub fn read_part(&self, blobs: &BlobStore, time: Timestamp, part: &Part) -> Result<Cursor> { todo!() }
    /// The updates at times from `from` on, consolidated, in (key, row, time) order.
    pub fn changes(&self, blobs: &BlobStore, from: Timestamp) -> Result<Changes> { todo!() }
    /// An upper bound on the number of distinct rows.
    pub fn len(&self) -> usize { todo!() }
    pub fn is_empty(&self) -> bool { todo!() }
    pub fn bytes(&self) -> usize { todo!() }
}

/// Reads consolidated contents in (key, row) order. Owns what it reads (`Send + 'static`).
pub struct Cursor {}

impl Cursor {
    /// The next (key, row, count) whose count is not zero.
    pub fn next(&mut self) -> Result<Option<(&[u8], &[u8], Diff)>> { todo!() }
    /// Skips the rows whose key is below `key`. Never moves back.
    pub fn seek(&mut self, key: &[u8]) -> Result<()> { todo!() }
}

/// Reads updates with their times. Owns what it reads.
pub struct Changes {}

impl Changes {
    pub fn next(&mut self) -> Result<Option<Update<'_>>> { todo!() }
}

/// An atomic change to any number of collections.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    pub time: Timestamp,
    /// The store stamps each run with `time`.
    pub writes: Vec<(Id, Run)>,
    /// Collections to remove, after the writes. Their ids are not to be used again.
    pub drops: Vec<Id>,
}

/// Commits that are durable and not yet visible.
#[must_use = "logged commits must be applied"]
pub struct Logged {}

/// The durable collections of one data directory.
pub struct Store {}

impl Store {
    pub fn open(directory: &Path) -> Result<Store> { todo!() }
    /// For reading snapshots and for sorters; `blobs().location()` is what replicas need.
    pub fn blobs(&self) -> &BlobStore { todo!() }
    /// Makes a group of commits durable. One caller at a time, who applies the result before the next group.
    pub fn log(&self, commits: &[Commit]) -> Result<Logged> { todo!() }
    /// Makes logged commits visible. Memory only.
    pub fn apply(&self, logged: Logged) { todo!() }
    /// The latest time ever logged.
    pub fn last_time(&self) -> Timestamp { todo!() }
    /// Adds recomputable updates, with their own times: visible at once, durable with the next checkpoint.
    pub fn append_derived(&self, id: Id, runs: Vec<Run>) { todo!() }
    /// Takes ownership of a blob that another process wrote and handed over. An in-memory run is returned as it is.
    pub fn adopt(&self, run: Run) -> Result<Run> { todo!() }
    pub fn snapshot(&self, id: Id) -> Snapshot { todo!() }
    /// Promises that later snapshots of `id` are not read before `since`: earlier times may become `since`.
    pub fn allow_compaction(&self, id: Id, since: Timestamp) { todo!() }
    pub fn collections(&self) -> Vec<Id> { todo!() }
    /// Deletes the unadopted blobs of a writer that has ended.
    pub fn remove_orphans(&self, writer_name: &str) -> Result<()> { todo!() }
    /// Blocks while too much waits in memory for a checkpoint. Call it before a write, holding no lock.
    pub fn wait_for_room(&self) -> Result<()> { todo!() }
    /// Checkpoints and stops. Later writes fail.
    pub fn close(&self) -> Result<()> { todo!() }
}

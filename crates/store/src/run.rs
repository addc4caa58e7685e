//! A run is one sorted, consolidated batch of updates. A collection is the sum of its runs, in any order.

use std::ops::RangeInclusive;
use std::sync::Arc;

use freshet_value::{KeyRange, Timestamp};
use serde::{Deserialize, Serialize};

use crate::aging::Ages;
use crate::alteration::{Alteration, Widening};
use crate::blob_store::Lease;
use crate::run_blob::RunBlob;
use crate::{BlobStore, Part, Update, Updates};

/// One sorted, consolidated batch, in memory or in a blob. Cheap to clone.
///
/// A blob run that this process wrote or adopted keeps its blob alive. A deserialized one holds nothing: the sender
/// keeps its clone as the lease.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    body: Arc<Body>,
    reading: Reading,
    #[serde(skip)]
    pub(crate) lease: Option<Arc<Lease>>,
    /// Of a blob whose rows expire, once a merge has looked at it.
    #[serde(skip)]
    pub(crate) ages: Option<Ages>,
}

/// How the updates of a run differ from those of its body. Stored, so the order of the variants is fixed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Reading {
    AsWritten,
    /// Replaces the time of every update.
    Stamped(Timestamp),
    /// Stamped too. Only a blob is read in this way.
    Altered(Timestamp, Arc<Alteration>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(try_from = "(Summary, Contents)")]
struct Body {
    summary: Summary,
    contents: Contents,
}

/// Merging goes by the summary, and deleting by the blob's name, so neither is taken on trust.
impl TryFrom<(Summary, Contents)> for Body {
    type Error = &'static str;

    fn try_from((mut summary, contents): (Summary, Contents)) -> Result<Self, Self::Error> {
        match &contents {
            Contents::Memory(updates) => summary = Summary::of(updates),
            Contents::Blob(blob) if blob.name.contains('/') => return Err("a blob's name is a path"),
            Contents::Blob(_) if !summary.is_possible() => return Err("a run's summary is impossible"),
            Contents::Blob(_) => {}
        }
        Ok(Self { summary, contents })
    }
}

#[derive(Debug, Deserialize)]
#[serde(from = "StoredContents<Arc<Updates>, RunBlob>")]
pub(crate) enum Contents {
    Memory(Arc<Updates>),
    Blob(RunBlob),
}

/// The order of the variants is fixed.
#[derive(Serialize, Deserialize)]
enum StoredContents<M, B> {
    Memory(M),
    BlobByRow(B),
    BlobByColumn(B),
}

impl From<StoredContents<Arc<Updates>, RunBlob>> for Contents {
    fn from(stored: StoredContents<Arc<Updates>, RunBlob>) -> Self {
        match stored {
            StoredContents::Memory(updates) => Self::Memory(updates),
            StoredContents::BlobByRow(mut blob) => {
                blob.is_by_row = true;
                Self::Blob(blob)
            }
            StoredContents::BlobByColumn(blob) => Self::Blob(blob),
        }
    }
}

impl Serialize for Contents {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = match self {
            Self::Memory(updates) => StoredContents::Memory(updates),
            Self::Blob(blob) if blob.is_by_row => StoredContents::BlobByRow(blob),
            Self::Blob(blob) => StoredContents::BlobByColumn(blob),
        };
        stored.serialize(serializer)
    }
}

/// What is known of a run without reading it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) all: Extent,
    retractions: Extent,
}

impl Summary {
    fn of(updates: &Updates) -> Self {
        let mut summary = Self::default();
        updates.iter().for_each(|update| summary.add(update, update.bytes()));
        summary
    }

    fn is_possible(&self) -> bool {
        /// Sizes of many runs can still be added up.
        const MOST_BYTES: u64 = 1 << 50;
        let is_possible =
            |it: &Extent| it.count <= it.bytes && it.bytes as u64 <= MOST_BYTES && it.earliest <= it.latest;
        let is_part = self.retractions.bytes <= self.all.bytes && self.retractions.count <= self.all.count;
        is_possible(&self.all) && is_possible(&self.retractions) && is_part
    }

    pub(crate) fn include(&mut self, other: &Self) {
        self.all.include(other.all);
        self.retractions.include(other.retractions);
    }

    pub(crate) fn stamped(self, time: Timestamp) -> Self {
        Self { all: self.all.stamped(Some(time)), retractions: self.retractions.stamped(Some(time)) }
    }

    #[inline]
    pub(crate) fn add(&mut self, update: Update, bytes: usize) {
        let own = Extent { count: 1, bytes, earliest: update.time, latest: update.time };
        self.all.include(own);
        if update.diff < 0 {
            self.retractions.include(own);
        }
    }
}

/// The number, size and time bounds of some updates.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) count: usize,
    pub(crate) bytes: usize,
    pub(crate) earliest: Timestamp,
    pub(crate) latest: Timestamp,
}

impl Extent {
    #[inline]
    fn include(&mut self, other: Self) {
        if other.count > 0 {
            self.earliest = if self.count == 0 { other.earliest } else { self.earliest.min(other.earliest) };
            self.latest = self.latest.max(other.latest);
            self.count += other.count;
            self.bytes += other.bytes;
        }
    }

    fn stamped(self, stamp: Option<Timestamp>) -> Self {
        stamp.map_or(self, |time| Self { earliest: time, latest: time, ..self })
    }
}

impl Run {
    /// The memory that a run takes besides its rows.
    pub const OVERHEAD_BYTES: usize = 256;

    /// An in-memory run; consolidates `updates`.
    pub fn new(mut updates: Updates) -> Self {
        updates.consolidate();
        updates.shrink_to_fit();
        Self::from_parts(Summary::of(&updates), Contents::Memory(Arc::new(updates)), None)
    }

    pub(crate) fn from_parts(summary: Summary, contents: Contents, lease: Option<Arc<Lease>>) -> Self {
        Self { body: Arc::new(Body { summary, contents }), reading: Reading::AsWritten, lease, ages: None }
    }

    pub(crate) fn aged(self, ages: Option<Ages>) -> Self {
        Self { ages, ..self }
    }

    /// The same updates, all at `time`. Nothing is rewritten.
    pub fn at(&self, time: Timestamp) -> Run {
        let reading = match &self.reading {
            Reading::Altered(_, alteration) => Reading::Altered(time, alteration.clone()),
            Reading::AsWritten | Reading::Stamped(_) => Reading::Stamped(time),
        };
        Self { body: self.body.clone(), reading, lease: self.lease.clone(), ages: self.ages }
    }

    /// The opposite updates, all at the least time. No blob is read.
    pub fn negated(&self) -> Option<Run> {
        self.altered(&Alteration { is_negated: true, widening: None })
    }

    /// The updates of the rows that have so many `columns`, with the packed `values` after them, all at the least time.
    /// No blob is read.
    pub fn widened(&self, columns: usize, values: &[u8]) -> Option<Run> {
        self.altered(&Alteration { is_negated: false, widening: Some(Widening { columns, values: values.into() }) })
    }

    /// Nothing if no update can be left.
    fn altered(&self, next: &Alteration) -> Option<Run> {
        if let Contents::Memory(updates) = self.contents() {
            return Some(Self::new(next.apply(updates))).filter(|run| !run.is_empty());
        }
        let alteration = self.alteration().cloned().unwrap_or_default().then(next)?;
        let ages = self.ages.filter(|_| next.widening.is_none());
        Some(Self { reading: Reading::Altered(Timestamp::MIN, Arc::new(alteration)), ages, ..self.clone() })
    }

    /// Whether the two are known, without reading them, to have the same updates.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.body, &other.body) && self.reading == other.reading
    }

    /// Whether the two are known, without reading them, to sum to nothing once the times of both have passed.
    pub(crate) fn cancels(&self, other: &Self) -> bool {
        let (Contents::Blob(own), Contents::Blob(others)) = (self.contents(), other.contents()) else { return false };
        let [first, second] = [self, other].map(|run| run.alteration().and_then(|it| it.widening.as_ref()));
        self.is_negated() != other.is_negated() && own.name == others.name && first == second
    }

    pub(crate) fn alteration(&self) -> Option<&Arc<Alteration>> {
        if let Reading::Altered(_, alteration) = &self.reading { Some(alteration) } else { None }
    }

    pub(crate) fn is_negated(&self) -> bool {
        self.alteration().is_some_and(|alteration| alteration.is_negated)
    }

    pub fn len(&self) -> usize {
        self.body.summary.all.count
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size that the updates have in memory; a blob is smaller.
    pub fn bytes(&self) -> usize {
        self.body.summary.all.bytes + self.alteration().map_or(0, |it| self.len().saturating_mul(it.added_bytes()))
    }

    pub fn only_retracts(&self) -> bool {
        self.retractions().count == self.len()
    }

    /// Whether each update is known to add one row, under a key that no other has.
    pub(crate) fn adds_distinct_keys(&self) -> bool {
        match self.contents() {
            Contents::Blob(blob) => blob.has_distinct_keys && self.alteration().is_none(),
            Contents::Memory(updates) => {
                let mut previous = &[][..];
                updates.iter().all(|it| it.diff == 1 && std::mem::replace(&mut previous, it.key) != it.key)
            }
        }
    }

    /// Whether it is a blob of format 1, which a merge is to write again.
    pub(crate) fn is_outdated(&self) -> bool {
        matches!(self.contents(), Contents::Blob(blob) if blob.is_by_row)
    }

    pub fn is_blob(&self) -> bool {
        matches!(self.contents(), Contents::Blob(_))
    }

    /// The memory that holding it takes, or sending it to a replica. A blob counts as none.
    pub fn memory_bytes(&self) -> usize {
        if self.is_blob() { 0 } else { Self::OVERHEAD_BYTES + self.bytes() }
    }

    /// The earliest and the latest time of an update.
    pub fn times(&self) -> RangeInclusive<Timestamp> {
        let all = self.body.summary.all.stamped(self.stamp());
        all.earliest..=all.latest
    }

    /// Gives up ownership of the blob, so that it outlives this run and its clones. A replica calls this on a run that
    /// it sends to be adopted by the store.
    pub fn hand_over(&self) {
        if let Some(lease) = &self.lease {
            lease.waive();
        }
    }

    /// This run, keeping its blob alive on behalf of `owner`.
    pub fn owned_by(mut self, owner: &BlobStore) -> Self {
        if let Contents::Blob(blob) = self.contents() {
            let lease = owner.lease(&blob.name);
            if let Some(former) = self.lease.take().filter(|former| !Arc::ptr_eq(former, &lease)) {
                former.waive();
            }
            self.lease = Some(lease);
        }
        self
    }

    pub(crate) fn contents(&self) -> &Contents {
        &self.body.contents
    }

    #[inline]
    pub(crate) fn stamp(&self) -> Option<Timestamp> {
        if let Reading::Stamped(time) | Reading::Altered(time, _) = self.reading { Some(time) } else { None }
    }

    pub(crate) fn retractions(&self) -> Extent {
        let Summary { all, retractions } = self.body.summary;
        let others = || Extent { count: all.count - retractions.count, bytes: all.bytes - retractions.bytes, ..all };
        if self.is_negated() { others() } else { retractions }.stamped(self.stamp())
    }

    /// A run that has at least the updates with keys in `range`, if there may be any.
    pub(crate) fn narrowed(&self, range: &KeyRange) -> Option<Self> {
        let Contents::Memory(updates) = self.contents() else {
            let (first, last) = self.key_bounds();
            return Part::of_keys(range).meets_keys(first, last).then(|| self.clone());
        };
        let start = updates.search(0, &range.start, &[]);
        let end = range.end.as_ref().map_or(updates.len(), |end| updates.search(start, end, &[]));
        if end - start == updates.len() {
            return Some(self.clone());
        }
        let mut kept = Updates::new();
        (start..end).map(|index| updates.get(index)).for_each(|it| kept.push(it.key, it.row, it.time, it.diff));
        (start < end).then(|| Self { reading: self.reading.clone(), ..Self::new(kept) })
    }

    /// No key of the run is below the first of these, or above the second.
    pub(crate) fn key_bounds(&self) -> (&[u8], &[u8]) {
        match self.contents() {
            Contents::Memory(updates) if updates.is_empty() => (&[], &[]),
            Contents::Memory(updates) => (updates.get(0).key, updates.get(updates.len() - 1).key),
            Contents::Blob(blob) => (&blob.first_key, &blob.last_key),
        }
    }
}

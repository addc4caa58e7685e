//! A collection as a value: the runs that it had at some moment. Later writes, merges and drops leave it alone.

use std::sync::atomic::AtomicBool;

use freshet_value::{KeyRange, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::bound::Bound;
use crate::cursor::Times;
use crate::run::Contents;
use crate::{BlobStore, Changes, Cursor, Part, Run, Sorter, blob_merge};

/// How many places of a run are considered for each cut of a split.
const SAMPLES_PER_PART: usize = 16;

/// A collection's whole history back to its since. Callers may add runs of their own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub runs: Vec<Run>,
}

impl Snapshot {
    /// The contents at `time` whose keys are in `range`. `time` must not be before the since.
    pub fn read_at(&self, blobs: &BlobStore, time: Timestamp, range: &KeyRange) -> Result<Cursor> {
        Cursor::open(&self.runs, blobs, time, Part::of_keys(range))
    }

    /// The contents at `time` within `part`. `time` must not be before the since.
    pub fn read_part(&self, blobs: &BlobStore, time: Timestamp, part: &Part) -> Result<Cursor> {
        Cursor::open(&self.runs, blobs, time, part.clone())
    }

    /// The updates at times from `from` on. For these to be the times written, `from` must be after the since.
    pub fn changes(&self, blobs: &BlobStore, from: Timestamp) -> Result<Changes> {
        Changes::open(&self.runs, blobs, Times { from, ..Times::UNCHANGED }, Part::default())
    }

    /// The rows that it has at `time`, as updates at that time.
    pub fn merged_at(&self, blobs: &BlobStore, time: Timestamp) -> Result<Vec<Run>> {
        let (mut cursor, mut sorter) = (self.read_at(blobs, time, &KeyRange::all())?, Sorter::new(blobs));
        while let Some((key, row, diff)) = cursor.next()? {
            sorter.push_at(key, row, time, diff)?;
        }
        sorter.finish()
    }

    /// Exactly `count` (at least one) disjoint parts of about equal size that cover everything, in order. They depend
    /// only on the snapshot, so every process finds the same.
    pub fn split(&self, blobs: &BlobStore, count: usize) -> Result<Vec<Part>> {
        let mut samples = if count > 1 { self.samples(blobs, count * SAMPLES_PER_PART)? } else { Vec::new() };
        samples.sort_unstable();
        let total: usize = samples.iter().map(|(_, bytes)| bytes).sum();
        let mut samples = samples.into_iter().peekable();
        let (mut parts, mut start, mut passed) = (Vec::new(), Bound::default(), 0);
        for cut in 1..count {
            while samples.len() > 1 && samples.peek().is_some_and(|(_, bytes)| passed + bytes / 2 < total / count * cut)
            {
                passed += samples.next().map_or(0, |(_, bytes)| bytes);
            }
            let end = samples.peek().map_or(&start, |(bound, _)| bound).clone();
            parts.push(Part { start: std::mem::replace(&mut start, end.clone()), end: Some(end) });
        }
        parts.push(Part { start, end: None });
        Ok(parts)
    }

    /// Places in each run, each with the size of the stretch that follows it.
    fn samples(&self, blobs: &BlobStore, wanted: usize) -> Result<Vec<(Bound, usize)>> {
        let mut samples = Vec::new();
        for run in &self.runs {
            let bounds: Vec<Bound> = match run.contents() {
                Contents::Memory(updates) => {
                    updates.iter().step_by(updates.len().div_ceil(wanted).max(1)).map(Bound::near).collect()
                }
                Contents::Blob(blob) => match blob.index(blobs)? {
                    index if index.blocks.len() < wanted / 4 => index.pages.iter().map(Bound::near).collect(),
                    // A part that starts where a block does is found without reading any.
                    index => index.blocks.iter().map(|block| block.first.clone()).collect(),
                },
            };
            let bytes = run.bytes() / bounds.len().max(1);
            samples.extend(bounds.into_iter().map(|bound| (bound, bytes)));
        }
        Ok(samples)
    }

    /// The least range that has all the keys.
    pub fn key_range(&self) -> KeyRange {
        let bounds = || self.runs.iter().map(Run::key_bounds);
        let (first, last) = (bounds().map(|(first, _)| first).min(), bounds().map(|(_, last)| last).max());
        KeyRange { start: first.unwrap_or_default().to_vec(), end: Some([last.unwrap_or_default(), &[0]].concat()) }
    }

    /// A snapshot that says the same of the keys in `ranges`, and is cheaper to send. Of others it may say anything.
    pub fn narrowed(&self, ranges: &[KeyRange]) -> Self {
        let Some(start) = ranges.iter().map(|range| &range.start).min() else { return Self::default() };
        let end = ranges.iter().try_fold(start, |end, range| Some(end.max(range.end.as_ref()?)));
        let hull = KeyRange { start: start.clone(), end: end.cloned() };
        Self { runs: self.runs.iter().filter_map(|run| run.narrowed(&hull)).collect() }
    }

    /// The same updates, with those that were in memory in a blob. Their times are kept from `since` on.
    pub fn spilled(&self, blobs: &BlobStore, since: Timestamp) -> Result<Self> {
        let (mut runs, in_memory): (Vec<_>, Vec<_>) = self.runs.iter().cloned().partition(Run::is_blob);
        runs.extend(blob_merge::to_blob(&in_memory, since, blobs, &AtomicBool::new(false))?);
        Ok(Self { runs })
    }

    /// The runs that have updates after `time`. If there is a mark then, they have no others.
    pub fn after(&self, time: Timestamp) -> Self {
        Self { runs: self.runs.iter().filter(|run| *run.times().end() > time).cloned().collect() }
    }

    /// Whether each update is known, without reading a blob, to add one row under a key that no other has.
    pub fn adds_distinct_keys(&self) -> bool {
        let mut bounds = Vec::from_iter(self.runs.iter().map(Run::key_bounds));
        bounds.sort_unstable();
        bounds.is_sorted_by(|earlier, later| earlier.1 < later.0) && self.runs.iter().all(Run::adds_distinct_keys)
    }

    pub fn has_retractions(&self) -> bool {
        self.runs.iter().any(|run| run.retractions().count > 0)
    }

    /// The size of the runs that are not blobs.
    pub fn memory_bytes(&self) -> usize {
        self.runs.iter().map(Run::memory_bytes).sum()
    }

    /// An upper bound on the number of distinct rows.
    pub fn len(&self) -> usize {
        self.runs.iter().map(Run::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> usize {
        total_bytes(&self.runs)
    }
}

pub(crate) fn total_bytes(runs: &[Run]) -> usize {
    runs.iter().map(Run::bytes).sum()
}

//! Where a plan's rows come from.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use freshet_plan::Source;
use freshet_store::{BlobStore, Snapshot};
use freshet_value::{Diff, Error, Id, KeyRange, Result, Timestamp, row};

/// Receives a key, a row and its count, and says whether the scan should go on.
pub type Visit<'a> = dyn FnMut(&[u8], &[u8], Diff) -> Result<ControlFlow<()>> + 'a;

/// The contents of tables, materialized views and indexes, all at one time.
pub trait Sources {
    /// Visits the rows of `source` whose keys are in `range`, with positive counts, in key order or its reverse.
    /// Fails with the source's own error if it holds one. `visit` may start other scans, of the same source too.
    fn scan(&self, source: Source, range: &KeyRange, reverse: bool, visit: &mut Visit) -> Result<()>;

    /// The source as it is stored, if it is better read whole by its blocks than by [`Self::scan`].
    fn blocks(&self, _source: Source) -> Option<(&Snapshot, &BlobStore, Timestamp)> {
        None
    }
}

/// Stored collections as they were at `time`.
#[derive(Clone, Copy, Debug)]
pub struct StoredSources<'a> {
    pub blobs: &'a BlobStore,
    pub time: Timestamp,
    pub snapshots: &'a BTreeMap<Id, Snapshot>,
    /// For some of them, a range outside which they have only deleted rows.
    pub live_keys: &'a BTreeMap<Id, KeyRange>,
}

impl Sources for StoredSources<'_> {
    fn blocks(&self, source: Source) -> Option<(&Snapshot, &BlobStore, Timestamp)> {
        let snapshot = if let Source::Stored(id) = source { self.snapshots.get(&id) } else { None };
        snapshot.filter(|snapshot| snapshot.has_blocks()).map(|snapshot| (snapshot, self.blobs, self.time))
    }

    fn scan(&self, source: Source, range: &KeyRange, reverse: bool, visit: &mut Visit) -> Result<()> {
        let snapshot = if let Source::Stored(id) = source { self.snapshots.get(&id) } else { None };
        let snapshot = snapshot.ok_or_else(|| Error::internal(format!("the store cannot scan {source:?}")))?;
        let narrowed = self.live_keys.get(&source.id()).map(|live| KeyRange {
            start: range.start.clone().max(live.start.clone()),
            end: [&range.end, &live.end].into_iter().flatten().min().cloned(),
        });
        let range = narrowed.as_ref().unwrap_or(range);
        let negative = || Err(negative_count(source));
        if reverse {
            // What has keys has no errors.
            return snapshot.read_backward(self.blobs, self.time, range, |(key, row, count)| match count {
                ..0 => negative(),
                _ => visit(key, row, count),
            });
        }
        let mut cursor = snapshot.read_at(self.blobs, self.time, range)?;
        // Only the empty row sorts before errors. It waits, so that a scan that stops early still meets them.
        let mut empty_rows = 0;
        while let Some((key, row, count)) = cursor.next()? {
            if count < 0 {
                return negative().map(drop);
            } else if key.is_empty() && row.is_empty() {
                empty_rows = count;
            } else if let Some(error) = row::as_error(row) {
                return Err(error);
            } else if visit(key, row, count)?.is_break() {
                return Ok(());
            }
        }
        if empty_rows > 0 {
            return visit(&[], &[], empty_rows).map(drop);
        }
        Ok(())
    }
}

pub(crate) fn negative_count(source: Source) -> Error {
    Error::internal(format!("{source:?} holds a row with a negative count"))
}

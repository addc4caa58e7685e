//! The end of a collection's keys. Cursors only move forward, so it is read in stretches, each before the last.

use std::ops::ControlFlow;

use freshet_value::{KeyRange, Result, Timestamp};

use crate::cursor::Times;
use crate::run::Contents;
use crate::{BlobStore, Changes, CountedRow, Part, Snapshot, Updates};

/// How many updates of an in-memory run the first stretch has at most, and the longest. Of a blob it has two pages.
const FIRST_STRETCH: usize = 16;
const LONGEST_STRETCH: usize = 4096;

impl Snapshot {
    /// Visits the contents at `time` whose keys are in `range`, in the reverse of their order, until `visit` breaks.
    pub fn read_backward(
        &self,
        blobs: &BlobStore,
        time: Timestamp,
        range: &KeyRange,
        mut visit: impl FnMut(CountedRow) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut rows = Updates::new();
        self.visit_stretches(blobs, range, |stretch| {
            let mut cursor = self.read_at(blobs, time, stretch)?;
            rows.clear();
            while let Some((key, row, count)) = cursor.next()? {
                rows.push(key, row, time, count);
            }
            let mut flows = rows.iter().rev().map(|it| visit((it.key, it.row, it.diff)));
            flows.find(|flow| !matches!(flow, Ok(ControlFlow::Continue(())))).unwrap_or(Ok(ControlFlow::Continue(())))
        })
    }

    /// The least part of `known` that has every key with a row at some time from `since` on. A read that keeps to it
    /// does not step over the deleted rows at either end, of which a queue has many.
    pub fn live_keys(&self, blobs: &BlobStore, since: Timestamp, known: &KeyRange) -> Result<Option<KeyRange>> {
        let times = Times { floor: since, ..Times::UNCHANGED };
        let open = |range: &KeyRange| Changes::open(&self.runs, blobs, times, Part::of_keys(range));
        let Some(start) = open(known)?.next()?.map(|first| first.key.to_vec()) else { return Ok(None) };
        let (rest, mut last) = (KeyRange { start: start.clone(), end: known.end.clone() }, None::<Vec<u8>>);
        self.visit_stretches(blobs, &rest, |stretch| {
            let mut changes = open(stretch)?;
            while let Some(update) = changes.next()? {
                update.key.clone_into(last.get_or_insert_default());
            }
            Ok(if last.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(last.map(|last| KeyRange { start, end: Some([&last[..], &[0]].concat()) }))
    }

    /// Visits short ranges that cover `range`, from its end, until `visit` breaks.
    fn visit_stretches(
        &self,
        blobs: &BlobStore,
        range: &KeyRange,
        mut visit: impl FnMut(&KeyRange) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (mut rest, mut length) = (range.clone(), FIRST_STRETCH);
        while !rest.is_empty() {
            let start = self.key_before(blobs, rest.end.as_deref(), length)?.max(rest.start.clone());
            if visit(&KeyRange { start: start.clone(), end: rest.end.replace(start) })?.is_break() {
                break;
            }
            length = LONGEST_STRETCH.min(2 * length);
        }
        Ok(())
    }

    /// A key below `end`, or the empty one, such that no run has much between the two.
    fn key_before(&self, blobs: &BlobStore, end: Option<&[u8]>, length: usize) -> Result<Vec<u8>> {
        let back = |updates: &Updates, steps| {
            let place = end.map_or(updates.len(), |end| updates.search(0, end, &[]));
            place.checked_sub(steps).map(|place| updates.get(place).key.to_vec()).unwrap_or_default()
        };
        self.runs.iter().try_fold(Vec::new(), |greatest, run| {
            Ok(greatest.max(match run.contents() {
                Contents::Memory(updates) => back(updates, length),
                Contents::Blob(blob) => back(&blob.index(blobs)?.pages, 1),
            }))
        })
    }
}

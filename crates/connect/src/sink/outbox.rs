//! A batch of changes as a sink's task takes it: by time, and then by the sink's key.
//!
//! The same changes always give the same order, so a batch that was cut short can be made again and taken up where the
//! destination left off.

use freshet_store::{BlobStore, Cursor, Snapshot, Sorter};
use freshet_value::{Datum, Diff, Error, KeyRange, Result, Timestamp, key, row};

/// The first byte of its keys, which is its part of a sink's [progress](super::progress).
pub(super) const OUTBOX: u8 = 1;

pub struct Packer<'a> {
    blobs: &'a BlobStore,
    by_time: Sorter,
}

#[derive(Default)]
pub struct Outbox {
    pub entries: Snapshot,
    pub changes: u64,
}

impl<'a> Packer<'a> {
    pub fn new(blobs: &'a BlobStore) -> Self {
        Self { blobs, by_time: Sorter::new(blobs) }
    }

    pub fn push(&mut self, time: Timestamp, packed: &[u8], diff: Diff) -> Result<()> {
        self.by_time.push(&start_of(time), packed, diff)
    }

    /// Leaves out the changes that cancel.
    pub fn finish(self, key_columns: &[usize]) -> Result<Outbox> {
        let by_time = Snapshot { runs: self.by_time.finish()? };
        let mut cursor = by_time.read_at(self.blobs, Timestamp::MAX, &KeyRange::all())?;
        let (mut entries, mut changes) = (Sorter::new(self.blobs), 0);
        while let Some((start, packed, diff)) = cursor.next()? {
            // Without a key, removals go first.
            let place =
                if key_columns.is_empty() { vec![(diff > 0).into()] } else { key::pack(project(packed, key_columns)) };
            entries.push(&[start, &place].concat(), packed, diff)?;
            changes += 1;
        }
        Ok(Outbox { entries: Snapshot { runs: entries.finish()? }, changes })
    }
}

/// One change in an outbox.
pub struct Entry<'a> {
    pub time: Timestamp,
    /// The same for the changes of one key at one time, which are next to each other.
    pub group: &'a [u8],
    pub row: &'a [u8],
    pub diff: Diff,
}

pub struct Entries(Cursor);

impl Entries {
    /// The outbox's changes at `from` and later.
    pub fn new(blobs: &BlobStore, outbox: &Snapshot, from: Timestamp) -> Result<Self> {
        let range = KeyRange { start: start_of(from).to_vec(), ..KeyRange::prefix(&[OUTBOX]) };
        outbox.read_at(blobs, Timestamp::MAX, &range).map(Self)
    }

    pub fn read(&mut self) -> Result<Option<Entry<'_>>> {
        let Some((group, row, diff)) = self.0.next()? else { return Ok(None) };
        let time = group[1..].first_chunk().ok_or_else(|| Error::internal("a sink's change has no time"))?;
        Ok(Some(Entry { time: Timestamp(u64::from_be_bytes(*time)), group, row, diff }))
    }
}

pub fn project<'a>(packed: &'a [u8], columns: &[usize]) -> impl Iterator<Item = Datum<'a>> {
    let values = Vec::from_iter(row::iter(packed));
    columns.iter().map(move |column| values.get(*column).copied().unwrap_or_default())
}

fn start_of(time: Timestamp) -> [u8; 9] {
    let mut start = [OUTBOX; 9];
    start[1..].copy_from_slice(&time.0.to_be_bytes());
    start
}

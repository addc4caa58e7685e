//! A source's changes to one collection.
//!
//! A collection takes additions and retractions, while upstreams often give only a key and its new row. The old row
//! is then found in the stored collection, so a source keeps no copy of its own: the writer reads a snapshot that the
//! driver lends it, plus the runs that it has made since. Replacements wait in memory and are settled in key order.

use std::collections::BTreeMap;
use std::mem;

use freshet_store::{Run, Snapshot, Sorter, Updates};
use freshet_value::{Diff, Error, Id, KeyRange, Result, Timestamp};

use crate::{Line, Notice, Order};

/// Replacements are settled when they take this much memory.
const REPLACEMENT_BYTES: usize = 16 << 20;
/// What a replacement costs beyond its key and its row.
const ENTRY_BYTES: usize = 96;
/// Once this much has been committed since the snapshot was lent, a new one is cheaper to read.
const RECENT_BYTES: usize = 4 << 20;
/// Up to this many keys are looked up one by one, which skips most runs.
const FEW_KEYS: usize = 64;

/// After an error it is to be dropped.
pub struct Writer<'a> {
    pub(crate) id: Id,
    line: &'a Line,
    /// At most one of `added` and `replaced` holds anything, so changes take effect in the order given.
    added: Option<Sorter>,
    replaced: BTreeMap<Vec<u8>, Replacement>,
    buffered_bytes: usize,
    /// Not yet committed.
    staged: Vec<Run>,
    /// The collection as it was when it was last fetched, if that is still of use.
    lent: Option<Snapshot>,
    /// Committed since then. In memory, and each less than half of the one before.
    recent: Vec<Run>,
}

struct Replacement {
    row: Option<Vec<u8>>,
    /// The key is known to have no row before this.
    is_new: bool,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(line: &'a Line, id: Id) -> Self {
        let (replaced, staged, recent) = Default::default();
        Self { id, line, added: None, replaced, buffered_bytes: 0, staged, lent: None, recent }
    }

    /// Adds `diff` copies of a packed row, reading nothing. The key is [`crate::Layout::push_key`]'s.
    #[inline]
    pub fn add(&mut self, key: &[u8], row: &[u8], diff: Diff) -> Result<()> {
        if !self.replaced.is_empty() {
            self.stage()?;
        }
        self.buffered_bytes += key.len() + row.len();
        self.added.get_or_insert_with(|| Sorter::new(&self.line.blobs)).push(key, row, diff)
    }

    /// Makes `row` the key's one row, or with `None` leaves the key without any. The key must not be empty.
    pub fn upsert(&mut self, key: &[u8], row: Option<&[u8]>) -> Result<()> {
        self.replace(key, row, false)
    }

    /// As `upsert`, for a key that is known to have no row.
    pub fn insert(&mut self, key: &[u8], row: &[u8]) -> Result<()> {
        self.replace(key, Some(row), true)
    }

    /// The key's row, after every change so far.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if let Some(replacement) = self.replaced.get(key) {
            return Ok(replacement.row.clone());
        }
        self.stage_added()?;
        let mut cursor = self.contents()?.read_at(&self.line.blobs, Timestamp::MAX, &KeyRange::prefix(key))?;
        Ok(cursor.next()?.map(|(_, row, _)| row.to_vec()))
    }

    /// Retracts every row.
    pub fn truncate(&mut self) -> Result<()> {
        self.stage()?;
        let mut cursor = self.contents()?.read_at(&self.line.blobs, Timestamp::MAX, &KeyRange::all())?;
        while let Some((key, row, count)) = cursor.next()? {
            self.line.check()?;
            self.add(key, row, -count)?;
        }
        Ok(())
    }

    /// Turns what is buffered into runs, which frees its memory if it is large.
    pub fn stage(&mut self) -> Result<()> {
        self.stage_added()?;
        self.stage_replaced()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.added.is_none() && self.replaced.is_empty() && self.staged.is_empty()
    }

    /// An upper bound.
    pub(crate) fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }

    /// The runs to commit. The writer takes them to be committed.
    pub(crate) fn take_runs(&mut self) -> Result<Vec<Run>> {
        self.stage()?;
        let runs = mem::take(&mut self.staged);
        let bytes: usize = self.recent.iter().chain(&runs).map(Run::bytes).sum();
        if self.lent.is_none() || bytes > RECENT_BYTES || runs.iter().any(Run::is_blob) {
            (self.lent, self.recent) = (None, Vec::new());
        } else {
            runs.iter().try_for_each(|run| self.remember(run.clone()))?;
        }
        Ok(runs)
    }

    fn remember(&mut self, mut run: Run) -> Result<()> {
        while let Some(previous) = self.recent.pop_if(|previous| previous.bytes() <= 2 * run.bytes()) {
            let both = Snapshot { runs: vec![previous, run] };
            let mut cursor = both.read_at(&self.line.blobs, Timestamp::MAX, &KeyRange::all())?;
            let mut merged = Updates::new();
            while let Some((key, row, count)) = cursor.next()? {
                merged.push(key, row, Timestamp::MIN, count);
            }
            run = Run::new(merged);
        }
        self.recent.push(run);
        Ok(())
    }

    fn replace(&mut self, key: &[u8], row: Option<&[u8]>, is_new: bool) -> Result<()> {
        self.stage_added()?;
        self.buffered_bytes += key.len() + row.map_or(0, <[u8]>::len) + ENTRY_BYTES;
        self.replaced.entry(key.to_vec()).or_insert(Replacement { row: None, is_new }).row = row.map(<[u8]>::to_vec);
        if self.buffered_bytes >= REPLACEMENT_BYTES { self.stage_replaced() } else { Ok(()) }
    }

    fn stage_added(&mut self) -> Result<()> {
        if let Some(sorter) = self.added.take() {
            self.staged.extend(sorter.finish()?);
            self.buffered_bytes = 0;
        }
        Ok(())
    }

    fn stage_replaced(&mut self) -> Result<()> {
        let (replaced, blobs) = (mem::take(&mut self.replaced), &self.line.blobs);
        self.buffered_bytes = 0;
        let mut sorter = Sorter::new(blobs);
        let old_keys: Vec<&[u8]> = replaced.iter().filter(|(_, it)| !it.is_new).map(|(key, _)| &key[..]).collect();
        let contents = if old_keys.is_empty() { Snapshot::default() } else { self.contents()? };
        for keys in old_keys.chunks(if old_keys.len() > FEW_KEYS { usize::MAX } else { 1 }) {
            let range = KeyRange { start: keys[0].to_vec(), ..KeyRange::prefix(keys[keys.len() - 1]) };
            let mut cursor = contents.read_at(blobs, Timestamp::MAX, &range)?;
            let mut wanted = keys;
            while let Some(first) = wanted.first() {
                cursor.seek(first)?;
                let Some((key, row, count)) = cursor.next()? else { break };
                wanted = &wanted[wanted.partition_point(|wanted| *wanted < key)..];
                if wanted.first() == Some(&key) {
                    sorter.push(key, row, -count)?;
                    wanted = &wanted[1..];
                }
            }
        }
        for (key, replacement) in &replaced {
            replacement.row.iter().try_for_each(|row| sorter.push(key, row, 1))?;
        }
        self.staged.extend(sorter.finish()?);
        Ok(())
    }

    /// The collection, with what is staged.
    fn contents(&mut self) -> Result<Snapshot> {
        if self.lent.is_none() {
            let Order::Contents(snapshot) = self.line.ask(&Notice::Fetch(self.id))? else {
                return Err(Error::internal("a fetch was not answered"));
            };
            self.lent = Some(snapshot);
        }
        let lent = self.lent.iter().flat_map(|snapshot| &snapshot.runs);
        Ok(Snapshot { runs: lent.chain(&self.recent).chain(&self.staged).cloned().collect() })
    }
}

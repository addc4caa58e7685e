//! An external sort: how a write of any size becomes runs.
//!
//! A full buffer is sorted, written and synced by another thread while the caller fills the next, so there are at
//! most two. The spilled blobs are the result; merging them is left to compaction, after the commit.

use std::mem;
use std::sync::atomic::AtomicBool;
use std::thread::{self, JoinHandle};

use freshet_value::{Datum, Diff, Error, Result, Timestamp, row};

use crate::column_buffer::ColumnBuffer;
use crate::limits::MERGE_WIDTH;
use crate::run_blob::RunWriter;
use crate::{BlobLocation, BlobStore, Run, Updates, blob_merge};

/// Where blobs are files, and so quick to make, a write to a table becomes one at this fraction of the usual size. In the
/// log it would be written twice, and be sent to each replica as rows.
const TABLE_WRITE_DIVISOR: usize = 8;

/// A spill gives back its emptied buffer with the run.
type Spilled = (Option<Run>, Updates);

/// Sorts any amount of updates in bounded memory. Its blobs are deleted when the last clone of their run is dropped,
/// unless it was committed or handed over.
pub struct Sorter {
    blobs: BlobStore,
    buffer: Updates,
    /// Takes the updates that come as values, once they are many.
    columns: Option<Box<ColumnBuffer>>,
    spill: Option<JoinHandle<Result<Spilled>>>,
    /// A level's runs have been merged that many times. Each level has fewer than `MERGE_WIDTH`.
    levels: Vec<Vec<Run>>,
}

impl Sorter {
    pub fn new(blobs: &BlobStore) -> Self {
        Self { blobs: blobs.clone(), buffer: Updates::new(), columns: None, spill: None, levels: Vec::new() }
    }

    /// Adds an update whose time is to be given by [`Run::at`]. After an error the sorter is to be dropped.
    #[inline]
    pub fn push(&mut self, key: &[u8], row: &[u8], diff: Diff) -> Result<()> {
        self.push_at(key, row, Timestamp::MIN, diff)
    }

    /// Adds an update whose time is known. After an error the sorter is to be dropped.
    pub fn push_at(&mut self, key: &[u8], row: &[u8], time: Timestamp, diff: Diff) -> Result<()> {
        self.buffer.push(key, row, time, diff);
        if self.buffer.bytes() >= self.blobs.limits().sort_buffer_bytes { self.start_spill() } else { Ok(()) }
    }

    /// As [`Self::push`], for a row of a table. Not to be mixed with updates that have times.
    #[inline]
    pub fn push_values(&mut self, key: &[u8], values: &[Datum], diff: Diff) -> Result<()> {
        let Some(columns) = self.columns.as_mut().filter(|columns| columns.arity() == values.len()) else {
            return self.push_packing(key, values, diff);
        };
        columns.push(key, values, diff);
        // Putting them in order takes as much memory again.
        if columns.bytes() < self.blobs.limits().sort_buffer_bytes / 2 {
            return Ok(());
        }
        let full = columns.take();
        self.finish_spill()?;
        self.spawn(move |blobs| Ok((full.write(blobs)?, Updates::new())))
    }

    fn push_packing(&mut self, key: &[u8], values: &[Datum], diff: Diff) -> Result<()> {
        let limits = self.blobs.limits();
        let is_local = matches!(self.blobs.location(), BlobLocation::Directory(_));
        let small_bytes = limits.small_result_bytes / if is_local { TABLE_WRITE_DIVISOR } else { 1 };
        let was_small = self.buffer.bytes() <= small_bytes;
        self.buffer.push_with(key, Timestamp::MIN, diff, |out| values.iter().for_each(|value| row::push(out, *value)));
        if was_small && self.buffer.bytes() > small_bytes && self.columns.is_none() {
            self.columns = ColumnBuffer::of(*limits, &self.buffer).map(Box::new);
            if self.columns.is_some() {
                self.buffer = Updates::new();
            }
        }
        self.keep_below(limits.sort_buffer_bytes)
    }

    /// Spills early if the buffer has reached `bytes`, for a caller that runs many sorters at once.
    pub fn keep_below(&mut self, bytes: usize) -> Result<()> {
        if self.buffer.bytes() >= bytes { self.start_spill() } else { Ok(()) }
    }

    /// No run if nothing is left, one in-memory run if little is, and otherwise durable blobs, which may overlap.
    pub fn finish(mut self) -> Result<Vec<Run>> {
        let (buffer, mut last) = (mem::take(&mut self.buffer), Vec::new());
        if let Some(columns) = &mut self.columns {
            columns.end_chunk();
            last.extend(columns.take().write(&self.blobs)?);
        }
        if self.spill.is_none() && last.is_empty() && buffer.bytes() <= self.blobs.limits().small_result_bytes {
            last.extend(Some(Run::new(buffer)).filter(|run| !run.is_empty()));
        } else if !buffer.is_empty() {
            last.extend(RunWriter::write(&self.blobs, &buffer)?);
        }
        self.finish_spill()?;
        Ok(self.levels.drain(..).flatten().chain(last).collect())
    }

    #[cold]
    fn start_spill(&mut self) -> Result<()> {
        let spare = self.finish_spill()?;
        let mut full = mem::replace(&mut self.buffer, spare);
        self.spawn(move |blobs| {
            let run = RunWriter::write(blobs, &full)?;
            full.clear();
            Ok((run, full))
        })
    }

    fn spawn(&mut self, write: impl FnOnce(&BlobStore) -> Result<Spilled> + Send + 'static) -> Result<()> {
        let blobs = self.blobs.clone();
        self.spill = Some(thread::Builder::new().name("store-spill".into()).spawn(move || write(&blobs))?);
        Ok(())
    }

    /// Waits for the spill in progress, if any, and returns an empty buffer.
    fn finish_spill(&mut self) -> Result<Updates> {
        let Some(spill) = self.spill.take() else { return Ok(Updates::new()) };
        let (mut carried, spare) = spill.join().map_err(|_| Error::internal("the thread of a sort panicked"))??;
        for level in &mut self.levels {
            level.extend(carried.take());
            if level.len() >= MERGE_WIDTH {
                carried = blob_merge::to_blob(&mem::take(level), Timestamp::MIN, &self.blobs, &AtomicBool::new(false))?;
            }
        }
        self.levels.extend(carried.map(|run| vec![run]));
        Ok(spare)
    }
}

impl Drop for Sorter {
    fn drop(&mut self) {
        // Waiting means that an abandoned sorter has left no file behind once it is gone.
        drop(self.spill.take().map(JoinHandle::join));
    }
}

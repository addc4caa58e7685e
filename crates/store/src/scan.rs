//! Reading a collection in bulk, where order does not matter: blocks are given as they are stored, and not merged.
//!
//! A collection is a sum, so runs that only add rows can be read one after another. The other runs, which are the
//! small ones, are merged, and what they retract is then taken off the counts of the blocks that have those rows.

use std::sync::Arc;

use freshet_batch::{BATCH_BYTES, Column, ColumnSource, Columns, Diffs, Rows, Selection, WordBounds};
use freshet_value::{Datum, Diff, Result, Timestamp, row};

use crate::alteration::Alteration;
use crate::blob_store::Access;
use crate::block::OpenBlock;
use crate::bound::Bound;
use crate::cursor::Times;
use crate::run::Contents;
use crate::run_blob::Pages;
use crate::snapshot::total_bytes;
use crate::{BlobStore, Cursor, Part, Run, Snapshot, Updates};

/// Some of a collection's rows, without their keys. Equal rows may be in several pieces.
pub enum Piece {
    /// Any of these may be an error.
    Rows(Rows),
    /// These rows of a block.
    Block(BlockColumns, Selection),
}

/// A stored block, whose columns are read when they are asked for.
pub struct BlockColumns {
    block: OpenBlock,
    /// The packed values of the columns that have been added since it was written.
    added: Vec<Arc<[u8]>>,
    /// Each row's count, if some were retracted.
    counts: Option<Vec<Diff>>,
}

/// The contents of one part of a collection at one time. Owns what it reads.
pub struct Scan {
    blobs: BlobStore,
    part: Part,
    /// With nothing to cancel, a row may be in any part. Each block then goes whole to the part in which it starts.
    takes_whole_blocks: bool,
    /// Runs whose blocks are yet to be given.
    unread: Vec<Run>,
    reading: Option<Reading>,
    /// What the other runs retract, in order, and how much of each is yet to be found in a block.
    retracted: Updates,
    owed: Vec<Diff>,
    /// Reads the other runs.
    merged: Option<Cursor>,
}

/// A block, and a row of it.
type Position = (usize, usize);

struct Reading {
    /// Keeps the blob alive.
    run: Run,
    pages: Pages,
    next: Position,
    end: Position,
    /// The retractions before this one are of rows before `next`.
    retraction: usize,
}

impl Snapshot {
    /// Whether a [`Scan`] could give blocks.
    pub fn has_blocks(&self) -> bool {
        self.runs.iter().any(|run| matches!(run.contents(), Contents::Blob(blob) if !blob.is_by_row))
    }

    /// Disjoint parts that cover everything, in order, each of a size for one [`Scan`]. Their number is a multiple of
    /// `readers`. They depend only on the snapshot.
    pub fn scan_parts(&self, blobs: &BlobStore, readers: usize) -> Result<Vec<Part>> {
        /// Each part's ends have to be found in every run.
        const PART_BYTES: usize = 16 << 20;
        /// Parts differ in how much of them has been deleted, which evens out if each reader has so many.
        const EVEN_PARTS: usize = 16;
        const SMALLEST_PART_BYTES: usize = 2 << 20;
        let share = self.bytes() / readers;
        let parts = share.div_ceil(PART_BYTES).max(EVEN_PARTS.min(share / SMALLEST_PART_BYTES));
        self.split(blobs, parts.max(1) * readers)
    }

    /// The contents at `time` of one of the [`Self::scan_parts`], which together give each row once. `time` must not be
    /// before the since.
    pub fn scan(&self, blobs: &BlobStore, time: Timestamp, part: &Part) -> Result<Scan> {
        let (mut unread, mut others, takes_whole_blocks) = (Vec::new(), Vec::new(), !self.has_retractions());
        for run in Times::at(time).relevant(&self.runs, part) {
            if only_adds(run, blobs, time)? { unread.push(run.clone()) } else { others.push(run.clone()) }
        }
        let open = |runs: &[Run]| Cursor::open(runs, blobs, time, part.clone());
        let mut retracted = Updates::new();
        if !unread.is_empty() && others.iter().any(|run| run.retractions().count > 0) {
            let mut is_worthwhile = total_bytes(&others) < total_bytes(&unread);
            let mut cursor = open(&others)?;
            while is_worthwhile && let Some((key, row, diff)) = cursor.next()? {
                if diff < 0 {
                    retracted.push(key, row, time, diff);
                    is_worthwhile = retracted.bytes() <= blobs.limits().sort_buffer_bytes / 2;
                }
            }
            if !is_worthwhile {
                others.append(&mut unread);
                retracted = Updates::new();
            }
        }
        unread.sort_by(|one, other| other.key_bounds().cmp(&one.key_bounds()));
        let owed = retracted.iter().map(|update| update.diff.wrapping_neg()).collect();
        let merged = Some(open(&others)?);
        let (blobs, part) = (blobs.clone(), part.clone());
        Ok(Scan { blobs, part, takes_whole_blocks, unread, reading: None, retracted, owed, merged })
    }
}

/// Whether the run is blocks of columns, and every update of it adds a row at `time`.
fn only_adds(run: &Run, blobs: &BlobStore, time: Timestamp) -> Result<bool> {
    let Contents::Blob(blob) = run.contents() else { return Ok(false) };
    if blob.is_by_row || run.is_negated() || run.retractions().count > 0 || *run.times().end() > time {
        return Ok(false);
    }
    let Some(widening) = run.alteration().and_then(|alteration| alteration.widening.as_ref()) else { return Ok(true) };
    // Without a key, the index could not find a row that has more columns than were written.
    Ok(!blob.first_key.is_empty() && blob.index(blobs)?.blocks.iter().all(|it| it.arity() == Some(widening.columns)))
}

impl Scan {
    /// Its diffs are negative only where the collection's are.
    #[expect(clippy::should_implement_trait, reason = "it can fail")]
    pub fn next(&mut self) -> Result<Option<Piece>> {
        loop {
            if let Some(mut reading) = self.reading.take().filter(|reading| reading.next < reading.end) {
                let piece = self.next_block(&mut reading)?;
                self.reading = Some(reading);
                return Ok(Some(piece));
            }
            let Some(run) = self.unread.pop() else { return self.next_rows() };
            let Contents::Blob(blob) = run.contents() else { continue };
            let mut pages = blob.pages(&self.blobs)?;
            let position = if self.takes_whole_blocks { block_position } else { position };
            let (next, end) =
                (position(&mut pages, Some(&self.part.start))?, position(&mut pages, self.part.end.as_ref())?);
            self.reading = Some(Reading { run, pages, next, end, retraction: 0 });
        }
    }

    fn next_block(&mut self, reading: &mut Reading) -> Result<Piece> {
        let (number, start) = reading.next;
        reading.next = (number + 1, 0);
        let block = reading.pages.open_block(number);
        let rows = start..if reading.end.0 == number { reading.end.1 } else { block.block().len() };
        let counts = self.retract(reading, &block)?;
        if block.block().arity().is_none() {
            let mut piece = Rows::new();
            for (update, row) in block.updates(rows.clone())?.iter().zip(rows) {
                match counts.as_ref().map_or(update.diff, |counts| counts[row]) {
                    0 => {}
                    count => piece.push(update.row, count),
                }
            }
            return Ok(Piece::Rows(piece));
        }
        let mut rows = Selection::Range(rows);
        if let Some(counts) = &counts {
            rows = rows.narrowed(&Selection::of(rows.iter().map(|row| counts[row] != 0)));
        }
        let widening = reading.run.alteration().and_then(|alteration| alteration.widening.as_ref());
        let mut values = row::iter(widening.map_or(&[], |widening| &widening.values));
        let added = std::iter::from_fn(|| values.next_raw().map(Arc::from)).collect();
        Ok(Piece::Block(BlockColumns { block, added, counts }, rows))
    }

    /// The counts of a block's rows less what is owed, unless that is nothing.
    fn retract(&mut self, reading: &mut Reading, block: &OpenBlock) -> Result<Option<Vec<Diff>>> {
        let (index, descriptor) = (reading.pages.index.clone(), block.block());
        let (first, last) = (&descriptor.first, index.last(block.number));
        let (mut counts, mut held) = (None::<Vec<Diff>>, None::<(usize, Arc<Updates>)>);
        // Neither side steps back, since the index cannot tell rows apart that begin alike.
        let mut page = descriptor.pages.start;
        for place in self.retracted.search(reading.retraction, &first.key, &first.row)..self.retracted.len() {
            reading.retraction = place;
            let (sought, owed) = (self.retracted.get(place), &mut self.owed[place]);
            let Bound { key, row } = Bound::near(sought);
            if (&key[..], &row[..]) > (last.key, last.row) {
                break;
            }
            page = index.pages.search(page, &key, &row);
            while *owed != 0 && page < descriptor.pages.end {
                let updates = match held.take().filter(|(number, _)| *number == page) {
                    Some((_, updates)) => updates,
                    None => altered(reading.pages.read(page, Access::Scan)?, reading.run.alteration()),
                };
                let (mut found, first_row) = (updates.search(0, sought.key, sought.row), index.locate(page).1.start);
                while found < updates.len()
                    && (updates.get(found).key, updates.get(found).row) == (sought.key, sought.row)
                {
                    let counts = match &mut counts {
                        Some(counts) => counts,
                        None => {
                            let stored = block.diffs(&Selection::all(descriptor.len()))?;
                            counts.insert(stored.unwrap_or_else(|| vec![1; descriptor.len()]))
                        }
                    };
                    let taken = counts[first_row + found].min(*owed);
                    counts[first_row + found] -= taken;
                    (*owed, found) = (*owed - taken, found + 1);
                }
                if found < held.insert((page, updates)).1.len() {
                    break;
                }
                page += 1;
            }
            if page >= descriptor.pages.end {
                break;
            }
        }
        Ok(counts)
    }

    fn next_rows(&mut self) -> Result<Option<Piece>> {
        let (mut rows, is_collected) = (Rows::new(), !self.retracted.is_empty());
        while let Some(cursor) = self.merged.as_mut().filter(|_| rows.bytes() < BATCH_BYTES) {
            let has_more = cursor.visit_some(|(_, row, diff)| {
                if diff > 0 || !is_collected {
                    rows.push(row, diff);
                }
            })?;
            if !has_more {
                self.merged = None;
            }
        }
        while rows.bytes() < BATCH_BYTES
            && let Some(owed) = self.owed.pop()
        {
            if owed != 0 {
                rows.push(self.retracted.get(self.owed.len()).row, owed.wrapping_neg());
            }
        }
        Ok((!rows.is_empty()).then_some(Piece::Rows(rows)))
    }
}

fn altered(updates: Arc<Updates>, alteration: Option<&Arc<Alteration>>) -> Arc<Updates> {
    alteration.map_or_else(|| updates.clone(), |alteration| Arc::new(alteration.apply(&updates)))
}

/// Where the first update is that is not below `bound`. Without one, the end.
fn position(pages: &mut Pages, bound: Option<&Bound>) -> Result<Position> {
    let index = pages.index.clone();
    let page = bound.map_or(index.pages.len(), |bound| index.pages.search(0, &bound.key, &bound.row));
    let Some(bound) = bound.filter(|_| page < index.pages.len()) else { return Ok((index.blocks.len(), 0)) };
    let (block, rows) = index.locate(page);
    if index.blocks[block].first >= *bound {
        return Ok((block, 0));
    }
    Ok((block, rows.start + pages.read(page, Access::Lookup)?.search(0, &bound.key, &bound.row)))
}

/// Where the first block is that does not start below `bound`. Without one, the end.
fn block_position(pages: &mut Pages, bound: Option<&Bound>) -> Result<Position> {
    Ok((pages.index.blocks.partition_point(|block| bound.is_none_or(|bound| block.first < *bound)), 0))
}

impl BlockColumns {
    /// About how large each row is.
    pub fn row_bytes(&self) -> usize {
        self.block.block().summary.all.bytes / self.block.block().len()
    }

    /// All the columns of `rows`.
    pub fn read(&self, rows: &Selection) -> Result<Columns> {
        let arity = self.block.block().arity().unwrap_or(0) + self.added.len();
        let columns = (0..arity).map(|index| self.column(index, rows)).collect::<Result<_>>()?;
        Ok(Columns { columns, diffs: self.diffs(rows)?, len: rows.len() })
    }
}

impl ColumnSource for BlockColumns {
    fn column(&self, index: usize, rows: &Selection) -> Result<Column> {
        Ok(self.block.column(index, rows)?.unwrap_or_else(|| {
            match self.added.get(index - self.block.block().arity().unwrap_or(0)) {
                Some(value) => Column::Constant(value.clone(), rows.len()),
                None => Column::constant(Datum::Null, rows.len()),
            }
        }))
    }

    fn diffs(&self, rows: &Selection) -> Result<Diffs> {
        Ok(match &self.counts {
            Some(counts) => rows.map(|row| counts[row]).into(),
            None => self.block.diffs(rows)?.map_or(Diffs::Ones, Diffs::from),
        })
    }

    fn bounds(&self, index: usize) -> Option<WordBounds> {
        self.block.bounds(index)
    }
}

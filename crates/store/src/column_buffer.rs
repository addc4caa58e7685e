//! The buffer of a large write to a table. Its values go straight into columns, and never become packed rows.
//!
//! It is a list of chunks, each the size of a block. If the rows came in order, those are the blocks. Otherwise each
//! column is put in order as a whole, and cut into blocks.

use freshet_batch::{BATCH_ROWS, Column, ColumnBuilder, Permutation};
use freshet_value::{Datum, Diff, Result, Timestamp};

use crate::block::{BlockEncoder, Unpacked};
use crate::run_blob::RunWriter;
use crate::updates::Slot;
use crate::{BlobStore, Limits, Run, Update, Updates};

/// What a packed row is taken to need for each column, besides the values that are not words.
const BYTES_PER_COLUMN: usize = 3;

pub(crate) struct ColumnBuffer {
    limits: Limits,
    chunks: Vec<Unpacked>,
    /// The size of the chunks, and of the next so far.
    chunk_bytes: usize,
    next_bytes: usize,
    /// The parts of the next chunk.
    heads: Updates,
    builders: Vec<ColumnBuilder>,
    sizes: Vec<usize>,
    packed_bytes: usize,
}

/// A chunk, and a row of it.
type Place = (usize, usize);

impl ColumnBuffer {
    /// Starts with the updates so far. Nothing unless their rows have the same columns.
    pub(crate) fn of(limits: Limits, updates: &Updates) -> Option<Self> {
        let first = Unpacked::of(updates)?;
        let (heads, builders, sizes) = Default::default();
        let mut buffer =
            Self { limits, chunks: Vec::new(), chunk_bytes: 0, next_bytes: 0, heads, builders, sizes, packed_bytes: 0 };
        for start in (0..updates.len()).step_by(BATCH_ROWS) {
            buffer.add_chunk(first.slice(start..updates.len().min(start + BATCH_ROWS)));
        }
        Some(buffer)
    }

    pub(crate) fn arity(&self) -> usize {
        self.builders.len()
    }

    /// The size of the updates that [`Self::take`] would give.
    pub(crate) fn bytes(&self) -> usize {
        self.chunk_bytes
    }

    #[inline]
    pub(crate) fn push(&mut self, key: &[u8], values: &[Datum], diff: Diff) {
        let mut packed_bytes = 0;
        for (builder, value) in self.builders.iter_mut().zip(values) {
            builder.push(*value);
            packed_bytes += builder.packed_bytes();
        }
        let head = Update { key, row: &[], time: Timestamp::MIN, diff };
        let size = head.bytes() + BYTES_PER_COLUMN * values.len() + packed_bytes - self.packed_bytes;
        self.heads.push(key, &[], Timestamp::MIN, diff);
        self.sizes.push(size);
        (self.packed_bytes, self.next_bytes) = (packed_bytes, self.next_bytes + size);
        if self.sizes.len() == BATCH_ROWS || self.next_bytes >= self.limits.block_bytes {
            self.end_chunk();
        }
    }

    /// Makes a chunk of the rows since the last, if there are any.
    pub(crate) fn end_chunk(&mut self) {
        if !self.sizes.is_empty() {
            let columns = self.builders.drain(..).map(ColumnBuilder::finish).collect();
            let (heads, sizes) = (std::mem::take(&mut self.heads), std::mem::take(&mut self.sizes));
            self.add_chunk(Unpacked { heads, columns, sizes });
        }
    }

    /// Also makes room for a full chunk of rows like its own, so that no column is copied as it grows.
    fn add_chunk(&mut self, chunk: Unpacked) {
        let (len, bytes) = (chunk.sizes.len(), chunk.sizes.iter().sum::<usize>());
        let rows = BATCH_ROWS.min(len * self.limits.block_bytes / bytes / 8 * 9);
        let room = |used: usize| used * rows / len / 8 * 9;
        let builder = |column: &Column| ColumnBuilder::with_room(rows, room(column.bytes() - len * size_of::<i64>()));
        self.builders = chunk.columns.iter().map(builder).collect();
        self.heads = Updates::with_capacity(rows, room(chunk.heads.iter().map(|head| head.key.len()).sum()));
        self.sizes = Vec::with_capacity(rows);
        (self.chunk_bytes, self.next_bytes, self.packed_bytes) = (self.chunk_bytes + bytes, 0, 0);
        self.chunks.push(chunk);
    }

    /// Takes the chunks that have ended.
    pub(crate) fn take(&mut self) -> Chunks {
        Chunks { chunks: std::mem::take(&mut self.chunks), bytes: std::mem::take(&mut self.chunk_bytes) }
    }
}

pub(crate) struct Chunks {
    chunks: Vec<Unpacked>,
    bytes: usize,
}

impl Chunks {
    /// The durable run, or `None` if no update is left.
    pub(crate) fn write(self, blobs: &BlobStore) -> Result<Option<Run>> {
        let (order, has_distinct_keys) = self.consolidated();
        if order.is_empty() {
            return Ok(None);
        }
        let (mut writer, mut encoder) = (RunWriter::new(blobs, self.bytes)?, BlockEncoder::new(*blobs.limits()));
        writer.has_distinct_keys = has_distinct_keys;
        if order.iter().map(|(place, _)| *place).eq(self.places()) {
            self.chunks.iter().try_for_each(|chunk| writer.append(encoder.encode(chunk)?))?;
            return writer.finish();
        }
        let (sorted, mut start) = (self.reorder(&order), 0);
        while start < order.len() {
            let mut bytes = 0;
            let has_room = |size: &&usize| {
                bytes += **size;
                bytes < blobs.limits().block_bytes
            };
            let count = sorted.sizes[start..].iter().take(BATCH_ROWS - 1).take_while(has_room).count() + 1;
            let rows = start..order.len().min(start + count);
            start = rows.end;
            writer.append(encoder.encode(&sorted.slice(rows))?)?;
        }
        writer.finish()
    }

    fn has_keys(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.heads.has_bytes())
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        self.chunks.iter().enumerate().flat_map(|(number, chunk)| (0..chunk.sizes.len()).map(move |row| (number, row)))
    }

    #[inline]
    fn head(&self, (chunk, row): Place) -> Update<'_> {
        self.chunks[chunk].heads.get(row)
    }

    /// The different updates in order, each with its sum; and whether each adds one row under a key of its own.
    fn consolidated(&self) -> (Vec<(Place, Diff)>, bool) {
        let mut slots = Vec::with_capacity(self.chunks.iter().map(|chunk| chunk.sizes.len()).sum());
        for (number, chunk) in self.chunks.iter().enumerate() {
            slots.extend(chunk.ranks().into_iter().zip(number * BATCH_ROWS..).map(|(rank, at)| Slot::new(rank, at)));
        }
        if !slots.is_sorted() {
            slots.sort_unstable();
        }
        let place = |slot: &Slot| (slot.index() / BATCH_ROWS, slot.index() % BATCH_ROWS);
        let key = |slot: &Slot| self.head(place(slot)).key;
        let has_keys = self.has_keys();
        let adds_only = self.chunks.iter().all(|chunk| chunk.heads.iter().all(|head| head.diff == 1));
        // Fetching each diff would be a miss of the cache.
        let diff = |place| if adds_only { 1 } else { self.head(place).diff };
        let (mut order, mut rows, mut has_distinct_keys) = (Vec::with_capacity(slots.len()), Updates::new(), adds_only);
        for tied in slots.chunk_by_mut(|left, right| left.rank() == right.rank()) {
            if has_keys {
                tied.sort_by_key(key);
            }
            for same_key in tied.chunk_by(|left, right| !has_keys || key(left) == key(right)) {
                let first = place(&same_key[0]);
                let is_copy =
                    |(chunk, row): Place| self.chunks[first.0].has_same_row(first.1, &self.chunks[chunk], row);
                has_distinct_keys &= same_key.len() == 1;
                if same_key[1..].iter().map(place).all(is_copy) {
                    order.push((first, same_key.iter().map(place).map(diff).fold(0, Diff::wrapping_add)));
                    continue;
                }
                rows.clear();
                for place @ (chunk, row) in same_key.iter().map(place) {
                    let pack = |out: &mut Vec<u8>| self.chunks[chunk].push_start(row, usize::MAX, out);
                    rows.push_with(&[], Timestamp::MIN, diff(place), pack);
                }
                order.extend(rows.consolidated_positions().map(|(at, diff)| (place(&same_key[at]), diff)));
            }
        }
        order.retain(|(_, diff)| *diff != 0);
        (order, has_distinct_keys && self.chunks.iter().all(|it| it.heads.iter().all(|head| !head.key.is_empty())))
    }

    fn reorder(self, updates: &[(Place, Diff)]) -> Unpacked {
        let (mut starts, mut rows) = (Vec::new(), 0);
        for chunk in &self.chunks {
            starts.push(rows);
            rows += chunk.sizes.len();
        }
        let sources = updates.iter().map(|((chunk, row), _)| (starts[*chunk] + row) as u32);
        let order = Permutation::new(sources.collect(), rows);
        let has_keys = self.has_keys();
        let mut heads = Updates::with_capacity(updates.len(), 0);
        for &(place, diff) in updates {
            heads.push(if has_keys { self.head(place).key } else { &[] }, &[], Timestamp::MIN, diff);
        }
        let sizes = updates.iter().map(|&((chunk, row), _)| self.chunks[chunk].sizes[row]).collect();
        // Each column is freed once it has been copied.
        let mut parts = Vec::from_iter(self.chunks.into_iter().map(|chunk| chunk.columns.into_iter()));
        let columns = std::iter::from_fn(|| {
            let column = parts.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>()?;
            Some(Column::reorder(&Vec::from_iter(&column), &order))
        });
        Unpacked { heads, columns: columns.collect(), sizes }
    }
}

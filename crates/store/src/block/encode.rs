//! From updates in order to blocks.

use freshet_batch::{BATCH_ROWS, Column, ColumnBuilder, KeySet, Packed, Unpacker};
use freshet_value::{Datum, Order, Result, Timestamp, row};
use zstd::bulk::Compressor;

use super::{Block, Chunk, Key, Layout, Numbers, Piece, Segment, bits};
use crate::bound::Bound;
use crate::run::Summary;
use crate::{Limits, Update, Updates};

/// Higher levels save little, and take several times as long.
const COMPRESSION_LEVEL: i32 = 1;
/// Less than this is not worth compressing.
const SMALLEST_COMPRESSED_BYTES: usize = 256;
/// A column gets a dictionary if each value is in so many of its rows, on average.
const ROWS_PER_DICTIONARY_ENTRY: usize = 8;

/// A block that has no place in a blob yet.
pub(crate) struct EncodedBlock {
    pub(crate) bytes: Vec<u8>,
    pub(crate) block: Block,
    /// For each page: the bound of its last update, its latest time, and as a diff the row at which it ends.
    pub(crate) pages: Updates,
}

pub(crate) struct BlockBuilder {
    limits: Limits,
    updates: Updates,
    summary: Summary,
    pages: Updates,
    /// The size of the pages that have ended, and the latest time in the next.
    paged_bytes: usize,
    latest: Timestamp,
    compressor: Option<Compressor<'static>>,
}

impl BlockBuilder {
    /// It will be given about so many `bytes` of updates.
    pub(crate) fn new(limits: Limits, bytes: usize) -> Self {
        let bytes = bytes.min(limits.block_bytes);
        let (updates, (summary, pages)) =
            (Updates::with_capacity(BATCH_ROWS.min(bytes / 32), bytes), Default::default());
        Self { limits, updates, summary, pages, paged_bytes: 0, latest: Timestamp::MIN, compressor: None }
    }

    /// `update` must sort after all before it. Returns the block, if that has filled it.
    #[inline]
    pub(crate) fn push(&mut self, update: Update) -> Result<Option<EncodedBlock>> {
        self.updates.push(update.key, update.row, update.time, update.diff);
        self.summary.add(update);
        self.latest = self.latest.max(update.time);
        if self.updates.bytes() - self.paged_bytes >= self.limits.page_bytes {
            self.end_page();
        }
        let is_full = self.updates.len() == BATCH_ROWS || self.updates.bytes() >= self.limits.block_bytes;
        if is_full { self.finish() } else { Ok(None) }
    }

    fn end_page(&mut self) {
        if let Some(last) = self.updates.iter().next_back().filter(|_| self.updates.bytes() > self.paged_bytes) {
            let Bound { key, row } = Bound::near(last);
            self.pages.push(&key, &row, self.latest, self.updates.len() as i64);
            (self.paged_bytes, self.latest) = (self.updates.bytes(), Timestamp::MIN);
        }
    }

    /// The block so far, unless it is empty. The next update begins another.
    pub(crate) fn finish(&mut self) -> Result<Option<EncodedBlock>> {
        self.end_page();
        let Some(first) = self.updates.iter().next().map(Bound::near) else { return Ok(None) };
        let compressor = self.compressor.take().map_or_else(|| Compressor::new(COMPRESSION_LEVEL), Ok)?;
        let mut encoder = Encoder { bytes: Vec::new(), compressor, piece_bytes: self.limits.page_bytes };
        let layout = Some(encoder.layout(&self.updates)?);
        let (summary, pages) = (std::mem::take(&mut self.summary), std::mem::take(&mut self.pages));
        (self.paged_bytes, self.compressor) = (0, Some(encoder.compressor));
        self.updates.clear();
        let block = Block { bytes: 0..0, pages: 0..0, first, summary, layout };
        Ok(Some(EncodedBlock { bytes: encoder.bytes, block, pages }))
    }
}

struct Encoder {
    bytes: Vec<u8>,
    compressor: Compressor<'static>,
    piece_bytes: usize,
}

fn as_bytea<'a>(strings: impl ExactSizeIterator<Item = &'a [u8]>) -> Column {
    let mut builder = ColumnBuilder::new(strings.len());
    strings.for_each(|string| builder.push(Datum::Bytes(string)));
    builder.finish()
}

/// Nothing unless all the rows have the same columns.
fn columns_of(updates: &Updates) -> Option<Vec<Column>> {
    let rests = std::iter::successors(Some(updates.get(0).row), |rest| Some(row::split_first(rest)?.1));
    let mut unpacker = Unpacker::new(updates.iter().map(|update| update.row));
    let columns = rests.skip(1).map(|_| unpacker.next_column()).collect();
    (unpacker.is_exact() && !updates.iter().any(|update| row::is_error(update.row))).then_some(columns)
}

/// Appends the key of a value and returns true, unless it is not a datum: the store takes any bytes for a row.
fn push_key(column: &Column, row: usize, key: &mut Vec<u8>) -> bool {
    let is_datum = matches!(column, Column::Words(..)) || {
        let packed = column.packed(row);
        !row::is_error(packed) && row::is_well_formed(packed)
    };
    if is_datum {
        column.push_key(row, Order::ASCENDING, key);
    }
    is_datum
}

/// The columns that every update's key is made of, as a primary key is. A few rows suggest them, and all confirm it.
fn key_columns(updates: &Updates, columns: &[Column]) -> Option<Vec<usize>> {
    let mut samples = [0, 1, 2, 3, 4].map(|part| (updates.len() - 1) * part / 4).map(|row| (row, updates.get(row).key));
    let (mut found, mut key) = (Vec::new(), Vec::new());
    while !samples[0].1.is_empty() {
        let after = |column: &Column, key: &mut Vec<u8>| {
            let mut rests = samples;
            for (row, rest) in &mut rests {
                key.clear();
                *rest = push_key(column, *row, key).then(|| rest.strip_prefix(&key[..]))??;
            }
            Some(rests)
        };
        let (place, rests) = columns.iter().enumerate().find_map(|(place, it)| Some((place, after(it, &mut key)?)))?;
        found.push(place);
        samples = rests;
    }
    let is_confirmed = |(row, update): (usize, Update)| {
        key.clear();
        found.iter().all(|&place| push_key(&columns[place], row, &mut key)) && key == update.key
    };
    updates.iter().enumerate().all(is_confirmed).then_some(found)
}

impl Encoder {
    fn layout(&mut self, updates: &Updates) -> Result<Layout> {
        let columns = columns_of(updates);
        let key = match key_columns(updates, columns.as_deref().unwrap_or_default()) {
            Some(places) => Key::OfColumns(places),
            None => Key::Stored(self.chunk(&as_bytea(updates.iter().map(|update| update.key)))?),
        };
        let is_ragged = columns.is_none();
        let columns = columns.unwrap_or_else(|| vec![as_bytea(updates.iter().map(|update| update.row))]);
        Ok(Layout {
            key,
            is_ragged,
            columns: columns.iter().map(|column| self.chunk(column)).collect::<Result<_>>()?,
            times: self.numbers(&Vec::from_iter(updates.iter().map(|update| update.time.0.cast_signed()))),
            diffs: self.numbers(&Vec::from_iter(updates.iter().map(|update| update.diff))),
        })
    }

    fn chunk(&mut self, column: &Column) -> Result<Chunk> {
        let Column::Words(word, values) = column else { return self.packed(column) };
        if values.iter().all(|value| value.is_some()) {
            return Ok(Chunk::Words { word: *word, numbers: self.numbers(values.values()), has_nulls: false });
        }
        if let Some(null) = values.iter().flatten().max().and_then(|greatest| greatest.checked_add(1)) {
            let numbers = self.numbers(&Vec::from_iter(values.iter().map(|value| value.unwrap_or(null))));
            return Ok(Chunk::Words { word: *word, numbers, has_nulls: true });
        }
        self.packed_anew(column)
    }

    /// For the columns that suit no other form.
    fn packed_anew(&mut self, column: &Column) -> Result<Chunk> {
        let values = Packed::from_iter_values((0..column.len()).map(|row| row::pack([column.datum(row)])));
        self.pieces(&values).map(Chunk::Packed)
    }

    fn packed(&mut self, column: &Column) -> Result<Chunk> {
        let (mut dictionary, mut codes) = (KeySet::default(), Vec::with_capacity(column.len()));
        for row in 0..column.len() {
            codes.push(dictionary.insert(column.packed(row))?.0 as i64);
            if dictionary.len() > column.len() / ROWS_PER_DICTIONARY_ENTRY {
                return match column {
                    Column::Packed(values) => self.pieces(values).map(Chunk::Packed),
                    _ => self.packed_anew(column),
                };
            }
        }
        Ok(Chunk::Dictionary(self.numbers(&codes), self.pieces(&dictionary.into_packed())?))
    }

    fn pieces(&mut self, values: &Packed) -> Result<Vec<Piece>> {
        let (mut pieces, offsets, mut start) = (Vec::new(), values.value_offsets(), 0);
        while start + 1 < offsets.len() {
            let full = offsets.partition_point(|offset| ((offset - offsets[start]).max(0) as usize) < self.piece_bytes);
            let end = full.clamp(start + 1, offsets.len() - 1);
            let plain = &values.value_data()[offsets[start] as usize..offsets[end] as usize];
            let compressed =
                (plain.len() >= SMALLEST_COMPRESSED_BYTES).then(|| self.compressor.compress(plain)).transpose()?;
            let compressed = compressed.filter(|compressed| compressed.len() < plain.len());
            let segment = self.segment(|out| out.extend_from_slice(compressed.as_deref().unwrap_or(plain)));
            pieces.push(Piece { end, expanded_bytes: compressed.map(|_| plain.len()), segment });
            start = end;
        }
        Ok(pieces)
    }

    fn numbers(&mut self, values: &[i64]) -> Numbers {
        let (least, greatest) = values.iter().fold((i64::MAX, i64::MIN), |(a, b), it| (a.min(*it), b.max(*it)));
        let segment = match bits::width(greatest.abs_diff(least)) {
            0 => 0..0,
            width => self.segment(|out| bits::pack(values.iter().map(|it| it.wrapping_sub(least) as u64), width, out)),
        };
        Numbers { least, greatest, segment }
    }

    fn segment(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Segment {
        let start = self.bytes.len();
        write(&mut self.bytes);
        let checksum = crc32fast::hash(&self.bytes[start..]);
        self.bytes.extend_from_slice(&checksum.to_le_bytes());
        start as u64..self.bytes.len() as u64
    }
}

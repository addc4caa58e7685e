//! From updates in order to blocks.

use std::io::Cursor;

use freshet_batch::{BATCH_ROWS, Column, ColumnBuilder, KeySet, Packed};
use freshet_value::{Datum, Order, Result, Timestamp, row};
use zstd::bulk::Compressor;

use super::unpacked::{Unpacked, columns_of};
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

/// Cuts updates with packed rows into blocks.
pub(crate) struct BlockBuilder {
    updates: Updates,
    encoder: BlockEncoder,
}

impl BlockBuilder {
    /// It will be given about so many `bytes` of updates.
    pub(crate) fn new(limits: Limits, bytes: usize) -> Self {
        let bytes = bytes.min(limits.block_bytes);
        Self { updates: Updates::with_capacity(BATCH_ROWS.min(bytes / 32), bytes), encoder: BlockEncoder::new(limits) }
    }

    /// `update` must sort after all before it. Returns the block, if that has filled it.
    #[inline]
    pub(crate) fn push(&mut self, update: Update) -> Result<Option<EncodedBlock>> {
        self.updates.push(update.key, update.row, update.time, update.diff);
        let is_full = self.updates.len() == BATCH_ROWS || self.updates.bytes() >= self.encoder.limits.block_bytes;
        if is_full { self.finish() } else { Ok(None) }
    }

    /// The block so far, unless it is empty. The next update begins another.
    pub(crate) fn finish(&mut self) -> Result<Option<EncodedBlock>> {
        let Self { updates, encoder } = self;
        if updates.is_empty() {
            return Ok(None);
        }
        let (sizes, bound) = (updates.iter().map(|update| update.bytes()), |row| Bound::near(updates.get(row)));
        let block = encoder.block(updates, columns_of(updates).as_deref(), sizes, bound)?;
        updates.clear();
        Ok(Some(block))
    }
}

/// Keeps its compressor from one block to the next.
pub(crate) struct BlockEncoder {
    limits: Limits,
    compressor: Option<Compressor<'static>>,
    /// The size of the last block.
    bytes: usize,
}

impl BlockEncoder {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, compressor: None, bytes: 0 }
    }

    /// The updates must be in order.
    pub(crate) fn encode(&mut self, updates: &Unpacked) -> Result<EncodedBlock> {
        self.block(&updates.heads, Some(&updates.columns), updates.sizes.iter().copied(), |row| updates.bound(row))
    }

    /// The rows of `updates` are looked at only if there are no `columns`.
    fn block(
        &mut self,
        updates: &Updates,
        columns: Option<&[Column]>,
        sizes: impl Iterator<Item = usize>,
        bound: impl Fn(usize) -> Bound,
    ) -> Result<EncodedBlock> {
        let (mut summary, mut pages) = (Summary::default(), Updates::new());
        let (mut page_bytes, mut latest) = (0, Timestamp::MIN);
        for (row, (update, bytes)) in updates.iter().zip(sizes).enumerate() {
            summary.add(update, bytes);
            (page_bytes, latest) = (page_bytes + bytes, latest.max(update.time));
            if page_bytes >= self.limits.page_bytes || row + 1 == updates.len() {
                let last = bound(row);
                pages.push(&last.key, &last.row, latest, row as i64 + 1);
                (page_bytes, latest) = (0, Timestamp::MIN);
            }
        }
        let compressor = self.compressor.take().map_or_else(|| Compressor::new(COMPRESSION_LEVEL), Ok)?;
        let bytes = Vec::with_capacity(self.bytes + self.bytes / 8);
        let mut encoder = Encoder { bytes, compressor, piece_bytes: self.limits.page_bytes };
        let layout = Some(encoder.layout(updates, columns)?);
        (self.compressor, self.bytes) = (Some(encoder.compressor), encoder.bytes.len());
        let block = Block { bytes: 0..0, pages: 0..0, first: bound(0), summary, layout };
        Ok(EncodedBlock { bytes: encoder.bytes, block, pages })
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
    fn layout(&mut self, updates: &Updates, columns: Option<&[Column]>) -> Result<Layout> {
        let key = match key_columns(updates, columns.unwrap_or_default()) {
            Some(places) => Key::OfColumns(places),
            None => Key::Stored(self.chunk(&as_bytea(updates.iter().map(|update| update.key)))?),
        };
        Ok(Layout {
            key,
            is_ragged: columns.is_none(),
            columns: match columns {
                Some(columns) => columns.iter().map(|column| self.chunk(column)).collect::<Result<_>>()?,
                None => vec![self.chunk(&as_bytea(updates.iter().map(|update| update.row)))?],
            },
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
            let segment_start = self.bytes.len();
            let is_compressed = plain.len() >= SMALLEST_COMPRESSED_BYTES && self.compress(plain)? < plain.len();
            if !is_compressed {
                self.bytes.truncate(segment_start);
                self.bytes.extend_from_slice(plain);
            }
            let segment = self.end_segment(segment_start);
            pieces.push(Piece { end, expanded_bytes: is_compressed.then_some(plain.len()), segment });
            start = end;
        }
        Ok(pieces)
    }

    fn numbers(&mut self, values: &[i64]) -> Numbers {
        let (least, greatest) = values.iter().fold((i64::MAX, i64::MIN), |(a, b), it| (a.min(*it), b.max(*it)));
        let segment = match bits::width(greatest.abs_diff(least)) {
            0 => 0..0,
            width => {
                let start = self.bytes.len();
                bits::pack(values.iter().map(|it| it.wrapping_sub(least) as u64), width, &mut self.bytes);
                self.end_segment(start)
            }
        };
        Numbers { least, greatest, segment }
    }

    /// Appends `plain`, compressed, and returns the size of that.
    fn compress(&mut self, plain: &[u8]) -> Result<usize> {
        self.bytes.reserve(zstd::zstd_safe::compress_bound(plain.len()));
        let mut end = Cursor::new(&mut self.bytes);
        end.set_position(end.get_ref().len() as u64);
        Ok(self.compressor.compress_to_buffer(plain, &mut end)?)
    }

    fn end_segment(&mut self, start: usize) -> Segment {
        let checksum = crc32fast::hash(&self.bytes[start..]);
        self.bytes.extend_from_slice(&checksum.to_le_bytes());
        start as u64..self.bytes.len() as u64
    }
}

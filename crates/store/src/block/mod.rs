//! A block: some thousands of a blob's updates, stored by column.
//!
//! Its bytes are checksummed segments, which are read one by one as they are needed. All that describes them is a
//! [`Block`], in the blob's index, so a scan can tell from that alone which blocks and columns to leave out.

mod bits;
mod decode;
mod encode;
mod unpacked;

use std::ops::Range;

use freshet_value::{Timestamp, Word};
use serde::{Deserialize, Serialize};

pub(crate) use self::decode::OpenBlock;
pub(crate) use self::encode::{BlockBuilder, BlockEncoder, EncodedBlock};
pub(crate) use self::unpacked::Unpacked;
use crate::bound::Bound;
use crate::run::Summary;

/// Stored, like all the types here, so the order of their fields and variants is fixed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    /// Where it is in the blob.
    pub(crate) bytes: Range<u64>,
    /// Which of the blob's pages it has.
    pub(crate) pages: Range<usize>,
    /// No update is below this.
    pub(crate) first: Bound,
    pub(crate) summary: Summary,
    /// Absent in format 1, where a block is one page of packed rows.
    pub(crate) layout: Option<Layout>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    key: Key,
    /// The rows do not all have the same columns, or some are errors. Each is then one `bytea`, in one column.
    pub(crate) is_ragged: bool,
    columns: Vec<Chunk>,
    times: Numbers,
    diffs: Numbers,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Key {
    /// It is that of these columns, and so takes no room.
    OfColumns(Vec<usize>),
    /// As a column of `bytea`.
    Stored(Chunk),
}

/// One column of a block.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Chunk {
    /// With nulls, the greatest number stands for NULL.
    Words {
        word: Word,
        numbers: Numbers,
        has_nulls: bool,
    },
    Packed(Vec<Piece>),
    /// A position among the values for each row.
    Dictionary(Numbers, Vec<Piece>),
}

/// Integers, each stored as its distance from the least, in as many bits as the greatest needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Numbers {
    least: i64,
    greatest: i64,
    /// Empty if they are all the same.
    segment: Segment,
}

/// Packed datums, one after another, compressed together. Reading one row decompresses no more than its pieces.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Piece {
    /// How many datums it and those before it have.
    end: usize,
    /// Their size, if they are compressed.
    expanded_bytes: Option<usize>,
    segment: Segment,
}

/// Where some bytes and then their CRC-32 are in the block.
type Segment = Range<u64>;

const CHECKSUM_BYTES: usize = 4;

impl Block {
    pub(crate) fn len(&self) -> usize {
        self.summary.all.count
    }

    /// How many columns each row has, if they have the same.
    pub(crate) fn arity(&self) -> Option<usize> {
        self.layout.as_ref().filter(|layout| !layout.is_ragged).map(|layout| layout.columns.len())
    }

    /// Moves its updates, which must all be at one time, to another. Its bytes stay as they are.
    pub(crate) fn retime(&mut self, time: Timestamp) {
        self.summary = self.summary.stamped(time);
        if let Some(Layout { times, .. }) = &mut self.layout {
            (times.least, times.greatest) = (time.0.cast_signed(), time.0.cast_signed());
        }
    }

    /// Roughly the memory that this takes.
    pub(crate) fn memory_bytes(&self) -> usize {
        let chunks = self.layout.as_ref().map_or(0, |layout| layout.columns.len() + self.pages.len() / 2);
        size_of::<Self>() + self.first.key.len() + self.first.row.len() + chunks * size_of::<Chunk>()
    }
}

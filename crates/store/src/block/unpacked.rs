//! Updates with their rows as columns.

use std::ops::Range;

use freshet_batch::{Column, Selection, Unpacker};
use freshet_value::{Timestamp, Word, row};

use crate::bound::{Bound, ROW_PREFIX_BYTES};
use crate::updates::{RANKED_BYTES, rank};
use crate::{Update, Updates};

pub(crate) struct Unpacked {
    /// The keys, times and diffs.
    pub(crate) heads: Updates,
    pub(crate) columns: Vec<Column>,
    /// About the memory that each update takes when its row is packed.
    pub(crate) sizes: Vec<usize>,
}

/// Nothing unless all the rows have the same columns. There must be one.
pub(super) fn columns_of(updates: &Updates) -> Option<Vec<Column>> {
    let rests = std::iter::successors(Some(updates.get(0).row), |rest| Some(row::split_first(rest)?.1));
    let mut unpacker = Unpacker::new(updates.iter().map(|update| update.row));
    let columns = rests.skip(1).map(|_| unpacker.next_column()).collect();
    (unpacker.is_exact() && !updates.iter().any(|update| row::is_error(update.row))).then_some(columns)
}

impl Unpacked {
    /// As [`columns_of`]. The times are left to be given.
    pub(crate) fn of(updates: &Updates) -> Option<Self> {
        let (columns, mut heads) = (columns_of(updates)?, Updates::with_capacity(updates.len(), 0));
        updates.iter().for_each(|update| heads.push(update.key, &[], Timestamp::MIN, update.diff));
        Some(Self { heads, columns, sizes: updates.iter().map(|update| update.bytes()).collect() })
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        let mut heads = Updates::with_capacity(rows.len(), 0);
        rows.clone().map(|row| self.heads.get(row)).for_each(|it| heads.push(it.key, &[], it.time, it.diff));
        let columns = self.columns.iter().map(|column| column.select(&Selection::Range(rows.clone()))).collect();
        Self { heads, columns, sizes: self.sizes[rows].into() }
    }

    /// Appends at least the first `bytes` of a packed row, or all of it.
    #[inline]
    pub(crate) fn push_start(&self, row: usize, bytes: usize, out: &mut Vec<u8>) {
        let end = out.len().saturating_add(bytes);
        for column in &self.columns {
            match (column, end.checked_sub(out.len())) {
                (_, None | Some(0)) => break,
                (Column::Words(..), _) => column.push_value(row, out),
                (_, Some(wanted)) => out.extend_from_slice(&column.packed(row)[..wanted.min(column.packed(row).len())]),
            }
        }
    }

    /// For each update, as much of its rank as a [`crate::updates::Slot`] keeps.
    pub(crate) fn ranks(&self) -> Vec<u128> {
        let mut starts = vec![([0; RANKED_BYTES + Word::MOST_BYTES], 0); self.heads.len()];
        let has_keys = self.heads.iter().all(|head| !head.key.is_empty());
        for column in self.columns.iter().filter(|_| !has_keys) {
            let mut is_short = false;
            for (row, (start, len)) in starts.iter_mut().enumerate().filter(|(_, (_, len))| *len < RANKED_BYTES) {
                *len += match (column, start[*len..].first_chunk_mut()) {
                    (Column::Words(word, values), Some(room)) if !column.is_null(row) => {
                        word.write(values.values()[row], room)
                    }
                    _ => {
                        let packed = if column.is_null(row) { row::ONE_NULL } else { column.packed(row) };
                        let count = packed.len().min(RANKED_BYTES - *len);
                        start[*len..][..count].copy_from_slice(&packed[..count]);
                        count
                    }
                };
                is_short |= *len < RANKED_BYTES;
            }
            if !is_short {
                break;
            }
        }
        self.heads.iter().zip(&starts).map(|(head, (start, len))| rank(head.key, &start[..*len])).collect()
    }

    /// Whether a row is known, without packing it, to be the same as one of `other`.
    #[inline]
    pub(crate) fn has_same_row(&self, row: usize, other: &Self, other_row: usize) -> bool {
        self.columns.iter().zip(&other.columns).all(|columns| match columns {
            (own @ Column::Words(word, values), others @ Column::Words(same, other_values)) => {
                (word, own.is_null(row), values.values()[row])
                    == (same, others.is_null(other_row), other_values.values()[other_row])
            }
            (Column::Words(..), _) | (_, Column::Words(..)) => false,
            (own, others) => own.packed(row) == others.packed(other_row),
        })
    }

    pub(super) fn bound(&self, row: usize) -> Bound {
        let mut start = Vec::new();
        self.push_start(row, ROW_PREFIX_BYTES, &mut start);
        Bound::near(Update { row: &start, ..self.heads.get(row) })
    }
}

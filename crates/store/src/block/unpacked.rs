//! Updates with their rows as columns.

use std::ops::Range;

use freshet_batch::{Column, Selection, Unpacker};
use freshet_value::{Timestamp, row};

use crate::bound::{Bound, ROW_PREFIX_BYTES};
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

    pub(super) fn bound(&self, row: usize) -> Bound {
        let mut start = Vec::new();
        self.push_start(row, ROW_PREFIX_BYTES, &mut start);
        Bound::near(Update { row: &start, ..self.heads.get(row) })
    }
}

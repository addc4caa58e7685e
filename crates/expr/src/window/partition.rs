//! A partition in the window's order, with a position for each copy of each row.

use std::cmp::Ordering;
use std::ops::Range;

use freshet_value::{Datum, Diff, Error, Result, SqlState};

use super::Window;
use crate::{Env, SortKey, columns_needed, unpack};

/// The most rows that one partition may have.
pub(super) const MAX_ROWS: usize = 50_000_000;

pub(super) fn too_many_rows() -> Error {
    let message = format!("a window's partition may have at most {MAX_ROWS} rows");
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message).with_hint("Add to its PARTITION BY.")
}

struct SortedRow<'a> {
    packed: &'a [u8],
    columns: &'a [Datum<'a>],
    keys: &'a [Datum<'a>],
    count: usize,
    group: usize,
}

/// Rows with equal keys are peers, and form a group.
pub(super) struct Partition<'a> {
    pub order: &'a [SortKey],
    rows: Vec<SortedRow<'a>>,
    /// The index in `rows` of each position.
    positions: Vec<u32>,
    /// The first position of each group, and then the partition's length.
    group_starts: Vec<usize>,
}

impl<'a> Partition<'a> {
    pub fn new(window: &'a Window, unsorted: &[(&'a [u8], Diff)], env: &Env<'a>) -> Result<Self> {
        let (arity, order) = (columns_needed(window.scalars()), &window.order[..]);
        let sort_keys: Vec<_> = window.sort_keys().collect();
        let mut rows = Vec::with_capacity(unsorted.len());
        for &(packed, count) in unsorted.iter().filter(|(_, count)| *count > 0) {
            let columns = unpack(packed, arity, env.arena);
            let keys = env.arena.alloc_slice_try_fill_iter(sort_keys.iter().map(|key| key.value.eval(columns, env)))?;
            rows.push(SortedRow { packed, columns, keys, count: count as usize, group: 0 });
        }
        rows.sort_unstable_by(|a, b| compare(&sort_keys, a.keys, b.keys).then_with(|| a.packed.cmp(b.packed)));

        let (mut positions, mut group_starts, mut group_keys) = (Vec::new(), Vec::new(), None);
        for (index, row) in rows.iter_mut().enumerate() {
            let keys = &row.keys[..order.len()];
            if group_keys.replace(keys) != Some(keys) {
                group_starts.push(positions.len());
            }
            row.group = group_starts.len() - 1;
            positions.extend(std::iter::repeat_n(index as u32, row.count));
        }
        group_starts.push(positions.len());
        Ok(Self { order, rows, positions, group_starts })
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    fn row(&self, position: usize) -> &SortedRow<'a> {
        &self.rows[self.positions[position] as usize]
    }

    pub fn packed(&self, position: usize) -> &'a [u8] {
        self.row(position).packed
    }

    pub fn columns(&self, position: usize) -> &'a [Datum<'a>] {
        self.row(position).columns
    }

    /// The value by which it is ordered first; there must be one.
    pub fn key(&self, position: usize) -> Datum<'a> {
        self.row(position).keys[0]
    }

    /// The first position whose [`Self::key`] is not `before`.
    pub fn search(&self, before: impl Fn(Datum<'a>) -> bool) -> usize {
        self.positions.partition_point(|&index| before(self.rows[index as usize].keys[0]))
    }

    pub fn group(&self, position: usize) -> usize {
        self.row(position).group
    }

    /// The first position of a group; the partition's length for one beyond the last.
    pub fn group_start(&self, group: usize) -> usize {
        self.group_starts.get(group).copied().unwrap_or(self.len())
    }

    pub fn peers(&self, position: usize) -> Range<usize> {
        let group = self.group(position);
        self.group_start(group)..self.group_start(group + 1)
    }
}

fn compare(order: &[&SortKey], a: &[Datum], b: &[Datum]) -> Ordering {
    let mut orderings = order.iter().zip(a.iter().zip(b)).map(|(key, (a, b))| key.order.compare(*a, *b));
    orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

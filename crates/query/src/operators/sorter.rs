//! An external sort of rows by key, and then by their bytes.
//!
//! Under a limit, the rows beyond it are pruned each time that the buffer doubles, so memory follows the limit and not
//! the input. A buffer that outgrows its memory becomes a sorted run on the scratch disk.

use freshet_batch::{BATCH_BYTES, Change, Rows};
use freshet_value::{Diff, Order, Result, key};

use super::limit::Quota;
use crate::flow::{Flow, Lane, Stop};
use crate::runtime::Reservation;
use crate::spill::SpillFile;

/// Fewer rows than this are not worth pruning.
const FIRST_PRUNE_ROWS: usize = 128;
/// The most rows that are sorted without polling for an interrupt.
const UNINTERRUPTED_SORT_ROWS: usize = 1 << 18;
/// So many runs of about one size are merged into one, since each takes a file and a frame of memory.
const MERGE_WIDTH: usize = 32;

/// Which rows of each group are wanted, and how many of the key's first columns make a group.
pub(super) type Kept = (Quota, usize);

/// A row's first bytes, which settle most comparisons without reading it, and its position.
type Entry = (u64, usize);

pub(super) struct Sorter<'a> {
    /// Every row that is skipped or kept, unless that is all of them.
    reach: Option<Kept>,
    rows: Rows,
    /// Complete only when the rows are sorted.
    order: Vec<Entry>,
    prune_at: usize,
    /// Once a lone group is full, the key of its last row: no row after that can be kept.
    cutoff: Option<Vec<u8>>,
    /// The runs of a level have been merged that many times.
    levels: Vec<Vec<SpillFile<'a>>>,
    memory: &'a Reservation<'a>,
    reserved_bytes: usize,
}

/// Sorted rows, of which there is at least one more.
pub(super) struct Run<'a> {
    rows: Rows,
    /// Empty if `rows` are in order themselves.
    order: Vec<Entry>,
    position: usize,
    /// With the number of the next frame.
    file: Option<(SpillFile<'a>, usize)>,
}

impl<'a> Sorter<'a> {
    pub fn new((quota, group_arity): Kept, memory: &'a Reservation<'a>) -> Self {
        let (reach, (rows, order, cutoff, levels)) = (quota.reach().map(|it| (it, group_arity)), Default::default());
        Self { reach, rows, order, prune_at: FIRST_PRUNE_ROWS, cutoff, levels, memory, reserved_bytes: 0 }
    }

    /// How many rows it has in memory.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub fn is_too_late(&self, key: &[u8]) -> bool {
        self.cutoff.as_deref().is_some_and(|cutoff| key > cutoff)
    }

    /// Adds the row that `write` appends.
    #[inline]
    pub fn push(&mut self, key: &[u8], count: Diff, lane: Lane, write: impl FnOnce(&mut Vec<u8>)) -> Flow {
        self.rows.buffer().extend_from_slice(key);
        write(self.rows.buffer());
        self.rows.finish_keyed(key.len(), count);
        if let Some(reach) = self.reach.filter(|_| self.rows.len() >= self.prune_at) {
            self.prune(reach, lane)?;
        }
        if self.bytes().abs_diff(self.reserved_bytes) >= BATCH_BYTES.min(self.reserved_bytes) && self.reserve()? {
            self.spill(lane)?;
            self.reserve()?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.rows.bytes() + self.rows.len() * size_of::<Entry>()
    }

    /// Returns whether to spill.
    fn reserve(&mut self) -> Result<bool> {
        let (before, after) = (self.reserved_bytes, self.bytes());
        self.reserved_bytes = after;
        Ok(self.memory.change(before, after)? && after >= 4 * BATCH_BYTES)
    }

    fn prune(&mut self, reach: Kept, lane: Lane) -> Flow {
        let (given, mut kept) = (self.rows.len(), Rows::new());
        self.sort(lane)?;
        merge(self.take_buffer(), reach, lane, |key, row, count| {
            kept.push_keyed(key, row, count);
            Ok(())
        })?;
        if reach.1 == 0 && kept.len() < given {
            self.cutoff = kept.changes().last().map(|last| last.key().to_vec());
        }
        (self.prune_at, self.rows) = (FIRST_PRUNE_ROWS.max(2 * kept.len()), kept);
        Ok(())
    }

    fn spill(&mut self, lane: Lane) -> Flow {
        let Some(host) = self.memory.spills_to else { return Ok(()) };
        self.sort(lane)?;
        let (mut runs, reach) = (Vec::from_iter(self.take_buffer()), self.reach.unwrap_or_default());
        for level in 0.. {
            let mut file = SpillFile::new(host);
            merge(runs, reach, lane, |key, row, count| {
                file.add(|rows| rows.push_keyed(key, row, count)).map_err(Stop::from)
            })?;
            self.levels.resize_with(self.levels.len().max(level + 1), Vec::new);
            self.levels[level].push(file);
            if self.levels[level].len() < MERGE_WIDTH {
                break;
            }
            runs = open(self.levels[level].drain(..))?;
        }
        Ok(())
    }

    /// Sorts the rows that it has in memory, unless it has.
    pub fn sort(&mut self, lane: Lane) -> Result<()> {
        if self.order.len() == self.rows.len() {
            return Ok(());
        }
        let entry = |(position, change): (usize, Change)| {
            let mut prefix = [0; 8];
            prefix.iter_mut().zip(change.bytes).for_each(|(to, from)| *to = *from);
            (u64::from_be_bytes(prefix), position)
        };
        self.order = self.rows.changes().enumerate().map(entry).collect();
        sort(&mut self.order, &self.rows, lane)
    }

    fn take_buffer(&mut self) -> Option<Run<'a>> {
        let (rows, order) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.order));
        (!rows.is_empty()).then_some(Run { rows, order, position: 0, file: None })
    }

    /// All its rows, once they are sorted.
    pub fn take_runs(&mut self) -> Result<Vec<Run<'a>>> {
        let mut runs = open(self.levels.drain(..).flatten())?;
        runs.extend(self.take_buffer());
        Ok(runs)
    }
}

/// Splits a long list at its median until the pieces are short enough to sort without polling.
fn sort(entries: &mut [Entry], rows: &Rows, lane: Lane) -> Result<()> {
    let compare = |a: &Entry, b: &Entry| a.0.cmp(&b.0).then_with(|| rows.change(a.1).bytes.cmp(rows.change(b.1).bytes));
    if entries.len() <= UNINTERRUPTED_SORT_ROWS {
        entries.sort_unstable_by(compare);
        return Ok(());
    }
    lane.poller.poll()?;
    let (lesser, _, greater) = entries.select_nth_unstable_by(entries.len() / 2, compare);
    sort(lesser, rows, lane)?;
    sort(greater, rows, lane)
}

fn open<'a>(files: impl Iterator<Item = SpillFile<'a>>) -> Result<Vec<Run<'a>>> {
    let run = |file: SpillFile<'a>| {
        let first = file.frame(0).transpose()?;
        Some(first.map(|rows| Run { rows, order: Vec::new(), position: 0, file: Some((file, 1)) }))
    };
    files.filter_map(run).collect()
}

impl Run<'_> {
    #[inline]
    fn head(&self) -> Change<'_> {
        self.rows.change(self.order.get(self.position).map_or(self.position, |entry| entry.1))
    }

    /// Returns whether there is another row.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        self.position += 1;
        if self.position == self.rows.len()
            && let Some((file, number)) = &mut self.file
            && let Some(rows) = file.frame(*number)?
        {
            (self.rows, self.position, *number) = (rows, 0, *number + 1);
        }
        Ok(self.position < self.rows.len())
    }
}

/// Gives `visit` the key, the row and the count of the rows that are kept, in order.
pub(super) fn merge<'a>(
    runs: impl IntoIterator<Item = Run<'a>>,
    (quota, group_arity): Kept,
    lane: Lane,
    mut visit: impl FnMut(&[u8], &[u8], Diff) -> Flow,
) -> Flow {
    // The last has the least row.
    let mut runs = Vec::from_iter(runs.into_iter().map(Box::new));
    runs.sort_by(|one, other| other.head().bytes.cmp(one.head().bytes));
    let (mut group, mut left) = (Vec::new(), quota);
    while let Some(mut run) = runs.pop().filter(|_| group_arity > 0 || !left.is_spent()) {
        let head = run.head();
        if group_arity > 0 && (group.is_empty() || !head.bytes.starts_with(&group)) {
            let length = (0..group_arity).fold(0, |at, _| at + key::datum_len(&head.bytes[at..], Order::ASCENDING));
            head.bytes[..length].clone_into(&mut group);
            left = quota;
        }
        lane.tick(1)?;
        if let count @ 1.. = left.take(head.diff) {
            visit(head.key(), head.value(), count)?;
        }
        if run.advance()? {
            runs.insert(runs.partition_point(|other| other.head().bytes >= run.head().bytes), run);
        }
    }
    Ok(())
}

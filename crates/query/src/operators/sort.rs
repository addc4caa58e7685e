//! ORDER BY, with a limit or without, over all rows or in each group.
//!
//! A row is held as one string: its group's key, its sort key, and the row. Keys are prefix-free, so sorting the
//! strings sorts by group, then by order, then by the row's bytes. Under a limit, the rows beyond it are pruned each
//! time that the buffer doubles, so memory follows the limit and not the input.

use freshet_expr::{Context, Scalar, SortKey};
use freshet_value::{Diff, Result};

use super::limit::{Quota, Stretch};
use crate::flow::{Emit, Flow, Node, Operator, Scope, run_to_end};
use crate::runtime::{Reservation, Runtime};
use crate::transform::Transform;

/// Fewer rows than this are not worth pruning.
const FIRST_PRUNE_ROWS: usize = 128;
/// The most rows that are sorted without polling for an interrupt.
const UNINTERRUPTED_SORT_ROWS: usize = 1 << 18;

pub(super) struct Sort<'a> {
    input: Node<'a>,
    group_key: Option<Transform>,
    sort_key: Transform,
    stretch: Stretch<'a>,
}

impl<'a> Sort<'a> {
    pub fn new(input: Node<'a>, group: &[Scalar], order: &[SortKey], stretch: Stretch<'a>, context: &Context) -> Self {
        let group_key = (!group.is_empty()).then(|| Transform::group_key(group, context));
        Self { input, group_key, sort_key: Transform::sort_key(order, context), stretch }
    }
}

impl Operator for Sort<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        let quota = self.stretch.quota(scope)?;
        if quota.is_spent() {
            return Ok(());
        }
        let mut firsts = Firsts::new(quota, scope.runtime);
        run_to_end(&mut *self.input, scope, |row, count| {
            let key = self.sort_key.compute(row, scope)?;
            if firsts.is_too_late(key) {
                return Ok(());
            }
            let group = self.group_key.as_mut().map(|group_key| group_key.compute(row, scope)).transpose()?;
            firsts.push(group, key, row, count)
        })?;
        firsts.finish(emit)
    }
}

/// Of the rows so far, at least those that a quota keeps of each group.
pub(super) struct Firsts<'a> {
    quota: Quota,
    held: SortBuffer,
    prune_at: usize,
    /// Once a lone group is full, the sort key of its last row: no row after that can be kept.
    cutoff: Option<Vec<u8>>,
    runtime: &'a Runtime<'a>,
    memory: Reservation<'a>,
}

impl<'a> Firsts<'a> {
    pub fn new(quota: Quota, runtime: &'a Runtime<'a>) -> Self {
        let held = SortBuffer::default();
        Self { quota, held, prune_at: FIRST_PRUNE_ROWS, cutoff: None, runtime, memory: runtime.reserve() }
    }

    #[inline]
    pub fn is_too_late(&self, key: &[u8]) -> bool {
        self.cutoff.as_deref().is_some_and(|cutoff| key > cutoff)
    }

    /// Either every row has a `group`, or none has.
    pub fn push(&mut self, group: Option<&[u8]>, key: &[u8], row: &[u8], count: Diff) -> Result<()> {
        let Self { held, prune_at, .. } = self;
        held.push(Parts { group: group.unwrap_or_default(), key, row }, count);
        if held.entries.len() >= *prune_at
            && let Some(reach) = self.quota.reach()
        {
            let kept = held.pruned(reach, self.runtime)?;
            if group.is_none() && kept.entries.len() < held.entries.len() {
                self.cutoff = kept.entries.last().map(|last| kept.parts(last).key.to_vec());
            }
            *prune_at = FIRST_PRUNE_ROWS.max(2 * kept.entries.len());
            *held = kept;
        }
        self.memory.resize(held.strings.len() + size_of_val(&held.entries[..]))
    }

    pub fn finish(mut self, emit: &mut Emit) -> Flow {
        sort(&mut self.held.entries, &self.held.strings, self.runtime)?;
        self.held.within(self.quota).try_for_each(|(parts, count)| {
            self.runtime.tick()?;
            emit(parts.row, count)
        })
    }
}

#[derive(Default)]
struct SortBuffer {
    strings: Vec<u8>,
    entries: Vec<Entry>,
}

/// Where a string and its parts are.
struct Entry {
    /// The string's first bytes, which settle most comparisons without reading it.
    prefix: u64,
    start: usize,
    key_start: usize,
    row_start: usize,
    end: usize,
    count: Diff,
}

#[derive(Clone, Copy)]
struct Parts<'a> {
    group: &'a [u8],
    key: &'a [u8],
    row: &'a [u8],
}

impl SortBuffer {
    fn push(&mut self, parts: Parts, count: Diff) {
        let start = self.strings.len();
        let [key_start, row_start, end] = [parts.group, parts.key, parts.row].map(|part| {
            self.strings.extend_from_slice(part);
            self.strings.len()
        });
        let mut prefix = [0; 8];
        prefix.iter_mut().zip(&self.strings[start..]).for_each(|(to, from)| *to = *from);
        self.entries.push(Entry { prefix: u64::from_be_bytes(prefix), start, key_start, row_start, end, count });
    }

    fn parts(&self, entry: &Entry) -> Parts<'_> {
        Parts {
            group: &self.strings[entry.start..entry.key_start],
            key: &self.strings[entry.key_start..entry.row_start],
            row: &self.strings[entry.row_start..entry.end],
        }
    }

    /// The rows that `quota` keeps of each group. The entries must be sorted.
    fn within(&self, quota: Quota) -> impl Iterator<Item = (Parts<'_>, Diff)> {
        self.entries.chunk_by(|a, b| self.parts(a).group == self.parts(b).group).flat_map(move |group| {
            let mut left = quota;
            let taken = group.iter().map(move |entry| (self.parts(entry), left.take(entry.count)));
            taken.filter(|(_, count)| *count > 0)
        })
    }

    fn pruned(&mut self, quota: Quota, runtime: &Runtime) -> Result<Self> {
        sort(&mut self.entries, &self.strings, runtime)?;
        let mut kept = Self::default();
        self.within(quota).for_each(|(parts, count)| kept.push(parts, count));
        Ok(kept)
    }
}

/// Splits a long list at its median until the pieces are short enough to sort without polling.
fn sort(entries: &mut [Entry], strings: &[u8], runtime: &Runtime) -> Result<()> {
    let compare = |a: &Entry, b: &Entry| {
        a.prefix.cmp(&b.prefix).then_with(|| strings[a.start..a.end].cmp(&strings[b.start..b.end]))
    };
    if entries.len() <= UNINTERRUPTED_SORT_ROWS {
        entries.sort_unstable_by(compare);
        return Ok(());
    }
    runtime.poll()?;
    let (lesser, _, greater) = entries.select_nth_unstable_by(entries.len() / 2, compare);
    sort(lesser, strings, runtime)?;
    sort(greater, strings, runtime)
}

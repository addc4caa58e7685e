//! What a transaction has read of a table, and whether that is still so.

use std::ops::ControlFlow;
use std::sync::Arc;

use freshet_expr::{Context, Env, SortKey};
use freshet_store::{BlobStore, CountedRow, Difference, Run, Snapshot};
use freshet_value::{Arena, Datum, Id, KeyRange, Result, Timestamp, key, row};

use crate::{Coordinator, Seen};

/// A check of more changes against more conditions than this gives up.
const MAX_COMPARISONS: usize = 1 << 22;
/// Opening the runs for one range costs about as much as reading so many updates.
const UPDATES_PER_RANGE: usize = 16;

#[derive(Clone)]
pub struct TableRead {
    pub table: Id,
    /// `MAX` for the latest rows.
    pub time: Timestamp,
    /// A version of the table in which what was read is known to be the same.
    pub version: Option<u64>,
    pub extent: Extent,
}

#[derive(Clone)]
pub enum Extent {
    Whole,
    /// The table as it was, and ranges of its key.
    Keys(Seen, Vec<KeyRange>),
    /// The same, where all that counts is that each key there which had a row still has one.
    Present(Seen, Vec<KeyRange>),
    /// The table as it was, and its rows that meet one of these.
    Matching(Seen, Vec<Condition>),
}

/// A row meets it if it is within every span.
pub type Condition = Vec<Span>;

/// The rows whose key is within one of `ranges`, which are in order.
#[derive(Clone)]
pub struct Span {
    pub key: RowKey,
    pub ranges: Vec<KeyRange>,
}

/// How an index, or one column, orders a table's rows.
#[derive(Clone)]
pub struct RowKey {
    pub parts: Vec<SortKey>,
    pub context: Arc<Context>,
}

impl RowKey {
    /// Replaces what is in `out`.
    pub fn encode(&self, datums: &[Datum], arena: &Arena, out: &mut Vec<u8>) -> Result<()> {
        let env = Env::new(&self.context, arena);
        out.clear();
        self.parts.iter().try_for_each(|part| part.value.eval(datums, &env).map(|it| key::push(out, it, part.order)))
    }
}

impl Span {
    /// A row whose key fails would have failed the read.
    fn may_have(&self, datums: &[Datum], arena: &Arena, key: &mut Vec<u8>) -> bool {
        self.key.encode(datums, arena, key).is_err() || is_within(&self.ranges, key)
    }
}

/// The ranges are in order, and apart.
fn is_within(ranges: &[KeyRange], key: &[u8]) -> bool {
    ranges[..ranges.partition_point(|range| *range.start <= *key)].last().is_some_and(|range| range.contains(key))
}

fn put_in_order(ranges: &mut Vec<KeyRange>) {
    ranges.sort_unstable();
    ranges.dedup_by(|later, earlier| {
        let overlaps = earlier.contains(&later.start);
        if overlaps {
            *earlier = crate::hull(earlier, later);
        }
        overlaps
    });
}

impl Extent {
    /// Whether the rows that were read are the same in `latest`, a later version.
    fn survives(&mut self, blobs: &BlobStore, latest: &Snapshot) -> Result<bool> {
        let (Self::Keys(seen, _) | Self::Present(seen, _) | Self::Matching(seen, _)) = self else { return Ok(false) };
        let difference = Difference::new(&seen.snapshot, seen.time, latest);
        let none = |range: &KeyRange, is_read: &mut dyn FnMut(CountedRow) -> bool| {
            let visit =
                |it: CountedRow| Ok(if is_read(it) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) });
            difference.visit(blobs, range, visit).map(|flow| flow.is_continue())
        };
        match self {
            Self::Whole => Ok(false),
            Self::Present(_, ranges) => {
                put_in_order(ranges);
                let is_few = ranges.len() <= 1 + difference.cost() / UPDATES_PER_RANGE;
                let mut balances = std::collections::HashMap::<Vec<u8>, i64>::new();
                for range in if is_few { ranges.clone() } else { vec![KeyRange::all()] } {
                    none(&range, &mut |(key, _, diff)| {
                        if is_within(ranges, key) {
                            *balances.entry(key.to_vec()).or_default() += diff;
                        }
                        false
                    })?;
                }
                Ok(balances.values().all(|balance| *balance >= 0))
            }
            Self::Keys(_, ranges) if ranges.len() <= 1 + difference.cost() / UPDATES_PER_RANGE => {
                ranges.iter().try_fold(true, |so_far, range| Ok(so_far && none(range, &mut |_| true)?))
            }
            Self::Keys(_, ranges) => {
                ranges.retain(|range| !range.is_empty());
                put_in_order(ranges);
                none(&KeyRange::all(), &mut |(key, ..)| is_within(ranges, key))
            }
            Self::Matching(_, conditions) => {
                let (mut arena, mut key, mut comparisons) = (Arena::new(), Vec::new(), 0);
                none(&KeyRange::all(), &mut |(_, packed, _)| {
                    comparisons += conditions.len();
                    if comparisons > MAX_COMPARISONS || row::is_error(packed) {
                        return true;
                    }
                    arena.reset();
                    let datums = bumpalo::collections::Vec::from_iter_in(row::iter(packed), &arena);
                    conditions.iter().any(|it| it.iter().all(|span| span.may_have(&datums, &arena, &mut key)))
                })
            }
        }
    }
}

impl TableRead {
    /// Whether what was read is the same now, and after the `unapplied` writes of a commit under way. If it is, the read
    /// is brought up to the table's version, which spares the next check.
    pub fn is_current(&mut self, coordinator: &Coordinator, unapplied: &[Run]) -> Result<bool> {
        Ok(!matches!(self.compare(coordinator, unapplied)?, Comparison::Changed))
    }

    /// The same, for a transaction that is to go on as if it had made the read now.
    pub fn repeat(&mut self, coordinator: &Coordinator) -> Result<bool> {
        let mut state = coordinator.lock();
        let (is_awaited, latest) = (state.backdating.is_awaited(self.table), state.timeline.latest());
        state.backdating.note_read(self.table, latest);
        drop(state);
        Ok(!is_awaited && self.is_current(coordinator, &[])?)
    }

    /// Makes the next check of the read start from the table as it is now, or fail at once, unless it is quick anyway.
    pub(crate) fn bring_up_to_date(&mut self, coordinator: &Coordinator) -> Result<()> {
        let is_one_key = |range: &KeyRange| !range.start.is_empty() && *range == KeyRange::prefix(&range.start);
        if matches!(&self.extent, Extent::Keys(_, ranges) if matches!(&ranges[..], [only] if is_one_key(only))) {
            return Ok(());
        }
        match (self.compare(coordinator, &[])?, &mut self.extent) {
            (Comparison::Changed, extent) => *extent = Extent::Whole,
            (
                Comparison::SameIn(latest),
                Extent::Keys(seen, _) | Extent::Present(seen, _) | Extent::Matching(seen, _),
            ) => *seen = latest,
            _ => {}
        }
        Ok(())
    }

    fn compare(&mut self, coordinator: &Coordinator, unapplied: &[Run]) -> Result<Comparison> {
        let state = coordinator.lock();
        if unapplied.is_empty() && self.version == Some(state.version(self.table)) {
            return Ok(Comparison::Unwritten);
        }
        // Its conditions would be put to rows of another form.
        if matches!(self.extent, Extent::Matching(..)) && state.catalog.reshaped_at([self.table]) > self.time {
            return Ok(Comparison::Changed);
        }
        let mut latest = coordinator.seen(&state, self.table, Timestamp::MAX);
        drop(state);
        latest.snapshot.runs.extend(unapplied.iter().cloned());
        if !self.extent.survives(coordinator.store.blobs(), &latest.snapshot)? {
            return Ok(Comparison::Changed);
        }
        if unapplied.is_empty() {
            self.version = latest.version;
        }
        Ok(Comparison::SameIn(latest))
    }
}

enum Comparison {
    Unwritten,
    SameIn(Seen),
    Changed,
}

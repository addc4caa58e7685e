//! The groups of a reduction: in a hash table, and in an arrangement when memory is short.
//!
//! A hash table cannot spill, so one that is about to outgrow the replica is emptied into an arrangement, which can.
//! A group comes back when it is touched. What is saved is the arrangement, so a group is then copied to
//! it, and that copy is retracted when the group is next touched.

use std::ops::Range;

use freshet_batch::Rows;
use freshet_expr::Accumulator;
use freshet_protocol::Held;
use freshet_value::{Datum, Diff, Timestamp, row};
use smallvec::SmallVec;

use super::group_table::{Group, GroupTable};
use super::operator::Fuel;
use super::shard::Shard;
use crate::accounting::Gauge;
use crate::arrangement::{Batch, Lookup, Scan, Trace};
use crate::memory::{bunch_bytes, should_evict};
use crate::saved::Partition;

/// More groups than this do not stay in the processor's cache.
const CACHED_GROUPS: usize = 2048;

/// Adds a group under its key, as a row with `has_changed` first.
fn encode(group: &Group, accumulators: &[Accumulator], diff: Diff, out: &mut Rows) {
    let accumulators = postcard::to_extend(accumulators, SmallVec::<[u8; 128]>::new()).expect("accumulators encode");
    let fixed = [Datum::Bool(group.has_changed), Datum::Bytes(&accumulators), Datum::Bytes(&group.output)];
    let spellings = group.spellings.iter().flat_map(|(bytes, count)| [Datum::Bytes(bytes), Datum::Int(*count)]);
    out.buffer().extend_from_slice(&group.key);
    fixed.into_iter().chain(spellings).for_each(|datum| row::push(out.buffer(), datum));
    out.finish_keyed(group.key.len(), diff);
}

/// The group comes back unchanged: it has yet to be listed as changed.
fn decode(key: &[u8], encoded: &[u8]) -> Option<(Group, Vec<Accumulator>)> {
    let mut datums = row::iter(encoded).skip(1);
    let (Datum::Bytes(accumulators), Datum::Bytes(output)) = (datums.next()?, datums.next()?) else { return None };
    let mut group = Group { key: key.into(), output: output.into(), ..Group::default() };
    while let (Some(Datum::Bytes(bytes)), Some(Datum::Int(count))) = (datums.next(), datums.next()) {
        group.spellings.push((bytes.into(), count));
    }
    Some((group, postcard::from_bytes(accumulators).ok()?))
}

pub struct Groups {
    table: GroupTable,
    outside_bytes: usize,
    /// The positions of the groups in `table` that changed.
    changed: Vec<usize>,
    /// Those of the settled groups that have no rows. They stay until no position is listed.
    emptied: Vec<usize>,
    /// From [`Self::resume_settling`] until [`Self::settle_next`] runs out.
    is_settling: bool,
    /// How many of the groups in `table` are stored, and how many positions [`Self::flush`] has been through.
    stored: usize,
    flushed: usize,
    evicted: Evicted,
    gauge: Gauge,
}

struct Evicted {
    trace: Trace,
    /// Whether it may have a group that the table lacks.
    is_used: bool,
    /// Groups that came and went, and are yet to be put in `trace`.
    pending: Rows,
    /// A table that is being evicted, and the positions that are left.
    leaving: Option<(GroupTable, Range<usize>)>,
    /// Whether a group was evicted before it had been settled.
    has_changed: bool,
    /// Looks for such groups.
    search: Option<Box<Scan>>,
}

impl Evicted {
    fn take(&mut self, key: &[u8]) -> Option<(Group, Vec<Accumulator>)> {
        if !self.is_used {
            return None;
        }
        let mut lookup = Lookup::new(self.trace.batches(), Timestamp::MAX);
        let found = lookup.find(key).next_present().map(|(encoded, _)| recall(key, encoded, &mut self.pending));
        self.trace.charge_for(&lookup);
        found
    }

    fn flush(&mut self) {
        if !self.pending.is_empty() {
            self.trace.insert(Batch::sort(&[std::mem::take(&mut self.pending)], Timestamp::MIN));
        }
    }
}

fn recall(key: &[u8], encoded: &[u8], pending: &mut Rows) -> (Group, Vec<Accumulator>) {
    pending.push_keyed(key, encoded, -1);
    decode(key, encoded).expect("an evicted group decodes")
}

impl Groups {
    /// Each group has so many accumulators.
    pub fn new(shard: &Shard, accumulators: usize) -> Self {
        let (trace, pending) = (shard.new_trace(Partition::BY_KEY), Rows::default());
        let is_used = trace.len() > 0;
        Self {
            table: GroupTable::new(accumulators),
            outside_bytes: 0,
            changed: Vec::new(),
            emptied: Vec::new(),
            is_settling: false,
            stored: 0,
            flushed: 0,
            evicted: Evicted { trace, is_used, pending, leaving: None, has_changed: false, search: None },
            gauge: shard.new_gauge(),
        }
    }

    /// To be called before touching the groups with these keys.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        if self.table.len() > CACHED_GROUPS {
            self.table.prefetch(keys);
        }
    }

    /// The position of the group with this key, which is marked as changed. It holds until the next settling.
    #[inline]
    pub fn touch(&mut self, key: &[u8]) -> usize {
        let position = self.table.find(key).unwrap_or_else(|| {
            let new = || (Group { key: key.into(), ..Group::default() }, Vec::new());
            let (group, accumulators) = self.evicted.take(key).unwrap_or_else(new);
            self.outside_bytes += group.outside_bytes();
            self.table.insert(group, accumulators)
        });
        let (group, accumulators) = self.table.at(position);
        if !group.has_changed {
            if std::mem::take(&mut group.is_stored) {
                encode(group, accumulators, -1, &mut self.evicted.pending);
                self.stored -= 1;
            }
            group.has_changed = true;
            self.changed.push(position);
        }
        position
    }

    #[inline]
    pub fn at(&mut self, position: usize) -> (&mut Group, &mut [Accumulator]) {
        self.table.at(position)
    }

    /// Evicts the table if memory is short, while there is fuel. Until it returns true, nothing else may be called.
    pub fn make_room(&mut self, fuel: &mut Fuel) -> bool {
        if !self.is_settling && should_evict(self.bytes()) {
            let (empty, positions) = (GroupTable::new(self.table.width), 0..self.table.len());
            self.evicted.leaving = Some((std::mem::replace(&mut self.table, empty), positions));
            (self.outside_bytes, self.changed, self.evicted.is_used) = (0, Vec::new(), true);
            (self.stored, self.flushed) = (0, 0);
        }
        let Evicted { leaving, pending, has_changed, .. } = &mut self.evicted;
        if let Some((table, positions)) = leaving {
            let full_bytes = bunch_bytes();
            while fuel.remains()
                && pending.bytes() < full_bytes
                && let Some((group, accumulators)) = positions.next().map(|position| table.at(position))
            {
                fuel.spend(1);
                let group = std::mem::take(group);
                *has_changed |= group.has_changed;
                if !group.is_stored {
                    encode(&group, accumulators, 1, pending);
                }
            }
            leaving.take_if(|(_, positions)| positions.start == positions.end);
        }
        if self.evicted.is_used || self.evicted.pending.bytes() >= bunch_bytes() {
            self.evicted.flush();
        }
        self.measure();
        self.evicted.leaving.is_none()
    }

    /// Stores the groups, which are settled, while there is fuel. Until it returns true, none may be touched.
    pub fn flush(&mut self, fuel: &mut Fuel) -> bool {
        let full_bytes = bunch_bytes();
        while self.flushed < self.table.len() && fuel.remains() && self.evicted.pending.bytes() < full_bytes {
            let (group, accumulators) = self.table.at(self.flushed);
            if !std::mem::replace(&mut group.is_stored, true) {
                encode(group, accumulators, 1, &mut self.evicted.pending);
                self.stored += 1;
                fuel.spend(1);
            }
            self.flushed += 1;
        }
        let is_finished = self.flushed == self.table.len();
        if is_finished {
            self.flushed = 0;
            self.evicted.flush();
            self.measure();
        }
        is_finished
    }

    fn measure(&mut self) {
        let (bytes, records) = (self.bytes() as u64, (self.table.len() - self.stored) as u64);
        self.gauge.set(Held { bytes, records, ..Held::default() });
    }

    /// Gives [`Self::settle_next`] more to do if it has run out, and evicted groups have changed.
    pub fn resume_settling(&mut self, fuel: &mut Fuel) {
        if std::mem::replace(&mut self.is_settling, true) || !self.changed.is_empty() {
            return;
        }
        let Evicted { trace, pending, has_changed, search, .. } = &mut self.evicted;
        if std::mem::take(has_changed) {
            *search = Some(Box::new(Scan::all(trace.batches(), Timestamp::MAX)));
        }
        let full_bytes = bunch_bytes();
        while let Some(scan) = search.as_mut().filter(|_| fuel.remains() && pending.bytes() < full_bytes) {
            fuel.spend(1);
            match scan.next_row() {
                Some((key, encoded, _)) if row::iter(encoded).next() == Some(Datum::Bool(true)) => {
                    let (group, accumulators) = recall(key, encoded, pending);
                    self.outside_bytes += group.outside_bytes();
                    self.changed.push(self.table.insert(group, accumulators));
                }
                Some(_) => {}
                None => *search = None,
            }
        }
    }

    /// Has the changed groups that are at hand settled in key order.
    pub fn sort_changed(&mut self) {
        self.changed.sort_unstable_by_key(|position| std::cmp::Reverse(&self.table.group(*position).key[..]));
    }

    /// Has `settle` bring the output of one changed group up to date. Returns false if none is at hand.
    #[inline]
    pub fn settle_next(&mut self, settle: impl FnOnce(&mut Group, &mut [Accumulator])) -> bool {
        let Some(position) = self.changed.pop() else {
            self.finish_settling();
            return false;
        };
        let (group, accumulators) = self.table.at(position);
        self.outside_bytes -= group.outside_bytes();
        settle(group, accumulators);
        group.has_changed = false;
        if group.spellings.is_empty() && accumulators.iter().all(Accumulator::is_zero) {
            self.emptied.push(position);
        } else {
            self.outside_bytes += group.outside_bytes();
        }
        true
    }

    fn finish_settling(&mut self) {
        (self.changed, self.is_settling) = (Vec::new(), false);
        // From the last to the first, so that no group that is yet to go is moved.
        self.emptied.sort_unstable();
        std::mem::take(&mut self.emptied).into_iter().rev().for_each(|position| self.table.remove(position));
        self.table.shrink_if_sparse();
        self.measure();
    }

    /// Whether changed groups are among the evicted.
    pub fn has_evicted_changes(&self) -> bool {
        self.evicted.has_changed || self.evicted.search.is_some()
    }

    fn bytes(&self) -> usize {
        self.table.bytes() + self.outside_bytes + size_of_val(self.changed.as_slice())
    }
}
